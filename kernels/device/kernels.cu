// The one module that the CUDA backend loads. scripts/build-ptx.sh compiles it into ptx/.
// Device code never asserts, allocates or recurses: each of those fails in some later, innocent call.
#include "beamform.cu"
#include "correlate.cu"
#include "drill.cu"
#include "filterbank.cu"
