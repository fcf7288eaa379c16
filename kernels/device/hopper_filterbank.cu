// Hopper's filter bank, for LOFAR's frames with two polarisations and 16 taps. It does what filterbank.cu does, and
// is bound by the number of its instructions, so its sizes are set at load and every address is an offset.
//
// A thread block makes tiles of one station and subband. A row of a tile is one spectrum of one polarisation:
//
//     frames --FIR--> shared [chunk][polarisation][spectrum][point] --FFT passes--> last pass, rotation --> spectra.cuh
//
// In the FIR, neighbouring threads have neighbouring phases. In the FFT they have neighbouring rows, so they share
// their twiddles, an odd pitch keeps them in different banks, and together they store whole chunks.
#include "hopper.cuh"
#include "spectra.cuh"
#include "station.cuh"

namespace filterbank {

LOAD_TIME_CONSTANT(LOG_N)
LOAD_TIME_CONSTANT(BITS)
LOAD_TIME_CONSTANT(THREADS)
LOAD_TIME_CONSTANT(LOG_SPECTRA)  // in a tile
LOAD_TIME_CONSTANT(POLS)         // in a tile
LOAD_TIME_CONSTANT(LOG_LAST)     // the radix of the last pass: 4 or 5

constexpr int TAPS = 16;

__device__ __forceinline__ uint32_t log_rows() { return LOG_SPECTRA() + POLS() - 1; }

// With fewer than 16 rows, the threads of one access differ in their points too, and padding keeps those apart.
__device__ __forceinline__ uint32_t padded(uint32_t point) { return log_rows() < 4 ? point + point / 16 : point; }
__device__ __forceinline__ uint32_t pitch() { return padded(1 << LOG_N()) + (log_rows() < 4 ? 16 >> log_rows() : 1); }

__device__ __forceinline__ constexpr int reversed(int i, int bits) {
    int r = 0;
    for (int bit = 0; bit < bits; bit++) r |= (i >> bit & 1) << (bits - 1 - bit);
    return r;
}

// Left to itself, the compiler multiplies out each address of a series, at half as many instructions again.
__device__ __forceinline__ void advance(const char*& at, size_t bytes) {
    asm volatile("add.u64 %0, %0, %1;" : "+l"(at) : "l"(bytes));
}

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

    __device__ __forceinline__ void prefetch(uint32_t first) const {
        const uint32_t step = min(1 << log_frame_samples, BITS() == 4 ? 32 : BITS() == 8 ? 16 : 8);  // 64 bytes
#pragma unroll 1
        for (uint32_t n = threadIdx.x * step; n < 1 << (LOG_SPECTRA() + LOG_N()); n += THREADS() * step) {
            if (first + n >= samples) continue;
            const char* at = slot + index((first + n) & ~(step - 1)) * word_bytes();
            asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
            asm volatile("prefetch.global.L2 [%0+32];" ::"l"(at));
        }
    }
};

// In this form a conversion picks its own field, where C's shifts would cost an instruction each.
__device__ __forceinline__ float field(uint32_t word, int first_bit, int bits) {
    int32_t value;
    asm("bfe.s32 %0, %1, %2, %3;" : "=r"(value) : "r"(word), "r"(first_bit), "r"(bits));
    return value;
}

__device__ __forceinline__ float2 unpack(uint32_t word, int pol) {
    const int bits = BITS() == 16 ? 16 : 8, first = BITS() == 16 ? 0 : 16 * pol;
    return make_float2(field(word, first, bits), field(word, first + bits, bits));
}

// A thread filters one phase of RUN successive spectra. coefficients: [tap / 4][phase][tap % 4].
template <int RUN>
__device__ __forceinline__ void filter(float2* points, const Frames& x, int window, int only_pol,
                                       const float4* __restrict__ coefficients) {
#pragma unroll 1
    for (uint32_t done = 0; done < (1 << (LOG_SPECTRA() + LOG_N())) / RUN; done += THREADS()) {
        const uint32_t task = done + threadIdx.x, phase = task & ((1 << LOG_N()) - 1), first = (task >> LOG_N()) * RUN;
        uint32_t words[RUN + TAPS - 1];
        float h[TAPS];
#pragma unroll
        for (int i = 0; i < TAPS / 4; i++) *(float4*)&h[4 * i] = __ldg(coefficients + phase + (i << LOG_N()));
#pragma unroll
        for (int pol = 0; pol < 2; pol++) {
            if (POLS() == 1 && pol != only_pol) continue;
            if (pol == 0 || POLS() == 1 || BITS() == 16) {
                x.read(words, window + (first << LOG_N()) + phase, BITS() == 16 ? pol : 0);
                if (done == 0 && (pol == 0 || POLS() == 1)) __syncthreads();  // the last tile has been stored
            }
            float2* out = points + first * POLS() * pitch() + padded(phase);
            float2 sum[RUN] = {};
#pragma unroll
            for (int i = 0; i < RUN + TAPS - 1; i++) {
                const float2 z = unpack(words[i], pol);
#pragma unroll
                for (int m = 0; m < RUN; m++) {
                    if (i == m) sum[m] = make_float2(h[0] * z.x, h[0] * z.y);
                    if (i <= m || i >= m + TAPS) continue;
                    sum[m] = make_float2(fmaf(h[i - m], z.x, sum[m].x), fmaf(h[i - m], z.y, sum[m].y));
                }
                const int m = i - (TAPS - 1);
                if (m >= 0) out[(m + (POLS() - 1) * (m / CHUNK_SPECTRA + pol) * CHUNK_SPECTRA) * pitch()] = sum[m];
            }
        }
    }
    __syncthreads();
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

// Where the spectra of one station and subband go, and what is done to them on the way.
struct Output {
    __half2* spectra;
    const Station& station;
    const uint32_t* valid;
    const float4* bandpass;  // [block of the last pass][its channels, rising]
    const Gain* gains;
    const float* extra_delays;
    double centre, rate;
    size_t channel_stride;
    int first_input, inputs, swizzle, from, to;
    float scale;

    // What a row is multiplied by: size exp(-2 pi i (turns + samples (channel - N / 2) / N)).
    struct Rotation {
        float size, turns, samples;
    };

    // The phase is millions of turns, so it is reduced in double precision.
    __device__ __forceinline__ Rotation rotation(int m, int pol) const {
        const Gain gain = gains ? gains[pol] : Gain{1, 0};
        const double tau = station.delay[0] + m * (station.delay[1] + m * station.delay[2]), turns = centre * tau;
        return {is_valid(valid, m) ? scale * gain.size : 0, (float)(turns - rint(turns)) - gain.turns,
                (float)(tau * rate - station.shift) + (gains ? extra_delays[pol] : 0)};
    }

    // Finishes the channels of one block of one row, which are N / 2^LOG apart. Their phases are evenly spaced, so
    // each factor follows from the two before it. Starting anew after 16 keeps the error of that under 2e-5.
    template <int LOG>
    __device__ __forceinline__ void finish(const float2* row, uint32_t block, const float2* __restrict__ twiddles,
                                           const Rotation& r, float2 step, const __half2* first_channel) const {
        float2 v[1 << LOG];
#pragma unroll
        for (int i = 0; i < 1 << LOG; i++) v[i] = row[padded(block << LOG) + padded(i)];
        butterflies<LOG, false>(v, twiddles, block);

        const uint32_t log_blocks = LOG_N() - LOG, channel = __brev(block) >> 1 >> (31 - log_blocks);
        const float from_centre = channel * __uint_as_float((127 - LOG_N()) << 23) - 0.5f;
        const char* out = (const char*)(first_channel + channel * channel_stride);
        float2 w, next;
        float4 levels;
#pragma unroll
        for (int k = 0; k < 1 << LOG; k++, advance(out, (channel_stride << log_blocks) * sizeof(__half2))) {
            if (k % 16 == 0) {
                const float turns = fmaf(r.samples, from_centre + k / 32.0f, r.turns);
                __sincosf(-6.28318530718f * (turns - rintf(turns)), &w.y, &w.x);
                w = make_float2(r.size * w.x, r.size * w.y), next = times(w, step);
            }
            if (k % 4 == 0) levels = __ldg(bandpass + (block << (LOG - 2)) + k / 4);
            const float level = k % 4 == 0 ? levels.x : k % 4 == 1 ? levels.y : k % 4 == 2 ? levels.z : levels.w;
            const float2 z = times(v[reversed(k, LOG)], w), last = w;
            const __half2 h = __floats2half2_rn(level * z.x, level * z.y);
            asm volatile("st.global.b32 [%0], %1;" ::"l"(out), "r"(*(const uint32_t*)&h));
            w = next, next = make_float2(fmaf(2 * step.x, w.x, -last.x), fmaf(2 * step.x, w.y, -last.y));
        }
    }

    template <int LOG>
    __device__ __forceinline__ void last_pass(const float2* points, const float2* __restrict__ twiddles,
                                              int first_spectrum, int only_pol) const {
#pragma unroll 1
        for (uint32_t first_row = 0; first_row < 1 << log_rows(); first_row += THREADS()) {
            const uint32_t row = (first_row + threadIdx.x) & ((1 << log_rows()) - 1);
            const int pol = POLS() == 2 ? row / CHUNK_SPECTRA % 2 : only_pol;
            const int m = first_spectrum + (POLS() == 2 ? row / 16 * CHUNK_SPECTRA + row % CHUNK_SPECTRA : row);
            if (m < from || m >= to) continue;
            const Rotation r = rotation(m, pol);
            float2 step;
            sincospif(-2 * r.samples / (1 << LOG), &step.y, &step.x);
            const __half2* out = spectra + place(m, first_input + pol, inputs, swizzle);
#pragma unroll 1
            for (uint32_t block = threadIdx.x >> log_rows(); block < 1 << (LOG_N() - LOG);
                 block += max(THREADS() >> log_rows(), 1)) {
                finish<LOG>(points + row * pitch(), block, twiddles, r, step, out);
            }
        }
    }
};

}  // namespace filterbank

// As in filterbank.cu, with its tables in the orders that are named above. A block makes `tiles` tiles in a row.
//
// Grid: (subbands of a group x stations x tiles of polarisations, runs of tiles, groups of subbands). Neighbours so
// write to the same lines of the cache, and read from the same pages.
extern "C" __global__ void __launch_bounds__(512, 1)
    filter_bank(__half2* __restrict__ spectra, const char* __restrict__ frames, const Station* __restrict__ table,
                const uint32_t* __restrict__ valid, const uint32_t* __restrict__ starts,
                const float4* __restrict__ coefficients, const float2* __restrict__ twiddles,
                const float4* __restrict__ bandpass, const double* __restrict__ centres, const Gain* __restrict__ gains,
                const float* __restrict__ extra_delays, double rate, int64_t station_bytes, int frame_bytes,
                int log_frame_samples, int plan_stations, int stations, int chunks, int mask_words, int swizzle,
                int from, int to, float scale, int subbands, int log_group, int tiles) {
    using namespace filterbank;
    extern __shared__ float2 points[];

    const int subband = (blockIdx.z << log_group) + (blockIdx.x & ((1 << log_group) - 1));
    if (subband >= subbands) return;
    const int input = (blockIdx.x >> log_group) * POLS(), only_pol = input % 2;
    const Station& entry = table[input / 2];
    const int station = entry.number, in_plan = (subband * plan_stations + station) * 2;
    const Frames x = {frames + station * station_bytes + starts[in_plan], frame_bytes / Frames::word_bytes(),
                      (uint32_t)log_frame_samples, (uint32_t)entry.samples};
    const size_t channel_stride = (size_t)chunks * (2 * stations * CHUNK_SPECTRA);
    const Output output = {spectra + ((size_t)subband << LOG_N()) * channel_stride,
                           entry,
                           valid + station * mask_words,
                           bandpass,
                           gains ? gains + in_plan : nullptr,
                           extra_delays + 2 * station,
                           centres ? centres[subband] : 0,
                           rate,
                           channel_stride,
                           input - only_pol,
                           2 * stations,
                           swizzle,
                           from,
                           to,
                           scale};

    int first = ((from >> LOG_SPECTRA()) + blockIdx.y * tiles) << LOG_SPECTRA();
    const int end = min(to, first + (tiles << LOG_SPECTRA()));
#pragma unroll 1
    for (; first < end; first += 1 << LOG_SPECTRA()) {
        const int window = entry.window + (first << LOG_N());
        if (first + (1 << LOG_SPECTRA()) < end) x.prefetch(window + (((1 << LOG_SPECTRA()) + TAPS - 1) << LOG_N()));
        if (LOG_SPECTRA() >= 4) filter<16>(points, x, window, only_pol, coefficients);
        if (LOG_SPECTRA() == 3) filter<8>(points, x, window, only_pol, coefficients);
        if (LOG_SPECTRA() == 2) filter<4>(points, x, window, only_pol, coefficients);

        const uint32_t before = LOG_N() - LOG_LAST(), log_first = before > 5 ? before - 4 : before;
        if (log_first == 2) pass<2, true>(points, 0, twiddles);
        if (log_first == 3) pass<3, true>(points, 0, twiddles);
        if (log_first == 4) pass<4, true>(points, 0, twiddles);
        if (log_first == 5) pass<5, true>(points, 0, twiddles);
        if (before > 5) pass<4, false>(points, log_first, twiddles);
        if (LOG_LAST() == 4) output.last_pass<4>(points, twiddles, first, only_pol);
        if (LOG_LAST() == 5) output.last_pass<5>(points, twiddles, first, only_pol);
    }
}
