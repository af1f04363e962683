# shellcheck shell=bash
# The control plane and the cluster's DNS, which run in n1.

ADMIN_KUBECONFIG=$KEYS/admin.kubeconfig

# Requests a second. The defaults, 20 and 50, would hold back tests that start and delete many pods.
API_RATE=500

as_admin() {
  in_box n1 kubectl --kubeconfig "$ADMIN_KUBECONFIG" --request-timeout 10s "$@"
}

start_api_server() {
  start_daemon n1 etcd \
    --data-dir /var/lib/etcd \
    --unsafe-no-fsync \
    --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 \
    --listen-peer-urls http://127.0.0.1:2380

  start_daemon n1 kube-apiserver \
    --etcd-servers http://127.0.0.1:2379 \
    --bind-address "$(node_address n1)" \
    --advertise-address "$(node_address n1)" \
    --service-cluster-ip-range "$SERVICE_RANGE" \
    --allow-privileged \
    --authorization-mode Node,RBAC \
    --client-ca-file "$KEYS/ca.crt" \
    --tls-cert-file "$KEYS/api-server.crt" \
    --tls-private-key-file "$KEYS/api-server.key" \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$KEYS/service-accounts.key" \
    --service-account-signing-key-file "$KEYS/service-accounts.key" \
    --kubelet-certificate-authority "$KEYS/ca.crt" \
    --kubelet-client-certificate "$KEYS/admin.crt" \
    --kubelet-client-key "$KEYS/admin.key" \
    --kubelet-preferred-address-types InternalIP
}

start_controllers() {
  local shared=(--secure-port 0 --leader-elect=false --kube-api-qps "$API_RATE" --kube-api-burst "$API_RATE")
  await n1 kube-apiserver as_admin get --raw /readyz

  start_daemon n1 kube-controller-manager "${shared[@]}" \
    --kubeconfig "$KEYS/controller-manager.kubeconfig" \
    --root-ca-file "$KEYS/ca.crt" \
    --service-account-private-key-file "$KEYS/service-accounts.key" \
    --use-service-account-credentials \
    --flex-volume-plugin-dir /var/lib/volume-plugins

  start_daemon n1 kube-scheduler "${shared[@]}" --kubeconfig "$KEYS/scheduler.kubeconfig"

  render Corefile ADDRESS="$(node_address n1)" KUBECONFIG="$ADMIN_KUBECONFIG" >"$STATE/n1/Corefile"
  start_daemon n1 coredns -conf "$STATE/n1/Corefile"
}

# No pod can start until its namespace has an account and the authority. CoreDNS logs its version once it serves.
await_control_plane() {
  await n1 kube-controller-manager as_admin get serviceaccount/default configmap/kube-root-ca.crt
  await n1 coredns grep CoreDNS- "$STATE/n1/log/coredns.log"
}
