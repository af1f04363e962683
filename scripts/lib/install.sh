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

# build_release: builds the optimised binary, and sets LOOPYARD to its path.
build_release() {
  say "Building Loopyard. The first time, this takes some minutes"
  cargo build --manifest-path "$ROOT/Cargo.toml" --release --locked --package loopyard
  export LOOPYARD=$CARGO_TARGET_DIR/release/loopyard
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
