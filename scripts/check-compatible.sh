#!/usr/bin/env bash
# Usage: scripts/check-compatible.sh [COMMIT]
# Fails if the checkout has lost or changed any exported Go API, command, flag or config key of a released commit.
# What releases stored is tested by cmd/pipeline/stored_test.go.
set -euo pipefail
released=${1:-5e732ba}
apidiff=golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f

cd "$(dirname "$0")/.."
module=$(go list -m) work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/released"
git archive "$released" | tar -x -C "$work/released"
GOBIN=$work go install "$apidiff"

# commands PROGRAM [COMMAND...] lists a command and those below it, and each flag with its short form and type.
commands() {
	local help sub
	help=$("$@" --help)
	help=${help//Slice  /  } # a list takes a single value too
	echo "command ${*:2}"
	sed -nE "s/^ +(-[a-zA-Z], )?(--[a-z0-9-]+)( [^ ]+)?  .*/flag ${*:2} \2\3\nflag ${*:2} \2\nflag ${*:2} \1\2/p" <<<"$help"
	for sub in $(sed -n '/^Available Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p' <<<"$help"); do
		commands "$@" "$sub"
	done
}

# describe FOLDER NAME. A test holds docs/config.md to the code, so its table has every key, default and choice.
describe() {
	go -C "$1" build -o "$work/pipeline" ./cmd/pipeline
	env -C "$1" "$work/apidiff" -m -w "$work/$2.api" "$module" 2>"$work/log" || { cat "$work/log" >&2; exit 1; }
	{
		commands "$work/pipeline"
		awk -F ' *[|] *' '$2 ~ /^`[][a-z0-9_.]+`$/ {
			print "key", $2, "with the default", $3
			if ($4 ~ /^[a-zA-Z0-9_]+(, [a-zA-Z0-9_]+)+$/) for (n = split($4, choice, ", "); n > 0; n--) print "key", $2, "as", choice[n]
		}' "$1/docs/config.md"
	} | sort -u >"$work/$2.names"
}
describe "$work/released" old
describe . new

"$work/apidiff" -m -incompatible "$work/old.api" "$work/new.api" >"$work/broken" 2>"$work/log" || { cat "$work/log" >&2; exit 1; }
comm -23 "$work/old.names" "$work/new.names" | sed 's/^/- gone: /' >>"$work/broken"
if [[ -s $work/broken ]]; then
	echo "check-compatible: these break programs written against $released:" >&2
	cat "$work/broken" >&2
	exit 1
fi
echo "The Go API of $released is intact, and so are its $(grep -c '^command .' "$work/old.names") commands," \
	"their flags and its $(grep -c 'with the default' "$work/old.names") config keys."
