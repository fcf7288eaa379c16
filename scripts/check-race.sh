#!/usr/bin/env bash
# Usage: scripts/check-race.sh [FLAG OF GO TEST...]
# Tests the packages whose goroutines share state under the race detector, which needs a C compiler.
set -euo pipefail
cd "$(dirname "$0")/.."
CGO_ENABLED=1 go test -race "$@" ./flagging ./stages/... ./internal/{cluster,control,engine,monitor,nodes,steering,worker}
