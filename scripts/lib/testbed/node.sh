# shellcheck shell=bash
# What runs on each node: containerd, the kubelet and kube-proxy.

# each_node FUNCTION: calls it with each node's name.
each_node() {
  local node
  for node in "${NODES[@]}"; do
    "$1" "$node"
  done
}

# render FILE NAME=VALUE...: prints that file of config/, with each @NAME@ replaced.
render() {
  local text setting
  text=$(<"$LIBRARY/config/$1")

  for setting in "${@:2}"; do
    text=${text//"@${setting%%=*}@"/"${setting#*=}"}
  done
  echo "$text"
}

configure_node() {
  local node=$1 folder=$STATE/$1
  mkdir "$folder/cni"

  render pods.conflist PREFIX="$(pod_prefix "$node")" >"$folder/cni/pods.conflist"
  render containerd.toml FOLDER="$folder" PROGRAMS="$PROGRAMS" PAUSE_IMAGE="$PAUSE_IMAGE" >"$folder/containerd.toml"
  render kubelet.yaml NODE="$node" ADDRESS="$(node_address "$node")" DNS="$(node_address n1)" KEYS="$KEYS" \
    API_RATE="$API_RATE" OPEN_FILES="$(ulimit -Hn)" >"$folder/kubelet.yaml"
}

start_containerd() {
  local node=$1
  start_daemon "$node" containerd --config "$STATE/$node/containerd.toml"
  await "$node" containerd in_box "$node" test -S /run/containerd/containerd.sock
}

start_kubelet() {
  local node=$1

  # Measuring containers is most of an idle kubelet's work, and no test reads the figures.
  start_daemon "$node" kubelet \
    --config "$STATE/$node/kubelet.yaml" \
    --kubeconfig "$KEYS/$node.kubeconfig" \
    --node-ip "$(node_address "$node")" \
    --housekeeping-interval 30s

  # The size of the connection table belongs to the whole machine, and 0 leaves it alone.
  start_daemon "$node" kube-proxy \
    --kubeconfig "$KEYS/proxy.kubeconfig" \
    --proxy-mode nftables \
    --cluster-cidr 10.244.0.0/16 \
    --conntrack-max-per-core 0 \
    --oom-score-adj 0
}

await_node() {
  local node=$1
  await "$node" kubelet node_takes_pods "$node"
  await "$node" kube-proxy in_box "$node" nft get element ip kube-proxy cluster-ips '{ 10.96.0.1 }'
}

# A node is tainted until the controllers have seen that it is ready.
node_takes_pods() {
  local readiness='{.status.conditions[?(@.type=="Ready")].status}' taints='{.spec.taints}'
  [[ $(as_admin get node "$1" --output "jsonpath=$readiness$taints") == True ]]
}
