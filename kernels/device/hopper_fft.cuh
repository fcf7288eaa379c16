// The passes of the FFT in hopper_filterbank.cu.
#pragma once

#include "hopper_tile.cuh"

namespace filterbank {

__device__ __forceinline__ constexpr int reversed(int i, int bits) {
    int r = 0;
    for (int bit = 0; bit < bits; bit++) r |= (i >> bit & 1) << (bits - 1 - bit);
    return r;
}

// The FFT splits a polynomial's remainder modulo z^L - w^2 into those modulo z^(L/2) - w and z^(L/2) + w. The w of
// block b is the same at every level, exp(-i pi (b's bits mirrored about the point)), and channel k ends at the
// position that is k's bits reversed.
__device__ __forceinline__ void butterfly(float2& a, float2& b, float2 w) {
    const float2 sum = make_float2(fmaf(-w.y, b.y, fmaf(w.x, b.x, a.x)), fmaf(w.y, b.x, fmaf(w.x, b.y, a.y)));
    b = make_float2(fmaf(2, a.x, -sum.x), fmaf(2, a.y, -sum.y)), a = sum;
}

// cos(2 pi k / 32), for a k from -8 to 16 that is known at compile time.
__device__ __forceinline__ float cos_32nds(int k) {
    constexpr float TABLE[] = {1,
                               0.98078528040f,
                               0.92387953251f,
                               0.83146961230f,
                               0.70710678119f,
                               0.55557023302f,
                               0.38268343237f,
                               0.19509032202f,
                               0};
    return k > 8 ? -TABLE[16 - k] : TABLE[abs(k)];
}

// LOG levels of one block. twiddles: [block], and unused for block 0 of a first pass, whose own are constants.
template <int LOG, bool FIRST>
__device__ __forceinline__ void butterflies(float2 (&v)[1 << LOG], const float2* __restrict__ twiddles,
                                            uint32_t block) {
#pragma unroll
    for (int level = 0; level < LOG; level++) {
        float2 w = {};
#pragma unroll
        for (int i = 0; i < 1 << (LOG - 1); i++) {
            const int half = 1 << (LOG - 1 - level), part = i / half;
            float2 &a = v[part * half + i], &b = v[part * half + i + half];
            if (FIRST && part < 2) {
                const float2 turned = part ? make_float2(b.y, -b.x) : b;
                b = make_float2(a.x - turned.x, a.y - turned.y), a = make_float2(a.x + turned.x, a.y + turned.y);
                continue;
            }
            if (FIRST) {
                const int k = reversed(part, 4);
                w = make_float2(cos_32nds(k), -cos_32nds(k - 8));
            } else if (i % half == 0) {
                w = part % 2 ? make_float2(w.y, -w.x) : __ldg(twiddles + (block << level) + part);
            }
            butterfly(a, b, w);
        }
    }
}

// Takes rows from `done` levels to LOG more.
template <int LOG, bool FIRST>
__device__ __forceinline__ void pass(float2* points, uint32_t done, const float2* __restrict__ twiddles) {
    const uint32_t log_stride = LOG_N() - done - LOG;
#pragma unroll(LOG < 4 ? 16 >> LOG : 1)
    for (uint32_t first = 0; first < 1 << (log_rows() + LOG_N() - LOG); first += THREADS()) {
        const uint32_t task = first + threadIdx.x, row = task & ((1 << log_rows()) - 1), rest = task >> log_rows();
        const uint32_t block = rest >> log_stride, within = rest & ((1 << log_stride) - 1);
        float2* at = points + row * pitch() + padded((block << (log_stride + LOG)) + within);
        float2 v[1 << LOG];
#pragma unroll
        for (int i = 0; i < 1 << LOG; i++) v[i] = at[i * padded(1 << log_stride)];
        butterflies<LOG, FIRST>(v, twiddles, block);
#pragma unroll
        for (int i = 0; i < 1 << LOG; i++) at[i * padded(1 << log_stride)] = v[i];
    }
    __syncthreads();
}

}  // namespace filterbank
