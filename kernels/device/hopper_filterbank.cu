// Hopper's filter bank, for LOFAR's frames with two polarisations and 16 taps. It does what filterbank.cu does, and
// is bound by the number of its instructions, so its sizes are set at load and every address is an offset.
//
// A thread block makes tiles of one station and subband. A row of a tile is one spectrum of one polarisation:
//
//     frames --FIR--> shared [chunk][polarisation][spectrum][point] --FFT passes--> last pass, rotation --> spectra.cuh
//
// In the FIR, neighbouring threads have neighbouring phases. In the FFT they have neighbouring rows, so they share
// their twiddles, an odd pitch keeps them in different banks, and together they store whole chunks.
#include "hopper_fft.cuh"
#include "hopper_fir.cuh"
#include "station.cuh"

namespace filterbank {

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

    template <int LOG>
    static __device__ __forceinline__ uint32_t first_channel(uint32_t block) {
        return __brev(block) >> 1 >> (31 - LOG_N() + LOG);
    }

    // Stores one spectrum of one input in the channels of a block, in turn.
    struct Column {
        const char* at;
        size_t step;

        __device__ __forceinline__ void put(uint32_t value, bool wanted = true) {
            if (wanted) asm volatile("st.global.L1::no_allocate.b32 [%0], %1;" ::"l"(at), "r"(value));
            advance(at, step);
        }
    };

    template <int LOG>
    __device__ __forceinline__ Column column(size_t within_channel, uint32_t block) const {
        return {(const char*)(spectra + within_channel + first_channel<LOG>(block) * channel_stride),
                (channel_stride << (LOG_N() - LOG)) * sizeof(__half2)};
    }

    // Finishes the channels of one block of one row, which are N / 2^LOG apart. Their phases are evenly spaced, so
    // each factor follows from the two before it. Starting anew after 16 keeps the error of that under 2e-5.
    template <int LOG, typename Store>
    __device__ __forceinline__ void finish(const float2* row, uint32_t block, const float2* __restrict__ twiddles,
                                           const Rotation& r, float2 step, Store store) const {
        float2 v[1 << LOG];
#pragma unroll
        for (int i = 0; i < 1 << LOG; i++) v[i] = row[padded(block << LOG) + padded(i)];
        butterflies<LOG, false>(v, twiddles, block);

        const float from_centre = first_channel<LOG>(block) * __uint_as_float((127 - LOG_N()) << 23) - 0.5f;
        float2 w, next;
        float4 levels = {};
#pragma unroll
        for (int k = 0; k < 1 << LOG; k++) {
            if (k % 16 == 0) {
                const float turns = fmaf(r.samples, from_centre + k / 32.0f, r.turns);
                __sincosf(-6.28318530718f * (turns - rintf(turns)), &w.y, &w.x);
                w = make_float2(r.size * w.x, r.size * w.y), next = times(w, step);
            }
            if (k % 4 == 0 && BANDPASS()) levels = __ldg(bandpass + (block << (LOG - 2)) + k / 4);
            const float level = k % 4 == 0 ? levels.x : k % 4 == 1 ? levels.y : k % 4 == 2 ? levels.z : levels.w;
            const float2 z = times(v[reversed(k, LOG)], w), last = w;
            const __half2 h = __float22half2_rn(BANDPASS() ? make_float2(level * z.x, level * z.y) : z);
            store(k, *(const uint32_t*)&h);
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
            const size_t within = place(m, first_input + pol, inputs, swizzle);
#pragma unroll 1
            for (uint32_t block = threadIdx.x >> log_rows(); block < 1 << (LOG_N() - LOG);
                 block += max(THREADS() >> log_rows(), 1)) {
                Column out = column<LOG>(within, block);
                finish<LOG>(points + row * pitch(), block, twiddles, r, step, [&](int, uint32_t z) { out.put(z); });
            }
        }
    }

    // A tile of four spectra is half a chunk, and memory takes half sectors slowly. So the first half waits in `kept`
    // for the second. Then the threads of neighbouring blocks store each other's first half beside their own second.
    __device__ __forceinline__ void last_pass_of_half(const float2* points, uint32_t* kept,
                                                      const float2* __restrict__ twiddles, int first_spectrum,
                                                      int pol) const {
        constexpr int LOG = 4, ROWS = 4;
        const int row = threadIdx.x % ROWS, m = first_spectrum + row, earlier = m - ROWS;
        const Rotation r = rotation(m, pol);
        float2 step;
        sincospif(-2 * r.samples / (1 << LOG), &step.y, &step.x);
#pragma unroll 1
        for (uint32_t block = threadIdx.x / ROWS; block < 1 << (LOG_N() - LOG); block += THREADS() / ROWS) {
            const bool odd = block & 1, second = first_spectrum & ROWS;
            const int of_even = odd ? earlier : m, of_odd = odd ? m : earlier;
            Column even_block = column<LOG>(place(of_even, first_input + pol, inputs, swizzle), block & ~1);
            Column odd_block = column<LOG>(place(of_odd, first_input + pol, inputs, swizzle), block | 1);
            finish<LOG>(points + row * pitch(), block, twiddles, r, step, [&](int k, uint32_t z) {
                uint32_t& slot = kept[(k * ROWS << (LOG_N() - LOG)) + (block ^ second) * ROWS + row];
                if (!second) slot = z;
                even_block.put(odd ? slot : z, second && of_even >= from && of_even < to);
                odd_block.put(odd ? z : slot, second && of_odd >= from && of_odd < to);
            });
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
    extern __shared__ __align__(16) float2 points[];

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

    const uint32_t whole = max(1 << LOG_SPECTRA(), CHUNK_SPECTRA);  // a block starts and ends with a tile and a chunk
    const int start = (from & -whole) + (blockIdx.y * tiles << LOG_SPECTRA());
    const int end = min((to + whole - 1) & -whole, start + (tiles << LOG_SPECTRA()));
    uint32_t* spare = (uint32_t*)(points + (pitch() << log_rows()));
    float h[TAPS];
    if (STAGED()) load_taps(h, coefficients, threadIdx.x);
#pragma unroll 1
    for (int first = start; first < end; first += 1 << LOG_SPECTRA()) {
        if (STAGED()) {
            const int window = entry.window + (start << LOG_N()), tile = (first - start) >> LOG_SPECTRA();
            const bool more = first + (1 << LOG_SPECTRA()) < end;
            if (LOG_LAST() == 5) {  // which leaves too few registers to keep every tap
#pragma unroll
                for (int i = 2; i < 4; i++) {
                    asm volatile("ld.global.v4.f32 {%0, %1, %2, %3}, [%4];"
                                 : "=f"(h[4 * i]), "=f"(h[4 * i + 1]), "=f"(h[4 * i + 2]), "=f"(h[4 * i + 3])
                                 : "l"(coefficients + (i << LOG_N()) + threadIdx.x)
                                 : "memory");
                }
            }
            if (LOG_SPECTRA() == 4) Staged<16>{spare, x, window}.filter(points, tile, more, h);
            if (LOG_SPECTRA() == 3) Staged<8>{spare, x, window}.filter(points, tile, more, h);
        } else {
            const int window = entry.window + (first << LOG_N());
            if (LOG_SPECTRA() >= 4) filter<16>(points, x, window, coefficients);
            if (LOG_SPECTRA() == 3 && POLS() == 2) filter<8>(points, x, window, coefficients);
            if (LOG_SPECTRA() == 3 && POLS() == 1) filter_one<8>(points, x, window, only_pol, coefficients);
            if (LOG_SPECTRA() == 2) filter_one<4>(points, x, window, only_pol, coefficients);
        }

        const uint32_t before = LOG_N() - LOG_LAST(), log_first = before > 5 ? before - 4 : before;
        if (log_first == 2) pass<2, true>(points, 0, twiddles);
        if (log_first == 3) pass<3, true>(points, 0, twiddles);
        if (log_first == 4) pass<4, true>(points, 0, twiddles);
        if (log_first == 5) pass<5, true>(points, 0, twiddles);
        if (before > 5) pass<4, false>(points, log_first, twiddles);
        if (LOG_SPECTRA() == 2) output.last_pass_of_half(points, spare, twiddles, first, only_pol);
        if (LOG_SPECTRA() > 2 && LOG_LAST() == 4) output.last_pass<4>(points, twiddles, first, only_pol);
        if (LOG_LAST() == 5) output.last_pass<5>(points, twiddles, first, only_pol);
    }
}
