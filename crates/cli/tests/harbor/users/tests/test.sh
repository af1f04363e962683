#!/bin/bash
point() { "$@" && echo 1 || echo 0; }
limit() { cat "/sys/fs/cgroup/$1" 2>/dev/null || cut -d ' ' -f 1 "/sys/fs/cgroup/$2"; }

echo 0.125 >/logs/verifier/reward.txt
cat >/logs/verifier/reward.json <<END
{
  "reward": $(point grep -qx "$WANTED" whoami),
  "kept_out": $(point test ! -s copied),
  "home": $(point grep -qx '/home/guest by all' seen),
  "root": $(point test -r /root/note),
  "memory_mb": $(($(limit memory/memory.limit_in_bytes memory.max) >> 20)),
  "cpus": $(($(limit cpu/cpu.cfs_quota_us cpu.max) / 100000))
}
END
