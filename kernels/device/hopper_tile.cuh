// The sizes of the tile that hopper_filterbank.cu works on, and how it lies in shared memory.
#pragma once

#include "hopper.cuh"
#include "spectra.cuh"

namespace filterbank {

LOAD_TIME_CONSTANT(LOG_N)
LOAD_TIME_CONSTANT(BITS)
LOAD_TIME_CONSTANT(THREADS)
LOAD_TIME_CONSTANT(LOG_SPECTRA)  // in a tile
LOAD_TIME_CONSTANT(POLS)         // in a tile
LOAD_TIME_CONSTANT(LOG_LAST)     // the radix of the last pass: 4 or 5
LOAD_TIME_CONSTANT(STAGED)       // whether samples come through a ring in shared memory
LOAD_TIME_CONSTANT(BANDPASS)     // whether there is one

constexpr int TAPS = 16;

__device__ __forceinline__ uint32_t log_rows() { return LOG_SPECTRA() + POLS() - 1; }

// With fewer than 16 rows, the threads of one access differ in their points too, and padding keeps those apart.
__device__ __forceinline__ uint32_t padded(uint32_t point) { return log_rows() < 4 ? point + point / 16 : point; }
__device__ __forceinline__ uint32_t pitch() { return padded(1 << LOG_N()) + (log_rows() < 4 ? 16 >> log_rows() : 1); }

// Left to itself, the compiler multiplies out each address of a series, at half as many instructions again.
__device__ __forceinline__ void advance(const char*& at, size_t bytes) {
    asm volatile("add.u64 %0, %0, %1;" : "+l"(at) : "l"(bytes));
}

}  // namespace filterbank
