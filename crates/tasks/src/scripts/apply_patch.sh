# shellcheck shell=sh
# Applies a patch in each way that SWE-bench tries, from the strictest on. One that fails leaves nothing behind.
patch=/tmp/loopyard-patch/patch
command -v git >/dev/null || command -v patch >/dev/null || exit 127
{ git apply --verbose "$patch" || { git apply --check --3way "$patch" && git apply --verbose --3way "$patch"; }; } && exit

# A merge that ends in conflicts has written them into the files.
git diff --quiet --diff-filter=U 2>/dev/null || git reset --quiet --hard 2>/dev/null

patch --dry-run --batch --forward --fuzz=5 -p1 -i "$patch" &&
  patch --no-backup-if-mismatch --batch --forward --fuzz=5 -p1 -i "$patch" && exit

# It may be there already.
git apply --check --reverse "$patch"
