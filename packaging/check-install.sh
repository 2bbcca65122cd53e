#!/usr/bin/env bash
# Installs Grainmill outside the checkout as a user would, then makes an app with `init`, runs it and uses it.
#
#   packaging/check-install.sh                  from this repository's HEAD, by its git URL
#   packaging/check-install.sh FILE.tar.gz      from a release archive
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server" || true; wait; rm -rf "$work"' EXIT
fail() {
  echo "check-install: $*" >&2
  exit 1
}
unset "${!GRAINMILL_@}"

mkdir "$work/source" "$work/bin"
if [ $# -eq 0 ]; then
  git clone -q "file://$root" "$work/source"
  GOBIN=$work/bin go -C "$work/source" install ./cmd/grainmill
else
  tar -xzf "$1" -C "$work/source" --strip-components 1
  install "$work/source/grainmill" "$work/bin"
fi
rm -rf "$work/source" # the binary must need nothing beside it
PATH=$work/bin:$PATH
cd "$work"

grainmill version
grainmill init hello
cd hello
grainmill run app.yaml --listen 127.0.0.1:0 --http 127.0.0.1:0 2>"$work/log" &
server=$!
deadline=$((SECONDS + 600))
until grep -qs 'listening grpc=' "$work/log"; do
  if ! kill -0 "$server" || ((SECONDS > deadline)); then fail "the server did not start: $(cat "$work/log")"; fi
  sleep 0.2
done
GRAINMILL_SERVER=$(sed -n 's/.*listening grpc=\([^ ]*\).*/\1/p' "$work/log")
export GRAINMILL_SERVER

printf '{"user":"ann","page":"/home"}\n%.0s' 1 2 | grainmill append hello visits
grainmill wait hello --timeout 1m
visits=$(grainmill invoke hello users ann visitsTo '"/home"')
[ "$visits" = 2 ] || fail "two visits were counted as $visits"
kill "$server"
wait "$server" || fail "the server did not stop cleanly: $(cat "$work/log")"
server=
echo "check-install: ok"
