#!/bin/bash
reward=0
[ -e /first ] && reward=0.5
[ -e /second ] && reward=1
echo $reward >/logs/verifier/reward.txt
