#!/usr/bin/env bash
# Runs every check that needs a GPU, on a machine that needs no Go.
#
#   scripts/gpu-check.sh pack FILE.tgz          where Go is: builds the command and the tests, with their data
#   scripts/gpu-check.sh run FILE.tgz LOGS [PART...]   where the card is; all parts unless some are named
#
# The parts, in order: conformance commands sky speed outages sanitizer drills soak. The card must be otherwise
# idle. speed needs PyTorch and CuPy, and sanitizer needs compute-sanitizer. sky leaves sky.tgz in LOGS, a run for
# an outside judge to read. soak takes five minutes.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

pack() {
	local archive shared=${SKYLEDGER_SHARED:-$root/../shared}
	archive=$(realpath -m "$1")
	cd "$root"
	export CGO_ENABLED=0 GOARCH=amd64
	go build -ldflags='-s -w' -o "$work/pipeline" ./cmd/pipeline
	go test -c -ldflags='-s -w' -o "$work/" ./cuda ./kernels/device ./internal/drilltest ./cmd/pipeline
	mkdir -p "$work/shared/data"
	cp -r --no-preserve=mode "$shared"/data/{lofar,sky} "$work/shared/data/"
	tar -C "$work" -czf "$archive" .
}

conformance() { ./pipeline doctor && env -C "$root/cuda" "$work/cuda.test" -test.run GPU &&
	./device.test -test.v -test.timeout 120s; }
commands() { ./pipeline.test -test.v -test.run CUDA -test.timeout 90s; }
speed() { TMPDIR=/dev/shm timeout 300 python3 "$root/scripts/benchmark.py" ./pipeline; }
outages() { timeout 100 ./drilltest.test -test.run '^$' -test.bench Outage -test.benchtime 5x; }
drills() { ./drilltest.test -test.v -test.timeout 200s -test.run '/(cuda|adapts|refuses)'; }
soak() { python3 "$root/scripts/soak.py" ./pipeline --backend cuda --fail-fast; }

sky() {
	./pipeline replay shared/data/sky/observation.yaml --backend cuda --out sky &&
		./pipeline report sky --json >sky/report.json && tar -czf "$logs/sky.tgz" sky
}

sanitizer() {
	local tool cases=Conforms/portable=false
	for tool in memcheck racecheck initcheck synccheck; do
		timeout 120 compute-sanitizer --error-exitcode 1 --tool $tool ./device.test -test.run "$cases" || return
		cases='Conforms/portable=false/(FlaggedData|EveryKindOfBeam|SeveralPointings)' # the other tools are slow
	done
}

run() {
	local part parts=("${@:3}") failed=0
	((${#parts[@]})) || parts=(conformance commands sky speed outages sanitizer drills soak)
	logs=$(realpath -m "$2")
	mkdir -p "$logs"
	tar -xzf "$1" -C "$work"
	cd "$work"
	export SKYLEDGER_REQUIRE=gpu,data SKYLEDGER_SHARED=$work/shared
	nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
	for part in "${parts[@]}"; do
		local began=$SECONDS verdict=passed
		"$part" >"$work/$part.log" 2>&1 || verdict=FAILED failed=1
		echo "== $part $verdict in $((SECONDS - began)) s" | tee -a "$logs/all.log"
		tee -a "$logs/all.log" <"$work/$part.log" |
			{ grep -vE '^ *(=== |--- PASS|$)|worst relative' || true; } | cut -c1-200 | tail -n 24
	done
	return $failed
}

case ${1:-}:$# in
pack:2) pack "$2" ;;
run:[3-9] | run:1[01]) run "${@:2}" ;;
*) sed -n '2,9s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
