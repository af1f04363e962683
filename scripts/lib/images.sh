# shellcheck shell=bash
# Makes images' files out of this machine's own programs, so that the tests need no registry.

# shellcheck disable=SC2034  # The scripts that import the image use it.
TEST_IMAGE=localhost/loopyard-test:1

# copy_files FOLDER PATH...: copies them to the same paths under the folder, with links followed.
copy_files() {
  local folder=$1
  shift

  # Some versions of cp look for the parents' attributes under the working folder.
  (cd / && cp --recursive --dereference --parents --preserve=mode,timestamps --target-directory "$folder" "$@")
}

# copy_libraries FOLDER BINARY...: copies the shared libraries that the binaries load.
copy_libraries() {
  local folder=$1 libraries
  shift
  mapfile -t libraries < <(ldd "$@" | grep -o '/[^ ]*\.so[^ :]* ' | tr -d ' ' | sort -u)
  copy_files "$folder" "${libraries[@]}"
}

# copy_programs FOLDER NAME...: copies the system's programs of those names, /bin/sh, and their libraries.
copy_programs() {
  local folder=$1 name programs=(/bin/sh)
  shift

  for name in "$@"; do
    programs+=("$(PATH=/usr/bin:/bin type -P "$name")") || die "an image needs $name, which is not in /usr/bin"
  done
  copy_files "$folder" "${programs[@]}"
  copy_libraries "$folder" "${programs[@]}"
}

need_test_image() {
  need python3-pytest /usr/bin/python3 -c 'import pytest'
  need git test -x /usr/bin/git
  need patch test -x /usr/bin/patch
}

# fill_test_image FOLDER: Python, pytest, git, shell tools, and a user other than root.
fill_test_image() {
  local folder=$1 module

  copy_programs "$folder" bash sh python3 cat chmod chown cut date env find git grep gzip head id ln ls mkdir mktemp mv patch \
    printf rm seq setsid sleep sort tail tar tee touch tr true wc yes
  copy_files "$folder" /bin/bash
  copy_libraries "$folder" /usr/lib/python3*/lib-dynload/*.so
  copy_files "$folder" /usr/lib/python3.*

  # Which of these pytest needs depends on its version.
  for module in /usr/lib/python3/dist-packages/{pytest,_pytest,pluggy,iniconfig,packaging,attr,pygments,py.py}; do
    if [[ -e $module ]]; then
      copy_files "$folder" "$module"
    fi
  done

  install --directory "$folder/etc" "$folder/root" "$folder/home"
  install --directory --owner 1500 --group 1500 "$folder/home/guest"
  printf '%s\n' root:x:0:0::/root:/bin/sh guest:x:1500:1500::/home/guest:/bin/sh >"$folder/etc/passwd"
  printf '%s\n' root:x:0: guest:x:1500: >"$folder/etc/group"
}

# image_layer FILL ARGUMENT...: prints a tar archive of what `FILL FOLDER ARGUMENT...` puts in an empty folder.
image_layer() (
  umask 022
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  chmod 755 "$folder"

  "$1" "$folder" "${@:2}"
  tar --create --numeric-owner --directory "$folder" .
)
