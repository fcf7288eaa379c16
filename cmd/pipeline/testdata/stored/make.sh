#!/usr/bin/env bash
# Usage: make.sh PIPELINE
# Keeps what a release writes, as COMMIT.tar.gz beside this script, for stored_test.go. Add one for each release, and
# never write one again. That of 5e732ba has no folder "flagged", since it flagged no interference.
set -euo pipefail
pipeline=$(realpath "$1") here=$(dirname "$(realpath "$0")")
commit=$(go version -m "$pipeline" | sed -n 's/.*vcs.revision=\(.......\).*/\1/p')
: "${commit:?the program does not know its commit: build it in a clone, with -buildvcs=true}"

work=/tmp/skyledger-stored # a run stores its paths
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"
cp "$here/observation.yaml" .
"$pipeline" simulate observation.yaml
"$pipeline" replay observation.yaml --out powers --retries 1 --inject trap@5 --inject trap@5 --set queue_depth=1
"$pipeline" report powers --json >report.json
"$pipeline" replay observation.yaml --out voltages --duration 2.62144ms --set correlator.enabled=false \
	--set 'beamformer={stokes: XY, bits: 32, time_integration: 1}' --set 'output.beams=[dada, arrow]'
"$pipeline" replay observation.yaml --out flagged --set output.visibilities=arrow \
	--set 'rfi={spectral_kurtosis: true, false_alarm_rate: 1e-7, ranges: [{low_hz: 150.194e6, high_hz: 150.196e6}]}'
tar --sort=name --owner=0 --group=0 --numeric-owner -czf "$here/$commit.tar.gz" powers voltages flagged report.json
