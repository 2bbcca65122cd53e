#!/usr/bin/env bash
# Builds a static archive for each platform, a .deb for each Linux one, and SHA256SUMS.
#
#   packaging/release.sh [OS/ARCH...]
#
# VERSION names the release (default: from git), and DIST the directory (default: dist).
# It needs Go, git, GNU tar and dpkg-deb.
set -euo pipefail
umask 022
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${DIST:=$root/dist}"
dist=$(cd "$DIST" && pwd)
cd "$root"
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

version=${VERSION:-$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null ||
  echo "0.0.0+$(git rev-list --count HEAD).$(git describe --always --dirty)")}
version=${version#v}
if ! [[ $version =~ ^[0-9][A-Za-z0-9.+-]*$ ]]; then
  echo "release: \"$version\" is not a version such as 1.2.0" >&2
  exit 1
fi
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH CGO_ENABLED=0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
built=()

build() { go build -trimpath -ldflags "-s -w -X main.release=v$version" -o "$1" ./cmd/grainmill; }

# The licences of what is linked in go wherever the binary goes.
notices() {
  go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/grainmill |
    LC_ALL=C sort -u | while read -r path at dir; do
    printf '\n== %s %s\n\n' "$path" "$at"
    find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -print0 |
      LC_ALL=C sort -z | xargs -0r cat
  done
}

archive() {
  tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$1" |
    gzip -n >"$dist/$1.tar.gz"
  built+=("$1.tar.gz")
}

deb() {
  local from=$work/$1 arch=$2 tree=$work/deb-$2 deb_version=$version
  # To dpkg a tilde sorts before the release, as 1.2.0-rc1 must.
  [[ $version =~ ^[0-9.]+-[a-z] ]] && deb_version=${version/-/\~}
  install -D "$from/grainmill" "$tree/usr/bin/grainmill"
  install -Dm644 packaging/deb/grainmill.service "$tree/lib/systemd/system/grainmill.service"
  install -Dm600 packaging/deb/default "$tree/etc/default/grainmill"
  install -Dm644 "$from/completion/grainmill.bash" "$tree/usr/share/bash-completion/completions/grainmill"
  install -Dm644 "$from/completion/grainmill.zsh" "$tree/usr/share/zsh/vendor-completions/_grainmill"
  install -Dm644 "$from/completion/grainmill.fish" "$tree/usr/share/fish/vendor_completions.d/grainmill.fish"
  install -Dm644 LICENSE "$tree/usr/share/doc/grainmill/copyright"
  cp -R "$from/docs/." "$from/THIRD_PARTY_LICENSES" "$tree/usr/share/doc/grainmill"
  install -Dt "$tree/DEBIAN" packaging/deb/{postinst,prerm,postrm}
  echo /etc/default/grainmill >"$tree/DEBIAN/conffiles"
  sed "s/@VERSION@/$deb_version/; s/@ARCH@/$arch/; s/@SIZE@/$(du -sk --apparent-size "$tree" | cut -f1)/" \
    packaging/deb/control >"$tree/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip --build "$tree" "$dist/grainmill_${version}_$arch.deb" >/dev/null
  built+=("grainmill_${version}_$arch.deb")
}

mkdir "$work/completion"
GOOS='' GOARCH='' build "$work/native"
for shell in bash zsh fish; do
  "$work/native" completion "$shell" >"$work/completion/grainmill.$shell"
done

for platform; do
  echo "release: building $version for $platform" >&2
  export GOOS=${platform%/*} GOARCH=${platform#*/}
  name=grainmill_${version}_${GOOS}_$GOARCH
  build "$work/$name/grainmill"
  notices >"$work/$name/THIRD_PARTY_LICENSES"
  cp -R "$work/completion" LICENSE app.yaml.example docs "$work/$name"
  archive "$name"
  if [ "$GOOS" = linux ]; then deb "$name" "$GOARCH"; fi
done
cd "$dist"
sha256sum "${built[@]}" | tee SHA256SUMS
