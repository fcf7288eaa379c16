#!/usr/bin/env bash
# Compiles kernels/device/kernels.cu into ptx/. With --check it writes nothing, and verifies the committed PTX.
# It needs CUDA 12.4's nvcc, on PATH or in $NVCC, and for --check its ptxas, cuobjdump and nvdisasm. No GPU.
set -euo pipefail

fail() { echo "build-ptx: $*" >&2; exit 1; }

case "$*" in
"" | --check) ;;
*) echo "usage: $0 [--check]" >&2; exit 2 ;;
esac

nvcc=$(command -v "${NVCC:-nvcc}") || fail "no ${NVCC:-nvcc}: put CUDA 12.4's nvcc on PATH or name it in NVCC"
nvcc=$(realpath -s "$nvcc")
version=$("$nvcc" --version | sed -n 's/.*, V\([0-9.]*\).*/\1/p')
[[ $version == 12.4.* ]] || fail "$nvcc is version ${version:-unknown}: only 12.4 gives the committed PTX"
PATH=$(dirname "$nvcc"):$PATH

# conda-forge's nvcc comes with a host compiler that it supports; the system's may be too new.
flags=(-std=c++17 -O3)
host=$(dirname "$nvcc")/$(uname -m)-conda-linux-gnu-g++
[[ ! -x $host ]] || flags+=(-ccbin "$host")
unset NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS

cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# compile CAPABILITY. nvcc names anonymous namespaces and static symbols after a hash of the source's full path,
# so those hashes are blanked: the PTX must not depend on where the checkout lies.
compile() {
	"$nvcc" "${flags[@]}" -ptx -arch="compute_$1" -o "$work/raw.ptx" kernels/device/kernels.cu
	sed -E 's/(_GLOBAL__N__|_INTERNAL_)[0-9a-f]{8}(_[0-9]+_kernels_cu_)[0-9a-f]{8}/\100000000\200000000/g' \
		"$work/raw.ptx" >"$work/sm$1.ptx"
}

# check CAPABILITY CARD...
check() {
	local file=ptx/sm$1.ptx card
	cmp -s "$work/sm$1.ptx" "$file" || fail "$file does not match its sources: run scripts/build-ptx.sh (nvcc $version)"
	! grep -wE '__assertfail|malloc|free' "$file" || fail "$file calls assert, malloc or free"
	for card in "${@:2}"; do
		ptxas -v -arch="sm_$card" -o "$work/cubin" "$file" 2>"$work/log" ||
			fail "$file does not assemble for sm_$card: $(cat "$work/log")"
		! grep -B1 -E '\b[1-9][0-9]* bytes (stack frame|spill)' "$work/log" ||
			fail "$file has a stack frame or spills on sm_$card"
		cuobjdump -sass -fun correlate "$work/cubin" >"$work/sass"
		grep -q HMMA "$work/sass" || fail "correlate in $file uses no tensor cores on sm_$card"
		echo "$file on sm_$card: no stack, no spills, $(grep -c HMMA "$work/sass") HMMA in correlate"
	done
}

compile 75
compile 80
if [[ $# == 0 ]]; then
	cp "$work/sm75.ptx" "$work/sm80.ptx" ptx/
else
	check 75 75 80 86 89 90
	check 80 80 86 89 90
fi
