#!/usr/bin/env bash
# Usage: scripts/check-release.sh [ARCH...]
# Clones the last commit and builds its release. The program from the archive, from the .deb and from go install must
# then each name that commit and run the demo, as an ordinary user, with the clone gone. Nothing is installed outside
# a temporary folder. The architectures default to both, and must include this machine's.
set -euo pipefail
fail() { echo "check-release: $*" >&2; exit 1; }

root=$(realpath "$(dirname "$0")/..")
commit=$(git -C "$root" rev-parse HEAD) arch=$(go env GOHOSTARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"
umask 022

git -c advice.detachedHead=false clone -q "file://$root" clone
clone/scripts/release.sh release "$@"
GOBIN=$work/installed go -C clone install -buildvcs=true ./cmd/pipeline
rm -rf clone
env -C release sha256sum --check --strict --quiet SHA256SUMS

mkdir archive
tar -x -C archive --strip-components=1 -f release/*_linux_"$arch".tar.gz
mkdir -p system/var/lib/dpkg/{updates,info}
touch system/var/lib/dpkg/status
if ((EUID == 0)); then
	dpkg --root="$work/system" --log=/dev/null --force-script-chrootless --ignore-depends=libc6 -i release/*_"$arch".deb
	! command -v systemd-sysusers >/dev/null || grep -q '^skyledger:' system/etc/passwd || fail "the .deb made no user"
else
	dpkg-deb -x release/*_"$arch".deb system
fi
grep -q '^ExecStart=/usr/bin/pipeline ' system/lib/systemd/system/skyledger@.service || fail "the unit starts another program"
bash -c '. system/usr/share/bash-completion/completions/pipeline && complete -p pipeline' >/dev/null

as_user=(env -i PATH=/usr/bin:/bin)
((EUID != 0)) || as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups "${as_user[@]}")
for program in "$work"/{archive,system/usr/bin,installed}/pipeline; do
	home=$(mktemp -d -p "$work")
	chmod 777 "$home"
	cd "$home"
	[[ $("${as_user[@]}" "$program" version) == *"$commit"* ]] || fail "$program does not name the commit $commit"
	"${as_user[@]}" HOME="$home" "$program" demo >demo.log 2>&1 || fail "$program demo failed:"$'\n'"$(<demo.log)"
	[[ -s skyledger-demo/demo.png ]] || fail "$program demo left no picture"
	echo "${program#"$work"/} ran the demo as user $(stat -c %u skyledger-demo)"
done
