#!/bin/bash
[ "$(cat /app/answer.txt /app/out/deep/copy /logs/artifacts/collected | tr -d '\n')" = 424242 ] &&
  [ -e /only-the-verifier ] && [ ! -e /app/private ] && [ ! -e /app/out/deep/scratch.tmp ]
echo $(($? == 0)) >/logs/verifier/reward.txt
