// What a beam's sample is, and how it is summed and stored.
#pragma once

#include <stdint.h>

enum Stokes { STOKES_I, STOKES_IQUV, VOLTAGES };

__device__ __forceinline__ void detect_into(float4& sum, float2 x, float2 y, float factor, int stokes) {
    const float xx = x.x * x.x + x.y * x.y, yy = y.x * y.x + y.y * y.y;
    float4 v = make_float4(xx + yy, xx - yy, 2 * (x.x * y.x + x.y * y.y), 2 * (x.y * y.x - x.x * y.y));
    if (stokes == VOLTAGES) v = make_float4(x.x, x.y, y.x, y.y);
    sum = make_float4(fmaf(v.x, factor, sum.x), fmaf(v.y, factor, sum.y), fmaf(v.z, factor, sum.z),
                      fmaf(v.w, factor, sum.w));
}

__device__ __forceinline__ void store(float* out, size_t sample, float4 v, int components) {
    if (components == 1) out[sample] = v.x;
    if (components == 2) ((float2*)out)[sample] = make_float2(v.x, v.y);
    if (components == 4) ((float4*)out)[sample] = v;
}

__device__ __forceinline__ float4 plus(float4 a, float4 b) {
    return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

__device__ __forceinline__ float4 from_lane(float4 v, int mask) {
    return make_float4(__shfl_xor_sync(~0u, v.x, mask), __shfl_xor_sync(~0u, v.y, mask),
                       __shfl_xor_sync(~0u, v.z, mask), __shfl_xor_sync(~0u, v.w, mask));
}

// The phase, in radians, by which a beam sees a station early.
__device__ __forceinline__ float beam_phase(double frequency, double delay) {
    const double turns = frequency * delay;
    return 6.28318530718f * (float)(turns - rint(turns));
}
