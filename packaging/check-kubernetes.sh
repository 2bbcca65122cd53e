#!/usr/bin/env bash
# Applies the manifests to a real API server on loopback, which has no nodes and so runs nothing. It checks
# their schemas, and the pod against the "restricted" security standard.
# It needs etcd, kube-apiserver, kubectl and openssl. PORT is the first of three free ports.
set -euo pipefail
manifests=$(cd "$(dirname "$0")/kubernetes" && pwd)
port=${PORT:-26443}
work=$(mktemp -d)
pids=()
trap 'kill -KILL "${pids[@]}"; wait 2>/dev/null; rm -rf "$work"' EXIT
cd "$work"

etcd --data-dir etcd --listen-client-urls "http://127.0.0.1:$((port + 1))" --advertise-client-urls "http://127.0.0.1:$((port + 1))" \
  --listen-peer-urls "http://127.0.0.1:$((port + 2))" >etcd.log 2>&1 &
pids+=($!)
token=$(openssl rand -hex 16)
echo "$token,check,check,system:masters" >tokens.csv
openssl genrsa -out accounts.key 2048 2>/dev/null
kube-apiserver --etcd-servers "http://127.0.0.1:$((port + 1))" --bind-address 127.0.0.1 --secure-port "$port" \
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 192.0.2.0/24 \
  --cert-dir certs --token-auth-file tokens.csv --authorization-mode RBAC --service-account-issuer check \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key >apiserver.log 2>&1 &
pids+=($!)

touch kubeconfig
k() {
  kubectl --kubeconfig kubeconfig --cache-dir cache --server "https://127.0.0.1:$port" --certificate-authority certs/apiserver.crt \
    --token "$token" --namespace grainmill --warnings-as-errors "$@"
}
until k get --raw /readyz >/dev/null 2>&1; do
  if ((SECONDS > 180)) || ! kill -0 "${pids[@]}"; then
    tail ./*.log >&2
    exit 1
  fi
  sleep 1
done
k create namespace grainmill
k label namespace grainmill pod-security.kubernetes.io/warn=restricted
k apply --validate=strict --kustomize "$manifests"
