#!/bin/bash
grep -q lo: devices && ! grep -q eth0 devices /proc/net/dev && [ -O devices ] && [ "$(id -un)" = guest ]
echo $(($? == 0)) >/logs/verifier/reward.txt
