# shellcheck shell=sh
# The arguments are an image's entry point. One that starts servers usually goes on to the command that follows them.
mark=/tmp/.loopyard-entered
"$@" sh -c ": >$mark; exec sleep infinity" </dev/null >/dev/null 2>&1 &

tries=0
while [ ! -e "$mark" ] && [ "$tries" -lt 50 ]; do
  sleep 0.1
  tries=$((tries + 1))
done
rm -f "$mark"
