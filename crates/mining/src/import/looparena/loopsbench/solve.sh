#!/bin/bash
# Runs a LoopsBench task's own solution, which may look for its patches in the workspace.
cd /workspace || exit
[ ! -d /solution/gold_patches ] || cp -r /solution/gold_patches .
trap 'rm -rf /workspace/gold_patches' EXIT
GOLD_PATCHES_DIR=/workspace/gold_patches bash /solution/solution.sh
