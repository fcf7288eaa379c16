#!/usr/bin/env bash
# Usage: scripts/release.sh [OUT [ARCH...]]
# Builds an archive and a .deb for each of amd64 and arm64, and their SHA256SUMS, into OUT (default build/release).
# It needs a clone with no uncommitted change, Go and dpkg-deb. One commit and one Go give the same bytes.
set -euo pipefail
umask 022
fail() { echo "release: $*" >&2; exit 1; }

root=$(realpath "$(dirname "$0")/..")
out=$(realpath -m "${1:-$root/build/release}")
arches=("${@:2}")
((${#arches[@]})) || arches=(amd64 arm64)
cd "$root"
command -v dpkg-deb >/dev/null || fail "dpkg-deb is not on PATH: install dpkg"
changes=$(git status --porcelain)
[[ -z $changes ]] || fail "a release is of one commit: commit or remove these first"$'\n'"$changes"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export SOURCE_DATE_EPOCH CGO_ENABLED=0 LC_ALL=C
build() { GOOS=linux GOARCH=$1 go build -trimpath -buildvcs=true -ldflags=-s -o "$2" ./cmd/pipeline; }

build "$(go env GOHOSTARCH)" "$work/pipeline"
version=$("$work/pipeline" version --json | sed -n 's/^ *"release": "v\(.*\)",$/\1/p')
[[ -n $version ]] || fail "Go recorded no version: build in a clone, not in a worktree"

# What both packages hold beside the program.
common=$work/common
mkdir -p "$common/completions" "$common/licenses"
cp -r README.md LICENSE docs "$common"
git archive HEAD configs | tar -x -C "$common"
"$work/pipeline" completion bash >"$common/completions/pipeline"
"$work/pipeline" completion zsh >"$common/completions/_pipeline"
"$work/pipeline" completion fish >"$common/completions/pipeline.fish"
{
	echo "go $(go env GOROOT)"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/pipeline | sort -u
} | while read -r module dir; do
	find "$dir" -maxdepth 1 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\)[^/]*' \
		-exec install -D -m 644 -t "$common/licenses/$module" {} +
done
chmod -R u=rwX,go=rX "$common"

# deb ARCH FOLDER packs a folder that was made for an archive.
deb() {
	local tree=$work/deb-$1 from=$2
	local share=$tree/usr/share
	install -D -t "$tree/usr/bin" "$from/pipeline"
	install -D -m 644 -t "$share/bash-completion/completions" "$from/completions/pipeline"
	install -D -m 644 -t "$share/zsh/vendor-completions" "$from/completions/_pipeline"
	install -D -m 644 -t "$share/fish/vendor_completions.d" "$from/completions/pipeline.fish"
	install -D -m 644 "$from/LICENSE" "$share/doc/skyledger/copyright"
	cp -r "$from"/{README.md,docs,configs,licenses} "$share/doc/skyledger"
	mkdir -p "$tree"/{DEBIAN,etc/skyledger,lib/systemd/system,usr/lib/sysusers.d}
	for unit in "$from"/configs/*.service; do
		# The opening comment is about installing by hand.
		sed -e '1,/^\[Unit\]/{/^#/d}' -e 's|/usr/local/bin/|/usr/bin/|' "$unit" >"$tree/lib/systemd/system/${unit##*/}"
	done
	echo 'u skyledger - "Skyledger" /var/lib/skyledger' >"$tree/usr/lib/sysusers.d/skyledger.conf"
	install -m 755 scripts/debian/postinst "$tree/DEBIAN"
	sed -e "s/@VERSION@/${version//-/\~}/" -e "s/@ARCH@/$1/" \
		-e "s/@SIZE@/$(find "$tree" -type f -printf '%s\n' | awk '{n += $1} END {print int(n / 1024)}')/" \
		scripts/debian/control >"$tree/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$tree" "$out/skyledger_${version}_$1.deb" >/dev/null
}

mkdir -p "$out"
files=()
for arch in "${arches[@]}"; do
	name=skyledger_${version}_linux_$arch
	cp -r "$common" "$work/$name"
	build "$arch" "$work/$name/pipeline"
	tar -C "$work" --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner -c "$name" |
		gzip -n >"$out/$name.tar.gz"
	deb "$arch" "$work/$name"
	files+=("$name.tar.gz" "skyledger_${version}_$arch.deb")
done
cd "$out"
sha256sum "${files[@]}" | tee SHA256SUMS
