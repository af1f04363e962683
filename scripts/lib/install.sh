# shellcheck shell=bash
# What the scripts share: where things are kept, and how to install what is missing.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${LOOPYARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/loopyard}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$ROOT/target}
PATH=$PATH:$HOME/.cargo/bin

say() {
  printf '==> %s\n' "$*" >&2
}

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

have() {
  command -v "$1" >/dev/null
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif have sudo; then
    sudo "$@"
  else
    die "this needs root, and there is no sudo: $*"
  fi
}

missing_packages=()

# need PACKAGE COMMAND...: notes a Debian package to install, unless the command succeeds.
need() {
  local package=$1
  shift
  "$@" >/dev/null 2>&1 || missing_packages+=("$package")
}

install_missing() {
  ((${#missing_packages[@]} > 0)) || return 0
  have apt-get || die "install what Debian calls ${missing_packages[*]}, and run this again"

  say "Installing ${missing_packages[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qqy --no-install-recommends "${missing_packages[@]}" >/dev/null
  missing_packages=()
}

# What it takes to build Loopyard, and to run Python tasks in the local sandbox.
need_basics() {
  [[ $(uname -s) == Linux ]] || die "trials run on Linux"
  have cargo || die "Rust 1.95 or later is needed. Install it with rustup, and run this again"

  need build-essential have cc
  need bubblewrap have bwrap
  need git have git
  need python3-venv /usr/bin/python3 -c 'import ensurepip, venv'
  need python3-pip python3 -m pip --version
}

# Tries bubblewrap, so that a machine that denies it is found before a long build.
require_sandbox() {
  local said
  said=$(bwrap --unshare-all --unshare-user --ro-bind / / --proc /proc --dev /dev true 2>&1) && return

  if [[ $(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null) == 1 ]]; then
    die "$said. Ubuntu's AppArmor rules deny user namespaces to bubblewrap. To allow them:
$(<"$ROOT/crates/sandbox/src/allow_bubblewrap.txt")"
  fi
  die "$said. Bubblewrap needs user namespaces, which the kernel's settings or a container's seccomp profile may deny"
}

# unpack_packages FOLDER PACKAGE...: unpacks Debian's packages there, so that no daemon is set up on this machine.
unpack_packages() (
  folder=$1
  shift
  have apt-get || die "$* are taken from Debian's packages, which needs apt-get"

  say "Unpacking $* in $folder"
  downloads=$(mktemp -d)
  trap 'rm -rf "$downloads"' EXIT
  as_root apt-get update -qq
  (cd "$downloads" && apt-get download -qq -o APT::Sandbox::User=root "$@")
  mkdir -p "$folder"
  for package in "$downloads"/*.deb; do
    dpkg --extract "$package" "$folder"
  done
)

# Sets LOOPYARD_TEST_REGISTRY to the program of a real image registry.
provide_registry() {
  export LOOPYARD_TEST_REGISTRY=$CACHE/registry/usr/bin/docker-registry
  [[ -x $LOOPYARD_TEST_REGISTRY ]] || unpack_packages "$CACHE/registry" docker-registry
}

# build_profile PROFILE: builds an optimised binary, and sets LOOPYARD to its path.
build_profile() {
  say "Building Loopyard. The first time, this takes some minutes"
  cargo build --manifest-path "$ROOT/Cargo.toml" --profile "$1" --locked --package loopyard
  export LOOPYARD=$CARGO_TARGET_DIR/$1/loopyard
}

# python_tools NAME REQUIREMENT...: installs them in an environment of that name, and puts it on PATH.
python_tools() {
  local environment=$CACHE/python/$1
  shift

  if [[ $(cat "$environment/requirements" 2>/dev/null) != "$*" ]]; then
    say "Installing $* in $environment"
    python3 -m venv --clear "$environment"
    "$environment/bin/pip" install --quiet "$@"
    echo "$*" >"$environment/requirements"
  fi
  PATH=$environment/bin:$PATH
}

# conda_tools NAME SPEC...: the same, for programs from conda-forge.
conda_tools() {
  local environment=$CACHE/conda/$1
  shift

  if [[ $(cat "$environment/requirements" 2>/dev/null) != "$*" ]]; then
    have micromamba || die "install micromamba, which fetches $* from conda-forge"
    say "Installing $* in $environment"
    rm -rf "$environment"
    micromamba create --quiet --yes --root-prefix "$CACHE/conda/root" --prefix "$environment" \
      --override-channels --channel conda-forge "$@" >/dev/null
    echo "$*" >"$environment/requirements"
  fi
  PATH=$environment/bin:$PATH
}
