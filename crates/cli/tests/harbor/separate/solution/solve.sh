#!/bin/bash
mkdir -p out/deep
echo 42 | tee answer.txt out/deep/copy out/deep/scratch.tmp >private
