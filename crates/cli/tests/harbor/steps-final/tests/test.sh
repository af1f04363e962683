#!/bin/bash
[ "$(cat /home/count)" = 3 ]
echo $(($? == 0)) >/logs/verifier/reward.txt
