// Forward FFTs of any power-of-two length up to POINTS, in place in shared memory, POINTS points at a time.
// Decimation in frequency, four bits a pass; frequency k ends at the position that is k's bits reversed.
#pragma once

#include "station.cuh"

namespace fft {

constexpr int LOG_POINTS = 12, POINTS = 1 << LOG_POINTS, THREADS = 256;

// Padding that keeps the strides of all passes, and of reading one channel over time, in different banks.
__device__ __forceinline__ constexpr int padded(int point) { return point + (point >> 4) + (point >> 8) * 2; }
constexpr int PADDED_POINTS = POINTS + POINTS / 16 + POINTS / 128;

// z exp(-2 pi i k / 16), for a k below 8 that is known at compile time.
__device__ __forceinline__ float2 turn_sixteenths(float2 z, int k) {
    if (k >= 4) z = make_float2(z.y, -z.x);
    switch (k % 4) {
        case 1:
            return times(z, make_float2(0.92387953251f, -0.38268343237f));
        case 2:
            return make_float2((z.x + z.y) * 0.70710678119f, (z.y - z.x) * 0.70710678119f);
        case 3:
            return times(z, make_float2(0.38268343237f, -0.92387953251f));
        default:
            return z;
    }
}

template <int BITS>
__device__ __forceinline__ void butterflies(float2 (&v)[1 << BITS]) {
#pragma unroll
    for (int level = BITS - 1; level >= 0; level--) {
#pragma unroll
        for (int i = 0; i < 1 << BITS; i++) {
            const int half = 1 << level;
            if (i & half) continue;
            const float2 a = v[i], b = v[i + half];
            v[i] = make_float2(a.x + b.x, a.y + b.y);
            v[i + half] = turn_sixteenths(make_float2(a.x - b.x, a.y - b.y), i % half * 8 / half);
        }
    }
}

// Cuts transforms of 2^log_span points into 2^BITS shorter ones each. twiddles[k] is exp(-2 pi i k / POINTS).
template <int BITS>
__device__ __forceinline__ void pass(float2* points, int log_span, const float2* __restrict__ twiddles) {
    const int log_stride = log_span - BITS;
#pragma unroll 1
    for (int task = threadIdx.x; task < POINTS >> BITS; task += THREADS) {
        const int within = task & ((1 << log_stride) - 1), first = (task >> log_stride << log_span) + within;
        float2 v[1 << BITS];
#pragma unroll
        for (int i = 0; i < 1 << BITS; i++) v[i] = points[padded(first + (i << log_stride))];
        butterflies<BITS>(v);
        if (log_stride > 0) {
#pragma unroll
            for (int i = 1; i < 1 << BITS; i++) {
                v[i] = times(v[i], twiddles[(within << (LOG_POINTS - log_span)) * (__brev(i) >> (32 - BITS))]);
            }
        }
#pragma unroll
        for (int i = 0; i < 1 << BITS; i++) points[padded(first + (i << log_stride))] = v[i];
    }
    __syncthreads();
}

// All threads call this, after a barrier; it ends with one.
__device__ __forceinline__ void transform(float2* points, int log_length, const float2* __restrict__ twiddles) {
#pragma unroll 1
    for (; log_length >= 4; log_length -= 4) pass<4>(points, log_length, twiddles);
    if (log_length == 3) pass<3>(points, 3, twiddles);
    if (log_length == 2) pass<2>(points, 2, twiddles);
    if (log_length == 1) pass<1>(points, 1, twiddles);
}

}  // namespace fft
