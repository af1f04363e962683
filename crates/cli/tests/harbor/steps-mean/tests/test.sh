#!/bin/bash
grep -q "$WORD" /var/steps
echo $(($? == 0)) >/logs/verifier/reward.txt
