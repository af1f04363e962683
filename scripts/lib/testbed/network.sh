# shellcheck shell=bash
# The network between the nodes and their pods, and faults in it. There is no default route.

SERVICE_RANGE=10.96.0.0/16
OUTSIDE_ADDRESS=203.0.113.1

node_address() {
  echo "10.200.0.${1#n}"
}

# The first three numbers of the addresses of the node's pods.
pod_prefix() {
  echo "10.244.${1#n}"
}

connect_nodes() {
  PATH=$SYSTEM_PATH ip link add lan0 netns "$(box_pid n1)" type veth peer name lan0 netns "$(box_pid n2)"
  set_up_network n1 n2
  set_up_network n2 n1
  in_box n1 ip address add "$OUTSIDE_ADDRESS/32" dev lo
  in_box n2 ip route add "$OUTSIDE_ADDRESS/32" via "$(node_address n1)"
}

# set_up_network NODE PEER
set_up_network() {
  local node=$1 peer=$2

  # Without a hardware address of its own, the bridge would take a pod's, and lose it when that pod ends.
  in_box "$node" ip -batch - <<END
link set lo up
address add $(node_address "$node")/24 dev lan0
link set lan0 up
link add pods0 address 02:00:00:00:00:0${node#n} type bridge
address add $(pod_prefix "$node").1/24 dev pods0
link set pods0 up
route add $(pod_prefix "$peer").0/24 via $(node_address "$peer")
route add $SERVICE_RANGE dev lan0
END

  # Both settings belong to the box's network. The second lets Services work between pods on one bridge.
  in_box "$node" tee /proc/sys/net/{ipv4/ip_forward,bridge/bridge-nf-call-iptables} <<<1 >/dev/null
  in_box "$node" nft --file - <"$LIBRARY/config/faults.nft"
}

require_pod_address() {
  [[ $1 =~ ^10\.244\.[12]\.[0-9]{1,3}$ ]] || die "$1 is not a pod's address, which is in 10.244.1.0/24 or 10.244.2.0/24"
}

# change_faults COMMANDS: runs nft's commands on both nodes.
change_faults() {
  local node
  for node in "${NODES[@]}"; do
    in_box "$node" nft "$1"
  done
}

cut_address() {
  require_pod_address "$1"
  change_faults "add element bridge faults cut { $1 }"
}

# Adding it first makes it no error to mend an address that is not cut.
mend_address() {
  require_pod_address "$1"
  change_faults "add element bridge faults cut { $1 }; delete element bridge faults cut { $1 }"
}
