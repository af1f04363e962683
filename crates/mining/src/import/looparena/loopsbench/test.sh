#!/bin/bash
# Runs a LoopsBench task's own tests where LoopArena puts them, with its offline tools.
root=/opt/looparena-loopsbench-evaluator
own=$(mktemp -d)
mkdir -p /opt
mv /tests/evaluator "$root"
mv /tests/judge.py /tests/expected.json "$own"
rm -rf /tests
ln -s "$root/tests" /tests

wheels=$root/runtime/wheelhouse
export PATH=$root/runtime/bin:$PATH TEST_DIR=$root/tests UNIT_TEST_DIR=$root/tests
export PIP_NO_INDEX=1 PIP_FIND_LINKS=$wheels UV_OFFLINE=1 UV_FIND_LINKS=$wheels
if ! (cd "$root" && python3 -c 'import pytest' 2>/dev/null); then
  uv pip install --python "$(command -v python3)" --break-system-packages --no-index --find-links "$wheels" pytest || exit
fi

cd /workspace || exit
if grep -q '"task_runner_pytest"' "$own/expected.json"; then
  bash -lc "cd $root && python3 -P -m pytest tests/test_task_runner.py -rA" >"$own/log" 2>&1
else
  timeout --kill-after=10 "$TEST_SECONDS" bash -lc "bash $root/run-tests.sh" >"$own/log" 2>&1
fi
status=$?

cat "$own/log"
python3 -I "$own/judge.py" "$status" "$own/log" "$own/expected.json" >/logs/verifier/reward.txt
