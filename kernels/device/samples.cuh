// How the portable filter bank reads one input of one subband from its frames. A point is what the FFT takes: a
// complex sample, or two real ones in a row. A sample outside the frames belongs to an invalid spectrum, so any
// other may stand in for it.
#pragma once

#include <stdint.h>

// LOFAR's frames: [slot][time][polarisation][re, im].
struct SlotSamples {
    const char* frames;
    uint32_t window, offset, frame_bytes, time_bytes, log_frame_samples, bits, last;

    __device__ __forceinline__ float2 operator[](uint32_t point) const {
        const uint32_t n = min(window + point, last), frame = n >> log_frame_samples;
        const uint32_t at = offset + frame * frame_bytes + (n - (frame << log_frame_samples)) * time_bytes;
        const int32_t top = __ldg((const uint32_t*)(frames + (at & ~3u))) << (32 - 2 * bits - at % 4 * 8);
        return make_float2((int32_t)((uint32_t)top << bits) >> (32 - bits), top >> (32 - bits));
    }

    static __device__ __forceinline__ float2 coefficient(const float* table, int i) {
        return make_float2(table[i], table[i]);
    }
};

// Divides numbers below 2^31 by multiplying.
struct Divisor {
    uint32_t value, factor, shift;

    __device__ __forceinline__ uint32_t into(uint32_t n) const { return (uint64_t)n * factor >> shift; }
};

// kernels.Packing.
struct Packing {
    Divisor frame_samples, run;
    int32_t step, run_step, imag, real;
};

struct PackedSamples {
    const char* frames;
    const float* levels;  // null for float32
    Packing k;
    uint32_t window, start, frame_bytes, bits, last;
    float peak;
    float2 signs;  // which undo an inverted band

    __device__ __forceinline__ float field(uint32_t n, int offset) const {
        n = min(n, last);
        const uint32_t frame = k.frame_samples.into(n), t = n - frame * k.frame_samples.value, run = k.run.into(t);
        const uint32_t bit = start + run * k.run_step + (t - run * k.run.value) * k.step + offset;
        const uint32_t word = __ldg((const uint32_t*)frames + (frame * (frame_bytes / 4) + bit / 32));
        if (levels) return __ldg(levels + (word >> bit % 32 & ((1u << bits) - 1)));
        return fabsf(__uint_as_float(word)) <= peak ? __uint_as_float(word) : 0;
    }

    __device__ __forceinline__ float2 operator[](uint32_t point) const {
        const uint32_t n = window + (point << k.real);
        return make_float2(field(n, 0), field(n + k.real, k.imag));
    }

    __device__ __forceinline__ float2 coefficient(const float* table, int i) const {
        return make_float2(signs.x * table[i << k.real], signs.y * table[(i << k.real) + k.real]);
    }
};
