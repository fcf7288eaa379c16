#!/usr/bin/env bash
# Compiles the kernels in kernels/device into ptx/. With --check it writes nothing, and verifies the committed PTX.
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

# compile NAME CAPABILITY SOURCE. nvcc names anonymous namespaces and static symbols after a hash of the source's
# full path, so those hashes are blanked: the PTX must not depend on where the checkout lies.
# Lines that say nothing are dropped.
compile() {
	"$nvcc" "${flags[@]}" -ptx -arch="compute_$2" -o "$work/raw" "kernels/device/$3.cu"
	sed -E -e '/^\s*(\/\/ (begin|end) inline asm)?$/d' -e 's/(_GLOBAL__N__|_INTERNAL_)[0-9a-f]{8}(_[0-9]+_[a-z_]+_cu_)[0-9a-f]{8}/\100000000\200000000/g' \
		"$work/raw" >"$work/$1.ptx"
	if [[ $mode != --check ]]; then
		cp "$work/$1.ptx" ptx/
	elif ! cmp -s "$work/$1.ptx" "ptx/$1.ptx"; then
		fail "ptx/$1.ptx does not match its sources: run scripts/build-ptx.sh (nvcc $version)"
	fi
}

# check NAME CARD INSTRUCTION [CONSTANT=VALUE...]
check() {
	local file=ptx/$1.ptx constant script=
	for constant in "${@:4}"; do script+="s/SKYLEDGER_${constant%=*};/${constant#*=};/;"; done
	! grep -wE '__assertfail|malloc|free' "$file" || fail "$file calls assert, malloc or free"
	sed "$script" "$file" >"$work/set"
	ptxas -v -arch="sm_$2" -o "$work/cubin" "$work/set" 2>"$work/log" ||
		fail "$file does not assemble for sm_$2: $(cat "$work/log")"
	! grep -B1 -E '\b[1-9][0-9]* bytes (stack frame|spill)|serialized' "$work/log" ||
		fail "$file has a stack frame, spills or stalled products on sm_$2 ${*:4}"
	cuobjdump -sass "$work/cubin" >"$work/sass"
	grep -q "$3" "$work/sass" || fail "$file has no $3 on sm_$2"
	echo "$file on sm_$2${4:+ with ${*:4}}: no stack, no spills, $(grep -c "$3" "$work/sass") $3"
}

mode=${1:-}
compile sm75 75 kernels
compile sm80 80 kernels
compile sm90a_correlate 90a hopper_correlate
compile sm90a_beamform 90a hopper_beamform
compile sm90a_filter_bank 90a hopper_filterbank
[[ $mode == --check ]] || exit 0
for card in 75 80 86 89 90; do
	check sm75 $card HMMA
	((card < 80)) || check sm80 $card HMMA
done
check sm90a_correlate 90a HGMMA
check sm90a_beamform 90a HGMMA STEPS=3 STAGE_UNITS=4 COMPONENTS=1
check sm90a_beamform 90a HGMMA STEPS=16 STAGE_UNITS=1 COMPONENTS=4
check sm90a_filter_bank 90a FFMA LOG_N=6 BITS=8 THREADS=64 LOG_SPECTRA=4 POLS=2 LOG_LAST=4 STAGED=1 BANDPASS=1
check sm90a_filter_bank 90a FFMA LOG_N=10 BITS=8 THREADS=512 LOG_SPECTRA=3 POLS=2 LOG_LAST=5 STAGED=1 BANDPASS=1
check sm90a_filter_bank 90a FFMA LOG_N=12 BITS=16 THREADS=512 LOG_SPECTRA=2 POLS=1 LOG_LAST=4 STAGED=0 BANDPASS=0
