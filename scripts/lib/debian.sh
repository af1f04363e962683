# shellcheck shell=bash
# Newer programs than this machine's, from Debian's unstable suite. They are unpacked in a folder, and not installed.

# unpack_unstable FOLDER PACKAGE...: makes the folder a root that holds them and all that they need, unless it is one.
unpack_unstable() {
  local root=$1 apt=$1.apt mirror options package folder
  shift
  [[ $(cat "$root/packages" 2>/dev/null) != "$*" ]] || return 0
  have apt-get || die "$* are taken from Debian's packages, which needs apt-get"

  say "Unpacking $* in $root"
  rm -rf "$root" "$apt"
  mkdir -p "$apt"/{lists,archives}/partial "$root"/{dev,proc,run,sys,tmp,var/lib,var/tmp,root}
  for folder in bin sbin lib lib64; do
    mkdir -p "$root/usr/$folder"
    ln -s "usr/$folder" "$root/$folder"
  done

  # shellcheck disable=SC2016  # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$apt/sources.list"
  options=(-qq -o "Dir::State::lists=$apt/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$apt"
    -o "Dir::Etc::sourcelist=$apt/sources.list" -o Dir::Etc::sourceparts=/dev/null -o APT::Sandbox::User=root)
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install --yes --download-only --no-install-recommends "$@" >/dev/null

  for package in "$apt"/archives/*.deb; do
    dpkg --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$root"
  done
  rm -rf "$apt"
  echo "$*" >"$root/packages"
}
