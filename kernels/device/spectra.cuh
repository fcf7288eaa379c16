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
