# shellcheck shell=sh
# Commits the bug, and then the removal of the tests that show it.
set -e
cd /testbed
commit() {
  git -c user.name=loopyard -c user.email=loopyard@localhost commit --quiet --no-verify --no-gpg-sign --allow-empty -m "$1"
}

git update-index -q --refresh || true
git apply --index /tmp/bug/bug.patch
commit 'Make the bug'

LIST_HIDDEN | while read -r file; do
  git --literal-pathspecs rm --quiet --force --ignore-unmatch -- "$file" || true
done
commit 'Hide its tests'

# Python's compiled files would still hold the sound code, and the hidden tests.
git diff --name-only HEAD~2 HEAD | while read -r file; do
  rm -f "$(dirname "$file")/__pycache__/$(basename "$file" .py)".*.pyc
done
