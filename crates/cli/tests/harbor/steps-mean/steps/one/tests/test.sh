#!/bin/bash
grep -q one /var/steps && echo 1 >/logs/verifier/reward.txt || echo 0.25 >/logs/verifier/reward.txt
