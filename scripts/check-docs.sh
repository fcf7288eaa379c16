#!/usr/bin/env bash
# Usage: scripts/check-docs.sh
# Runs the sh blocks of the README with the guide to replaying, and then of the tutorial, as they are written, each in a
# fresh copy of the checkout. It leaves out only "go test ./...", which .ci/run runs itself. The tutorial needs
# WSClean, and $SKYLEDGER_PYTHON with pyuvdata and python-casacore.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
[[ -z ${SKYLEDGER_PYTHON:-} ]] || PATH=$(dirname "$SKYLEDGER_PYTHON"):$PATH

for page in "README.md docs/replay.md" docs/tutorial.md; do
	read -ra files <<<"$page"
	copy=$(mktemp -d -p "$work")
	git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$copy"
	awk '/^```/ { inside = $0 == "```sh"; next } inside && $0 != "go test ./..."' "${files[@]}" >"$work/commands"
	[[ -s $work/commands ]] || { echo "check-docs: $page has no commands" >&2; exit 1; }
	if ! env -C "$copy" PATH="$copy:$PATH" bash -euxo pipefail "$work/commands" >"$work/log" 2>&1 </dev/null; then
		tail -n 40 "$work/log" >&2
		echo "check-docs: a command in $page failed" >&2
		exit 1
	fi
	echo "$page: its commands ran"
done

# What the tutorial quotes in text blocks, its commands must have printed.
while IFS= read -r line; do
	grep -qF -- "$line" "$work/log" && continue
	cat "$work/log" >&2
	echo "check-docs: nothing printed this line of $page: $line" >&2
	exit 1
done < <(awk '/^```/ { inside = $0 == "```text"; next } inside' "$page")
