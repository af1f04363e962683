# shellcheck shell=bash
# The cluster's images. Each has one layer, and is put straight into both nodes' containerd.

PAUSE_IMAGE=localhost/pause:1
REDIS_IMAGE=localhost/redis:test
LOOPYARD_IMAGE=localhost/loopyard:test

load_standard_images() {
  load_image "$PAUSE_IMAGE" '"Cmd": ["tini", "--", "sleep", "infinity"]' fill_pause_image
  load_image "$TEST_IMAGE" '"Cmd": ["sh"]' fill_test_image
  load_image "$REDIS_IMAGE" '"Cmd": ["redis-server"]' fill_redis_image
}

load_loopyard_image() {
  local binary=$1
  [[ -f $binary ]] || die "there is no file $binary"
  ldd "$binary" >/dev/null 2>&1 || die "$binary is not a dynamically linked program"

  load_image "$LOOPYARD_IMAGE" '"Entrypoint": ["/usr/local/bin/loopyard"], "User": "65532"' \
    fill_loopyard_image "$binary"
}

fill_pause_image() {
  copy_programs "$1" tini sleep
}

fill_redis_image() {
  copy_programs "$1" sh redis-server redis-cli
  prepare_for_server "$1"
}

fill_loopyard_image() {
  local folder=$1 binary=$2

  copy_programs "$folder" sh head tar git
  copy_libraries "$folder" "$binary"
  copy_files "$folder" /etc/ssl/certs/ca-certificates.crt
  prepare_for_server "$folder"

  mkdir -p "$folder/usr/local/bin"
  strip -o "$folder/usr/local/bin/loopyard" "$binary"
  chmod 755 "$folder/usr/local/bin/loopyard"
}

# A server expects a /tmp, and to look up names. Since 2.34, the C library does that with no plugin.
prepare_for_server() {
  mkdir -p "$1/etc"
  mkdir --mode 1777 "$1/tmp"
  echo 'hosts: files dns' >"$1/etc/nsswitch.conf"
}

digest() {
  echo "sha256:$(openssl dgst -sha256 -r "$1" | cut -d ' ' -f 1)"
}

# load_image NAME SETTINGS FILL ARGUMENT...: the settings are members of the image's `config`, in JSON.
load_image() {
  local name=$1 settings=$2 folder=$STATE/images/${1//[\/:]/-} earlier node
  shift 2
  mkdir -p "$folder"

  image_layer "$@" >"$folder/layer.tar"
  render image.json ARCHITECTURE="$(dpkg --print-architecture)" SETTINGS="$settings" \
    LAYER="$(digest "$folder/layer.tar")" >"$folder/image.json"
  render manifest.json NAME="$name" >"$folder/manifest.json"

  for node in "${NODES[@]}"; do
    tar --create --directory "$folder" manifest.json image.json layer.tar | node_images "$node" import -
  done
  rm "$folder/layer.tar"

  # An image also goes by its digest, which would keep the one that this replaces in memory.
  earlier=$(cat "$folder/digest" 2>/dev/null || true)
  digest "$folder/image.json" >"$folder/digest"
  if [[ -n $earlier && $earlier != "$(<"$folder/digest")" ]]; then
    for node in "${NODES[@]}"; do
      node_images "$node" remove "$earlier"
    done
  fi
}

# node_images NODE ARGUMENT...: runs `ctr images` on the images that the node's kubelet sees.
node_images() {
  in_box "$1" ctr --namespace k8s.io images "${@:2}" >/dev/null
}
