# shellcheck shell=bash
# The cluster's certificate authority, and a certificate and a kubeconfig for each of its parts.

KEYS=$STATE/keys

issue_credentials() {
  local node
  mkdir "$KEYS"

  make_certificate ca /CN=loopyard-testbed
  openssl ecparam -name prime256v1 -genkey -noout -out "$KEYS/service-accounts.key"
  sign_certificate api-server /CN=kube-apiserver \
    -addext "subjectAltName=IP:$(node_address n1),IP:10.96.0.1,DNS:kubernetes.default.svc"

  make_user admin /O=system:masters/CN=admin
  make_user controller-manager /CN=system:kube-controller-manager
  make_user scheduler /CN=system:kube-scheduler
  make_user proxy /CN=system:kube-proxy
  for node in "${NODES[@]}"; do
    make_user "$node" "/O=system:nodes/CN=system:node:$node" -addext "subjectAltName=IP:$(node_address "$node")"
  done
}

# make_certificate NAME SUBJECT OPTION...: writes NAME.key and NAME.crt. The options go to `openssl req`.
make_certificate() {
  local name=$1 subject=$2 output
  shift 2

  output=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj "$subject" \
    -keyout "$KEYS/$name.key" -out "$KEYS/$name.crt" "$@" 2>&1) || die "making the certificate $name: $output"
}

# The same, signed by the authority.
sign_certificate() {
  make_certificate "$@" -CA "$KEYS/ca.crt" -CAkey "$KEYS/ca.key" -addext basicConstraints=CA:FALSE
}

# The same, and NAME.kubeconfig, which holds all that it needs and so can be copied.
make_user() {
  local name=$1
  sign_certificate "$@"

  render kubeconfig.yaml \
    SERVER="https://$(node_address n1):6443" \
    AUTHORITY="$(base64 --wrap 0 "$KEYS/ca.crt")" \
    CERTIFICATE="$(base64 --wrap 0 "$KEYS/$name.crt")" \
    KEY="$(base64 --wrap 0 "$KEYS/$name.key")" >"$KEYS/$name.kubeconfig"
  chmod 600 "$KEYS/$name.kubeconfig"
}
