#!/usr/bin/env bash
# Runs every check that needs a GPU, on a machine that needs no Go.
#
#   scripts/gpu-check.sh pack FILE                 where Go is: builds the command and the tests, with their data
#   scripts/gpu-check.sh run FILE LOGS [PART...]   where the card is; all parts unless some are named
#
# The parts, in order: conformance commands qualify sky speed outages sanitizer drills soak. The card must be otherwise
# idle. speed needs PyTorch and CuPy, and sanitizer needs compute-sanitizer. sky leaves sky.tgz in LOGS, a run for
# an outside judge to read. speed and soak take five minutes each.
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
	cp -r --no-preserve=mode "$shared"/data/{lofar,recordings,sky} "$work/shared/data/"
	tar -C "$work" -c . | xz --lzma2=preset=1,dict=96MiB >"$archive" # the programs share most of their bytes
}

# suite VARIANT [WRAPPER...] runs the conformance suite in pieces, side by side: most of its time is the reference's.
suite() {
	local group pids=() pid failed=0
	for group in A 'B.[^a]' Bea '[C-J]' '[K-O]' PackedI 'Packed[^I]' '[Q-S]' TilesOfS TilesOfC TilesOfB 'T[^i]'; do
		timeout 150 "${@:2}" ./device.test -test.run "Conforms/portable=$1/^$group" &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait "$pid" || failed=1; done
	return $failed
}

conformance() { ./pipeline doctor && env -C "$root/cuda" "$work/cuda.test" -test.run GPU &&
	./device.test -test.skip Conforms && suite false && suite true; }
commands() { ./pipeline.test -test.v -test.run CUDA -test.timeout 90s; }
qualify() { ./pipeline qualify --backend cuda --out "$logs/qualification"; }
speed() { TMPDIR=/dev/shm timeout 500 python3 "$root/scripts/benchmark.py" ./pipeline; }
outages() {
	timeout 100 ./drilltest.test -test.run '^$' -test.bench Outage -test.benchtime 5x &&
		timeout 100 ./drilltest.test -test.run '^$' -test.bench Outage -test.benchtime 5x -outage.ring 24 \
			-outage.kinds trap,crash
}
drills() { ./drilltest.test -test.v -test.timeout 200s -test.run '/(cuda|adapts|refuses)'; }
soak() { python3 "$root/scripts/soak.py" ./pipeline --backend cuda --fail-fast; }

sky() {
	./pipeline replay shared/data/sky/observation.yaml --backend cuda --out sky &&
		./pipeline report sky --json >sky/report.json && tar -czf "$logs/sky.tgz" sky
}

# The tools besides memcheck are slow, so they get a case or two for each kernel.
sanitizer() {
	local tool cases pids=() pid
	suite false compute-sanitizer --error-exitcode 1 --tool memcheck || return
	for tool in racecheck initcheck synccheck; do
		for cases in 'Tiles/^(17|65|97)$' 'Tiles/^((64|1024),8bit|4096,16bit)$' 'Tiles/^(I,15x33|IQUV,50x70)$' \
			'(EveryKindOfBeam|FlaggedData)' KurtosisAndBlanking; do
			timeout 120 compute-sanitizer --error-exitcode 1 --tool $tool ./device.test \
				-test.run "Conforms/portable=false/$cases" &
			pids+=($!)
		done
	done
	for pid in "${pids[@]}"; do wait "$pid" || return; done
}

run() {
	local part parts=("${@:3}") failed=0
	((${#parts[@]})) || parts=(conformance commands qualify sky speed outages sanitizer drills soak)
	logs=$(realpath -m "$2")
	mkdir -p "$logs"
	python3 -c 'import sys, tarfile; tarfile.open(sys.argv[1]).extractall(sys.argv[2], filter="data")' "$1" "$work"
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
run:[3-9] | run:1[0-2]) run "${@:2}" ;;
*) sed -n '2,9s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
