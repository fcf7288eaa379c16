// Flags are bytes, [subband][channel][window][station]. Windows are those of kernels.WindowSpectra.
#pragma once

#include <stdint.h>

__device__ __forceinline__ int window_start(int window, int windows, int spectra) {
    return (uint64_t)window * spectra / (uint32_t)windows;
}

__device__ __forceinline__ int window_of(int spectrum, int windows, int spectra) {
    return ((uint64_t)(spectrum + 1) * windows - 1) / (uint32_t)spectra;
}
