// The layout of spectra between the filter bank and the kernels that read them:
//
//     [subband][channel][chunk][input][spectrum in the chunk]      one fp16 (re, im) pair each
//
// An input is one polarisation of one station. A chunk of one input is 32 bytes: one memory sector for the
// filter bank to write, and one row of a tensor-core operand for the correlator to read.
#pragma once

#include <cuda_fp16.h>
#include <stdint.h>

constexpr int CHUNK_SPECTRA = 8;
constexpr int CHUNK_BYTES = CHUNK_SPECTRA * sizeof(__half2);

// Hopper's products read shared memory with some 16-byte pieces exchanged. Spectra for them are stored so already,
// and a plain bulk copy brings them in. The portable products take them unswizzled.
enum Swizzle { UNSWIZZLED = 0, SWIZZLE_32 = 4, SWIZZLE_64 = 12 };

// Where a spectrum of an input lies in its channel.
__device__ __forceinline__ size_t place(uint32_t spectrum, uint32_t input, uint32_t inputs, int swizzle) {
    return (size_t)(spectrum / CHUNK_SPECTRA) * (inputs * CHUNK_SPECTRA) +
           ((input * CHUNK_SPECTRA + spectrum % CHUNK_SPECTRA) ^ (input & swizzle));
}

__device__ __forceinline__ uint32_t is_valid(const uint32_t* mask, uint32_t spectrum) {
    return mask[spectrum / 32] >> spectrum % 32 & 1;
}
