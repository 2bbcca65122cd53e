#!/usr/bin/env bash
# Checks the connectors against grpcurl, and against a client and a server made with Node's @grpc/grpc-js.
# It needs Go, Node with npm, and grpcurl or else micromamba to install it.
set -euo pipefail
cd "$(dirname "$0")"

tools=${GRAINMILL_TOOLS:-${TMPDIR:-/tmp}/grainmill-tools}
export PATH=$PATH:$tools/grpcurl/bin NODE_PATH=$tools/grpc-js/node_modules
command -v grpcurl >/dev/null || micromamba create -y -q -p "$tools/grpcurl" -c conda-forge grpcurl
[ -d "$NODE_PATH/@grpc/grpc-js" ] || npm install --silent --prefix "$tools/grpc-js" @grpc/grpc-js@1 @grpc/proto-loader@0

scratch=$(mktemp -d)
started=()
trap 'kill "${started[@]}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
go build -o "$scratch/grainmill" ../../cmd/grainmill

# await FILE PATTERN prints the first match, once there is one.
await() {
  for _ in $(seq 600); do grep -m1 -oE "$2" "$1" && return; sleep 0.1; done
  cat "$1" >&2
  return 1
}

# expect WHAT TEXT COMMAND... checks that the command's output, less its white space, holds TEXT.
expect() {
  local output
  output=$("${@:3}" 2>&1 | tr -d ' \n') || true
  [[ $output == *"$2"* ]] || { echo "FAIL $1: no $2 in $output"; exit 1; }
  echo "ok   $1"
}

node peer.js serve >"$scratch/node.log" 2>&1 &
started+=($!)
NODE_ADDR=$(await "$scratch/node.log" '127\.0\.0\.1:[0-9]+')
SOURCE_ADDR=$(node peer.js free-port)
export NODE_ADDR SOURCE_ADDR
"$scratch/grainmill" run app.yaml --data "$scratch/data" --listen 127.0.0.1:0 --http 127.0.0.1:0 2>"$scratch/server.log" &
started+=($!)
GRAINMILL_SERVER=$(await "$scratch/server.log" 'grpc=[^ ]+' | cut -d= -f2)
export GRAINMILL_SERVER

for name in eventservice org.wso2.grpc org.wso2.grpc.eventservice org.gdn.grpc; do
  expect "grpcurl calls $name.EventService" '{}' grpcurl -plaintext \
    -d '{"payload": "{\"name\": \"grpcurl\", \"grams\": 1}", "headers": {"stream.id": "parcels"}}' "$GRAINMILL_SERVER" "$name.EventService/consume"
done
expect 'grpcurl is told the right names' interop/parcels grpcurl -plaintext -H 'stream.id: parcel' -d '{}' "$GRAINMILL_SERVER" eventservice.EventService/process
expect "grpcurl lists a source's services" post.Counter grpcurl -plaintext "$SOURCE_ADDR" list
expect 'grpcurl streams to an own service' '{}' grpcurl -plaintext -d '{"name": "a", "grams": 2} {"name": "b", "grams": 3}' "$SOURCE_ADDR" post.Counter/Drop
expect 'grpcurl is answered by a query' '"cents":"40"' grpcurl -plaintext -d '{"name": "a", "grams": 20}' "$SOURCE_ADDR" post.Counter/Quote
expect "Node's client" passed node peer.js call

# There are now 4 + 2 parcels from grpcurl, and 1,000 + 1,000 from Node.
"$scratch/grainmill" wait interop --allow-dead --timeout 60s
count() { echo "[$("$@" | wc -l)]"; }
expect 'the topic holds every parcel' '[2006]' count "$scratch/grainmill" read interop parcels
expect 'the bad message is a dead letter' '[1]' count "$scratch/grainmill" dead list interop
expect "Node's server took every Event" '[2006]' count grep '^consume {"event":{"name":".*","grams":[0-9]*\.0}} [0-9a-f]\{32\}$' "$scratch/node.log"
expect "Node's server took every Parcel" '[2006]' count grep '^Drop ' "$scratch/node.log"
expect "its responses are recorded" '[2006]' count "$scratch/grainmill" read interop prices
expect "with their requests' fields" '"name":"b","cents":15,"grams":3' "$scratch/grainmill" read interop prices
