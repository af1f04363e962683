#!/bin/bash
# The exit status says nothing, and only the reward does.
grep -q hello /etc/greeting && grep -q hello /app/greeting && [ -e /run/ready ] && [ -e kept.log ] && [ ! -e left-out.log ] &&
  grep -q eth0 /proc/net/dev
echo $(($? == 0)) >/logs/verifier/reward.txt
exit 7
