# shellcheck shell=sh
# Leaves each git repository in this container with nothing but the files that are checked out.
set -e
export GIT_AUTHOR_NAME=loopyard GIT_AUTHOR_EMAIL=loopyard@localhost GIT_COMMITTER_NAME=loopyard GIT_COMMITTER_EMAIL=loopyard@localhost
export GIT_NO_REPLACE_OBJECTS=1 GIT_CONFIG_GLOBAL=/tmp/.loopyard-git
printf '[safe]\n\tdirectory = *\n' >"$GIT_CONFIG_GLOBAL"

# cut_checked_out STORE TREE
cut_checked_out() {
  cd "$2"
  export GIT_DIR="$1" GIT_WORK_TREE="$2"
  old=$(git rev-parse --verify --quiet HEAD) || return
  branch=$(git symbolic-ref --quiet HEAD || echo HEAD)
  # Builds take their version from the last tag.
  tag=$(git describe --tags --abbrev=0 2>/dev/null || true)

  # A commit that differs from the files may be the fix itself, undone by the image's build. It gives way to a new one.
  git add --update || return
  tree=$(git write-tree) || return
  new=$old
  [ "$tree" = "$(git rev-parse "$old^{tree}")" ] || new=$(git commit-tree -m Start "$tree") || return

  mkdir -p "$1/fresh/pack" "$1/fresh/info" || return
  { echo "$new" && git rev-list --objects "$tree"; } | git pack-objects --quiet "$1/fresh/pack/pack" >/dev/null || return
  empty "$1"
  rm -r "$1/objects" && mv "$1/fresh" "$1/objects" || return

  echo "$new" >"$1/shallow"
  [ "$branch" != HEAD ] || echo "$new" >"$1/HEAD"
  git update-ref "$branch" "$new" || return
  # A script that names the old commit gets the new one.
  [ "$new" = "$old" ] || git update-ref "refs/replace/$old" "$new" || return
  [ -z "$tag" ] || git tag -- "$tag"
}

empty() {
  (cd "$1" && rm -rf objects refs logs packed-refs shallow worktrees lfs rr-cache rebase-* ./*_HEAD && mkdir objects refs)
}

checkout_of() {
  if [ "${1##*/}" = .git ]; then
    echo "${1%/.git}/"
  elif tree=$(git config --file "$1/config" core.worktree); then
    (cd "$1" && cd "$tree" && pwd)
  fi
}

# Package managers keep the dependencies that come from git in those two folders, and cannot build without them.
stores=$(find / \( -path /proc -o -path /sys -o -path /dev -o -path /agent -o -path /env \
  -o -path '*cargo/git/db' -o -path '*/pkg/mod/cache/vcs' \) -prune -o -type d -name objects -print 2>/dev/null || [ $? = 1 ])

echo "$stores" | while IFS= read -r objects; do
  store=${objects%/objects}
  if [ ! -f "$store/HEAD" ] || [ ! -f "$store/config" ]; then
    continue
  fi
  owner=$(find "$store" -prune -exec ls -dn {} + | { read -r _ _ user group _ && echo "$user:$group"; })
  tree=$(checkout_of "$store" 2>/dev/null || true)
  if [ -z "$tree" ] || ! command -v git >/dev/null || ! (cut_checked_out "$store" "$tree"); then
    rm -rf "$store/fresh"
    empty "$store"
  fi
  chown -R "$owner" "$store"
done
rm -f "$GIT_CONFIG_GLOBAL"
