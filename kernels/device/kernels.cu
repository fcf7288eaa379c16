// The module that the CUDA backend loads on every card. scripts/build-ptx.sh compiles it into ptx/.
// Device code never asserts, allocates or recurses: each of those fails in some later, innocent call.
#include "beamform.cu"
#include "correlate.cu"
#include "detect.cu"
#include "drill.cu"
#include "filterbank.cu"
#include "flags.cu"
