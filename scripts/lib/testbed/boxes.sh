# shellcheck shell=bash
# Boxes, which stand in for machines. Each has its own namespaces and cgroups, and a folder in $STATE.
#
# A box's mounts, network and processes all end with its first process.

NAMESPACES=(--net --mount --pid --uts --ipc --cgroup)
SYSTEM_PATH=/usr/sbin:/usr/bin:/sbin:/bin

# Longer than any run of the tests, and short enough that a forgotten cluster does no harm.
LIFETIME=4h

# succeeds_within SECONDS COMMAND...: tries the command until it succeeds, or the time is up.
succeeds_within() {
  local deadline=$((SECONDS + $1))
  shift

  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

# await BOX LOG COMMAND...: waits for the command to succeed. If it never does, shows that log of the box.
await() {
  local log=$STATE/$1/log/$2.log what="$2 on $1"
  shift 2

  if ! succeeds_within 120 "$@"; then
    tail -n 20 "$log" >&2
    die "$what was not ready in 2 minutes"
  fi
}

# The checksum keeps apart the clusters of different caches.
cgroup_name() {
  echo "loopyard-testbed-$(cksum <<<"$STATE" | cut -d ' ' -f 1)-$1"
}

# A box's cgroups are children of the caller's, so that the caller's limits still hold.
make_cgroups() {
  local box=$1 name controllers path hierarchy parent
  name=$(cgroup_name "$box")

  while IFS=: read -r _ controllers path; do
    hierarchy=${controllers#name=}
    parent=/sys/fs/cgroup/${hierarchy:-unified}${path%/}
    [[ -d $parent ]] || continue

    echo "$parent/$name" >>"$STATE/$box/cgroups"
    mkdir -p "$parent/$name"

    # A new cpuset admits no process until it has processors and memory.
    if [[ $hierarchy == cpuset ]]; then
      cat "$parent/cpuset.cpus" >"$parent/$name/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$parent/$name/cpuset.mems"
    fi
  done </proc/self/cgroup
}

# Moves the calling shell, which should be a subshell, into the box's cgroups.
join_cgroups() {
  local cgroup
  while read -r cgroup; do
    echo "$BASHPID" >"$cgroup/cgroup.procs"
  done <"$STATE/$1/cgroups"
}

start_box() {
  local box=$1
  mkdir -p "$STATE/$box/log"
  make_cgroups "$box"

  (
    join_cgroups "$box"
    cd /
    exec setsid --fork env --ignore-environment PATH="$SYSTEM_PATH" \
      unshare "${NAMESPACES[@]}" --fork --kill-child "$LIBRARY/box-init" "$STATE/$box" "$LIFETIME"
  ) </dev/null >"$STATE/$box/log/box.log" 2>&1 9>&-

  await "$box" box test -s "$STATE/$box/pid"
}

box_pid() {
  cat "$STATE/$1/pid"
}

# The cgroup tells the box's first process from a later one that was given its number.
box_is_alive() {
  [[ -s $STATE/$1/pid ]] && grep -qs "/$(cgroup_name "$1")$" "/proc/$(box_pid "$1")/cgroup"
}

# in_box BOX COMMAND...: runs the command in the box, with nothing of the caller's environment.
in_box() {
  local box=$1
  shift

  nsenter --target "$(box_pid "$box")" "${NAMESPACES[@]}" \
    env --ignore-environment PATH="$STATE/bin:$SYSTEM_PATH" HOME="$STATE/$box" "$@"
}

# start_daemon BOX PROGRAM ARGUMENT...: leaves it running in the box, with a log named after the program.
start_daemon() {
  local box=$1 program=$2
  shift

  (
    join_cgroups "$box"
    in_box "$box" setsid --fork "$@"
  ) </dev/null >"$STATE/$box/log/$program.log" 2>&1 9>&-
}

# It goes by the cgroups, which are noted before anything starts, so it also clears a box that is half made.
remove_box() {
  local box=$1 cgroups
  [[ -e $STATE/$box/cgroups ]] || return 0

  mapfile -t cgroups <"$STATE/$box/cgroups"
  succeeds_within 60 remove_cgroups "${cgroups[@]}" || die "the processes of $box did not end"
}

# Kills what is in the cgroups, and succeeds once they are gone.
remove_cgroups() {
  local cgroup pid status=0

  for cgroup in "$@"; do
    [[ -d $cgroup ]] || continue

    # A frozen process does not die until it is thawed.
    find "$cgroup" -name freezer.state -exec sh -c 'echo THAWED | tee "$@"' sh {} +

    while read -r pid; do
      # A process that this one cannot see is listed as 0, which to `kill` means the caller's own group.
      ((pid == 0)) || kill -KILL "$pid"
    done <"$cgroup/cgroup.procs"
    find "$cgroup" -depth -type d -delete || status=1
  done
  return "$status"
}
