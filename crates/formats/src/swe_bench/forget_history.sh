# shellcheck shell=sh
# Leaves the repository one commit, with the files of its HEAD. Its other objects may hold the fix.
set -e
[ -e .git ] || exit 0
export GIT_AUTHOR_NAME=loopyard GIT_AUTHOR_EMAIL=loopyard@localhost GIT_COMMITTER_NAME=loopyard GIT_COMMITTER_EMAIL=loopyard@localhost

fresh=$(mktemp -d)
git init --quiet "$fresh"
tree=$(git rev-parse 'HEAD^{tree}')
git rev-list --objects "$tree" | git pack-objects --quiet --stdout >"$fresh/pack"
git -C "$fresh" index-pack --stdin <"$fresh/pack" >/dev/null

# Builds take their version from the last tag, and a submodule keeps its own objects here.
tag=$(git describe --tags --abbrev=0 2>/dev/null || true)
[ ! -d .git/modules ] || mv .git/modules "$fresh/.git"

rm -rf .git
mv "$fresh/.git" .git
rm -rf "$fresh"
git update-ref HEAD "$(git commit-tree -m Start "$tree")"
git reset --quiet
[ -z "$tag" ] || git tag -- "$tag"
