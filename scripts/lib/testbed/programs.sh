# shellcheck shell=bash
# What the cluster needs of the machine, and how its programs are installed.

KUBERNETES_VERSION=1.34.3
CONTROLLERS=(blkio cpu cpuacct cpuset devices freezer memory pids)

# These are unpacked and not installed, so that no daemon is set up on this machine.
UNPACKED_PACKAGES=(containerd runc containernetworking-plugins)

# Prints why this machine cannot run the cluster, or nothing if it can.
obstacle() {
  local controller

  if [[ $(uname -s) != Linux ]]; then
    echo "the test cluster needs Linux"
  elif ((EUID != 0)); then
    echo "the test cluster needs root"
  elif ! have apt-get; then
    echo "the test cluster needs apt-get, to fetch containerd from Debian"
  elif ! have micromamba; then
    echo "the test cluster needs micromamba, to fetch Kubernetes from conda-forge"
  elif ! unshare "${NAMESPACES[@]}" --fork true 2>/dev/null; then
    echo "the test cluster needs to make namespaces, which is not allowed here"
  else
    for controller in "${CONTROLLERS[@]}"; do
      if [[ ! -w /sys/fs/cgroup/$controller/tasks ]]; then
        echo "the test cluster needs cgroup v1, with a writable /sys/fs/cgroup/$controller"
        return
      fi
    done
  fi
}

install_programs() {
  need_test_image
  need binutils have strip
  need ca-certificates test -e /etc/ssl/certs/ca-certificates.crt
  need iproute2 env PATH="$SYSTEM_PATH" ip -Version
  need libseccomp2 dpkg --status libseccomp2
  need nftables env PATH="$SYSTEM_PATH" nft --version
  need openssl have openssl
  need redis-server test -x /usr/bin/redis-server
  need tini test -x /usr/bin/tini
  install_missing
  unpack_packages

  # Boxes and commands get paths of their own, so what this adds to PATH is dropped on return.
  local PATH=$PATH
  conda_tools kubernetes kubernetes-{server,node,client}="$KUBERNETES_VERSION" kubernetes-helm=4 etcd
  conda_tools coredns coredns
}

unpack_packages() {
  local package
  if [[ $(cat "$PROGRAMS/requirements" 2>/dev/null) == "${UNPACKED_PACKAGES[*]}" ]]; then
    return
  fi

  say "Unpacking ${UNPACKED_PACKAGES[*]} in $PROGRAMS"
  rm -rf "$PROGRAMS"
  mkdir -p "$PROGRAMS"
  apt-get update -qq
  (cd "$PROGRAMS" && apt-get download -qq -o APT::Sandbox::User=root "${UNPACKED_PACKAGES[@]}")

  for package in "$PROGRAMS"/*.deb; do
    dpkg --extract "$package" "$PROGRAMS"
    rm "$package"
  done
  echo "${UNPACKED_PACKAGES[*]}" >"$PROGRAMS/requirements"
}

# Makes two folders for PATH: one for the boxes, and one for the commands that use the cluster.
link_programs() {
  mkdir "$STATE/bin" "$STATE/clients"
  ln -s "$PROGRAMS"/usr/bin/* "$CACHE"/conda/{kubernetes,coredns}/bin/* "$STATE/bin"
  ln -s "$CACHE"/conda/kubernetes/bin/{kubectl,helm} "$STATE/clients"
}
