// The first step of hopper_filterbank.cu: from frames to a filtered tile.
#pragma once

#include "hopper_tile.cuh"

namespace filterbank {

// One station's frames from the slot of one subband on. A word is a time step, or with 16 bits one polarisation of it.
struct Frames {
    const char* slot;
    uint32_t frame_words, log_frame_samples, samples;

    static __device__ __forceinline__ uint32_t word_bytes() { return BITS() == 4 ? 2 : 4; }

    __device__ __forceinline__ int index(int n) const {
        return (n >> log_frame_samples) * frame_words + ((n & ((1 << log_frame_samples) - 1)) << (BITS() / 16));
    }

    // Nibbles become the upper halves of bytes, which the host's scale allows for.
    __device__ __forceinline__ uint32_t read(const char* at) const {
        if (BITS() != 4) return __ldg((const uint32_t*)at);
        const uint32_t nibbles = __ldg((const uint16_t*)at);
        return __byte_perm(nibbles << 4, nibbles, 0x5140) & 0xf0f0f0f0;
    }

    // Reads samples N apart. Those outside the frames belong to invalid spectra.
    template <int COUNT>
    __device__ __forceinline__ void read(uint32_t (&words)[COUNT], int first, int pol) const {
        const char* at = slot + (int64_t)(index(first) + pol) * word_bytes();
        const uint32_t stride = (frame_words << (LOG_N() - log_frame_samples)) * word_bytes();
        if (first >= 0 && (uint32_t)first + ((COUNT - 1) << LOG_N()) < samples) {
#pragma unroll
            for (int i = 0; i < COUNT; i++, advance(at, stride)) words[i] = read(at);
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; i++, advance(at, stride)) {
                words[i] = (uint32_t)first + (i << LOG_N()) < samples ? read(at) : 0;
            }
        }
    }
};

// In this form a conversion picks its own field, where C's shifts would cost an instruction each.
__device__ __forceinline__ float field(uint32_t word, int first_bit, int bits) {
    int32_t value;
    asm("bfe.s32 %0, %1, %2, %3;" : "=r"(value) : "r"(word), "r"(first_bit), "r"(bits));
    return value;
}

// The same for a byte, in two instructions that do not need the slow conversion unit.
__device__ __forceinline__ float widened(uint32_t word, int byte) {
    int32_t value;
    asm("prmt.b32 %0, %1, 0, %2;" : "=r"(value) : "r"(word), "r"(0x8880 + 0x1111 * byte));
    return value;
}

// That unit can keep up with one byte in four. BOTH says that the tile has both polarisations.
template <bool BOTH>
__device__ __forceinline__ float2 unpack(uint32_t word, int pol) {
    if (BITS() == 16) return make_float2(field(word, 0, 16), field(word, 16, 16));
    return make_float2(widened(word, 2 * pol), BOTH && pol ? field(word, 24, 8) : widened(word, 2 * pol + 1));
}

// coefficients: [tap / 4][phase][tap % 4].
__device__ __forceinline__ void load_taps(float (&h)[TAPS], const float4* __restrict__ coefficients, uint32_t phase) {
#pragma unroll
    for (int i = 0; i < TAPS / 4; i++) *(float4*)&h[4 * i] = __ldg(coefficients + phase + (i << LOG_N()));
}

// Filters one phase and polarisation of RUN successive spectra, into the rows from `out` on.
template <int RUN, bool BOTH = true>
__device__ __forceinline__ void convolve(float2* out, const uint32_t (&words)[RUN + TAPS - 1], const float (&h)[TAPS],
                                         int pol) {
    float2 sum[RUN] = {};
#pragma unroll
    for (int i = 0; i < RUN + TAPS - 1; i++) {
        const float2 z = unpack<BOTH>(words[i], pol);
#pragma unroll
        for (int m = 0; m < RUN; m++) {
            if (i == m) sum[m] = make_float2(h[0] * z.x, h[0] * z.y);
            if (i <= m || i >= m + TAPS) continue;
            sum[m] = make_float2(fmaf(h[i - m], z.x, sum[m].x), fmaf(h[i - m], z.y, sum[m].y));
        }
        const int m = i - (TAPS - 1);
        if (m >= 0) out[(m + BOTH * (m / CHUNK_SPECTRA + pol) * CHUNK_SPECTRA) * pitch()] = sum[m];
    }
}

// Filters a tile of both polarisations straight from the frames.
template <int RUN>
__device__ __forceinline__ void filter(float2* points, const Frames& x, int window,
                                       const float4* __restrict__ coefficients) {
#pragma unroll 1
    for (uint32_t done = 0; done < (1 << (LOG_SPECTRA() + LOG_N())) / RUN; done += THREADS()) {
        const uint32_t task = done + threadIdx.x, phase = task & ((1 << LOG_N()) - 1), first = (task >> LOG_N()) * RUN;
        uint32_t words[RUN + TAPS - 1];
        float h[TAPS];
        load_taps(h, coefficients, phase);
#pragma unroll
        for (int pol = 0; pol < 2; pol++) {
            if (pol == 0 || BITS() == 16) {
                x.read(words, window + (first << LOG_N()) + phase, BITS() == 16 ? pol : 0);
                if (done == 0 && pol == 0) __syncthreads();  // the last tile has been stored
            }
            convolve<RUN>(points + 2 * first * pitch() + phase, words, h, pol);
        }
    }
    __syncthreads();
}

// Filters a tile of one polarisation. A thread has many phases, and reads the next while it works on one.
template <int RUN>
__device__ __forceinline__ void filter_one(float2* points, const Frames& x, int window, int pol,
                                           const float4* __restrict__ coefficients) {
    uint32_t words[2][RUN + TAPS - 1];
    float h[2][TAPS];
    auto read = [&](int turn, uint32_t phase) {
        load_taps(h[turn], coefficients, phase);
        x.read(words[turn], window + phase, BITS() == 16 ? pol : 0);
    };
    read(0, threadIdx.x);
    __syncthreads();  // the last tile has been stored
#pragma unroll 1
    for (uint32_t phase = threadIdx.x; phase < 1 << LOG_N(); phase += 2 * THREADS()) {
        read(1, phase + THREADS());
        convolve<RUN, false>(points + padded(phase), words[0], h[0], pol);
        if (phase + 2 * THREADS() < 1 << LOG_N()) read(0, phase + 2 * THREADS());
        convolve<RUN, false>(points + padded(phase + THREADS()), words[1], h[1], pol);
    }
    __syncthreads();
}

// Filters tiles of 8-bit samples from a ring in shared memory, so that each sample is fetched once, and a tile ahead.
// With a run of 8 a thread has two phases, which mirror each other and so have the same taps.
template <int RUN>
struct Staged {
    static constexpr int PARTS = (RUN + TAPS) / RUN;    // of the ring, each a tile long
    static constexpr int PHASES = 16 / RUN, PIECE = 4;  // samples in a copy

    uint32_t* ring;
    const Frames& x;
    int window;  // of the first tile

    __device__ __forceinline__ void fetch(uint32_t part) const {
        uint32_t* to = ring + (part % PARTS * RUN << LOG_N()) + PIECE * threadIdx.x;
        const int first = (window & -PIECE) + (part * RUN << LOG_N()) + PIECE * threadIdx.x;
        const char* from = x.slot + 4 * (int64_t)x.index(first);
#pragma unroll
        for (int i = 0; i < 16 / PIECE; i++, advance(from, 4 * (uint32_t)x.index(PIECE * THREADS()))) {
            const uint32_t step = i * PIECE * THREADS();
            if (first + step < x.samples) start_copy(to + step, from);
        }
        commit_copies();
    }

    __device__ __forceinline__ void filter(float2* points, uint32_t tile, bool more, const float (&h)[TAPS]) const {
#pragma unroll 1
        for (int part = 0; tile == 0 && part < PARTS; part++) fetch(part);
        await_copies<0>();
        __syncthreads();  // and the last tile has been stored
#pragma unroll
        for (int i = 0; i < PHASES; i++) {
            const uint32_t phase = i ? (1 << LOG_N()) - 1 - threadIdx.x : threadIdx.x;
            const uint32_t first = (tile % PARTS * RUN << LOG_N()) + (window & (PIECE - 1)) + phase;
            auto at = [&](int k) { return ring + min(first + (k << LOG_N()), first + ((k - PARTS * RUN) << LOG_N())); };
            uint32_t words[RUN + TAPS - 1];
#pragma unroll
            for (int k = 0; k < RUN + TAPS - 1; k++) {  // only the last of a part can lie in the next
                words[k] = k % RUN == RUN - 1 ? *at(k) : at(k / RUN * RUN)[k % RUN << LOG_N()];
            }
            float taps[TAPS];
#pragma unroll
            for (int tap = 0; tap < TAPS; tap++) taps[tap] = i ? -h[TAPS - 1 - tap] : h[tap];
            convolve<RUN>(points + phase, words, taps, 0);
            convolve<RUN>(points + phase, words, taps, 1);
        }
        __syncthreads();
        if (more) fetch(tile + PARTS);
    }
};

}  // namespace filterbank
