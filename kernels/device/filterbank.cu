// The portable filter bank: unpack, filter, transform, rotate, mask and store as fp16, with one trip through device
// memory.
//
// A thread block makes a tile of 4096 points of one input and subband: 4096 / N spectra of N channels.
//
//     frames --FIR--> shared [spectrum][phase] --FFT--> shared [spectrum][reversed channel] --> spectra.cuh
#include "fft.cuh"
#include "samples.cuh"
#include "spectra.cuh"
#include "station.cuh"

namespace filterbank {

constexpr int FAST_TAPS = 16;  // the default, for which a thread keeps its coefficients in registers

// A thread filters one phase of RUN successive spectra, which share all but a few of their samples.
template <int RUN, typename Samples>
__device__ __forceinline__ void filter_runs(float2* points, const Samples& x, int log_n,
                                            const float* __restrict__ coefficients) {
#pragma unroll 1
    for (int task = threadIdx.x; task < fft::POINTS / RUN; task += fft::THREADS) {
        const int phase = task & ((1 << log_n) - 1), first = (task - phase) * RUN + phase;
        float2 h[FAST_TAPS], sum[RUN] = {};
#pragma unroll
        for (int tap = 0; tap < FAST_TAPS; tap++) h[tap] = x.coefficient(coefficients, (tap << log_n) + phase);
#pragma unroll
        for (int i = 0; i < RUN + FAST_TAPS - 1; i++) {
            const float2 z = x[first + (i << log_n)];
#pragma unroll
            for (int m = 0; m < RUN; m++) {
                if (i < m || i >= m + FAST_TAPS) continue;
                sum[m] = make_float2(fmaf(h[i - m].x, z.x, sum[m].x), fmaf(h[i - m].y, z.y, sum[m].y));
            }
        }
#pragma unroll
        for (int m = 0; m < RUN; m++) points[fft::padded(first + (m << log_n))] = sum[m];
    }
}

template <int LONGEST_RUN, typename Samples>
__device__ __forceinline__ void filter(float2* points, const Samples& x, int log_n, int taps,
                                       const float* __restrict__ coefficients) {
    const int spectra = fft::POINTS >> log_n;
    if (taps == FAST_TAPS && spectra >= LONGEST_RUN) return filter_runs<LONGEST_RUN>(points, x, log_n, coefficients);
    if (taps == FAST_TAPS && spectra >= 2) return filter_runs<2>(points, x, log_n, coefficients);
#pragma unroll 1
    for (int point = threadIdx.x; point < fft::POINTS; point += fft::THREADS) {
        float2 sum = {};
#pragma unroll 2
        for (int tap = 0; tap < taps; tap++) {
            const float2 h = x.coefficient(coefficients, (tap << log_n) + (point & ((1 << log_n) - 1)));
            const float2 z = x[point + (tap << log_n)];
            sum = make_float2(fmaf(h.x, z.x, sum.x), fmaf(h.y, z.y, sum.y));
        }
        points[fft::padded(point)] = sum;
    }
}

// The phase that removes a delay, over one tile. It is millions of turns, so it is reduced once, in double
// precision, to fractions of a turn in 32 bits, whose sums and products wrap just as phases do.
struct Rotation {
    uint32_t start, step;
    float curve;     // turns at the subband's centre, times the square of the spectrum's position
    float slope[3];  // turns a channel, in rising powers of that position

    static __device__ __forceinline__ uint32_t fraction(double turns) {
        return (uint32_t)__double2ll_rn((turns - rint(turns)) * 4294967296.0);
    }

    __device__ __forceinline__ Rotation(const Station& s, double m, double centre, double rate, float extra,
                                        double offset, int log_stride) {
        const double tau = s.delay[0] + m * (s.delay[1] + m * s.delay[2]), change = s.delay[1] + 2 * m * s.delay[2];
        const float per_channel = 1.0f / (1 << log_stride);
        start = fraction(centre * tau + offset), step = fraction(centre * change);
        curve = centre * s.delay[2] - rint(centre * s.delay[2]);
        slope[0] = ((float)(tau * rate - s.shift) + extra) * per_channel;
        slope[1] = (float)(change * rate) * per_channel, slope[2] = (float)(s.delay[2] * rate) * per_channel;
    }

    __device__ __forceinline__ float2 at(int spectrum, float channel_from_centre) const {
        const float i = spectrum;
        float turns = (int32_t)(start + step * spectrum) / 4294967296.0f + curve * i * i +
                      channel_from_centre * (slope[0] + i * (slope[1] + i * slope[2]));
        turns -= rintf(turns);
        float2 z;
        __sincosf(-6.28318530718f * turns, &z.y, &z.x);
        return z;
    }
};

__device__ __forceinline__ uint32_t reversed(uint32_t i, int bits) { return __brev(i) >> 1 >> (31 - bits); }

// A channel of 2N real samples, from z, the transform of their N pairs, at that channel and at its mirror image.
__device__ __forceinline__ float2 untangle(float2 z, float2 mirror, int channel, int log_n) {
    float2 w;
    __sincosf(-3.14159265359f * channel / (1 << log_n), &w.y, &w.x);
    const float2 odd = times(w, make_float2(z.y + mirror.y, mirror.x - z.x));
    return make_float2((z.x + mirror.x + odd.x) / 2, (z.y - mirror.y + odd.y) / 2);
}

}  // namespace filterbank

// Makes the spectra [from, to) of a block, for subbands that share a pointing.
//
// Grid: (tiles x inputs, subbands). Tiles that share a chunk are neighbours in it, and then come the inputs, so
// that the cache can join their stores. These are indexed by a station's number in the plan: frames, valid
// [station][mask_words] (at least as long as `chunks`), gains [subband][station][pol], extra_delays [station][pol],
// in samples, and starts [subband][station][pol]: an input's first bit in a frame, plus 2^31 if it is inverted.
// gains and extra_delays may be null, and so may centres if nothing is rotated. For LOFAR's frames packing is null,
// and starts count bytes.
extern "C" __global__ void __launch_bounds__(fft::THREADS, 2)
    filter_bank(__half2* __restrict__ spectra, const char* __restrict__ frames, const Station* __restrict__ table,
                const uint32_t* __restrict__ valid, const uint32_t* __restrict__ starts,
                const float* __restrict__ coefficients, const float2* __restrict__ twiddles,
                const float* __restrict__ bandpass, const double* __restrict__ centres, const Gain* __restrict__ gains,
                const float* __restrict__ extra_delays, double rate, int64_t station_bytes, int frame_bytes,
                int log_frame_samples, int plan_stations, int stations, int chunks, int mask_words, int swizzle,
                int from, int to, float scale, int bits, int pols, int log_n, int taps,
                const Packing* __restrict__ packing, const float* __restrict__ levels, float peak) {
    using namespace filterbank;
    __shared__ float2 points[fft::PADDED_POINTS];

    const int inputs = stations * pols, subband = blockIdx.y;
    const int log_tile = fft::LOG_POINTS - log_n;  // spectra in a tile
    const int log_piece = min(log_tile, 3);        // of those, in one chunk
    const int log_sharing = 3 - log_piece;         // tiles in a chunk
    const int input = (blockIdx.x >> log_sharing) % inputs, pol = input % pols;
    const int group = (blockIdx.x >> log_sharing) / inputs + (from >> (log_tile + log_sharing));
    const int tile = (group << log_sharing) + (blockIdx.x & ((1 << log_sharing) - 1)), first = tile << log_tile;
    if (first >= to || first + (1 << log_tile) <= from) return;

    const Station& entry = table[input / pols];
    const int station = entry.number, real = packing ? packing->real : 0;
    const int in_plan = (subband * plan_stations + station) * pols + pol;
    if (entry.samples > 0) {
        frames += station * station_bytes;
        const uint32_t window = (uint32_t)entry.window + ((uint32_t)tile * fft::POINTS << real);
        const uint32_t start = starts[in_plan], last = entry.samples - 1;
        if (packing) {
            const float sign = start >> 31 ? -1 : 1;
            const float2 signs = real && entry.odd ? make_float2(sign, 1) : make_float2(1, sign);
            const PackedSamples x = {
                frames,         levels, *packing, window, start & ~(1u << 31), (uint32_t)frame_bytes,
                (uint32_t)bits, last,   peak,     signs};
            filter<8>(points, x, log_n, taps, coefficients);
        } else {
            const SlotSamples x = {frames,
                                   window,
                                   start,
                                   (uint32_t)frame_bytes,
                                   (uint32_t)(pols * bits / 4),
                                   (uint32_t)log_frame_samples,
                                   (uint32_t)bits,
                                   last};
            filter<16>(points, x, log_n, taps, coefficients);
        }
        __syncthreads();
        fft::transform(points, log_n, twiddles);
    }

    // The middle of a real band is at a quarter of its sample rate, which the shift turns too.
    const Gain gain = gains ? gains[in_plan] : Gain{1, 0};
    const Rotation rotation(entry, first, centres ? centres[subband] : 0, rate,
                            gains ? extra_delays[station * pols + pol] : 0, -0.25 * real * entry.shift - gain.turns,
                            log_n + real);
    const float middle = real ? (1 << log_n) / 2.0f : 1 << log_n >> 1;
    valid += station * mask_words;
    const size_t channel_stride = (size_t)chunks * inputs * CHUNK_SPECTRA;
    spectra += ((size_t)subband << log_n) * channel_stride;
#pragma unroll 4
    for (int i = threadIdx.x; i < fft::POINTS; i += fft::THREADS) {
        const int mask = (1 << log_n) - 1, position = i >> log_piece & mask;
        const int in_tile = (i >> (log_piece + log_n) << log_piece) + (i & ((1 << log_piece) - 1));
        const uint32_t m = first + in_tile, channel = reversed(position, log_n);
        if (m < from || m >= to) continue;
        float2 z = {};
        if (is_valid(valid, m)) {
            auto at = [&](int position) { return points[fft::padded((in_tile << log_n) + position)]; };
            z = real ? untangle(at(position), at(reversed(-channel & mask, log_n)), channel, log_n) : at(position);
        }
        if (centres) z = times(z, rotation.at(in_tile, channel - middle));
        const float factor = scale * gain.size * bandpass[channel];
        spectra[channel * channel_stride + place(m, input, inputs, swizzle)] =
            __floats2half2_rn(z.x * factor, z.y * factor);
    }
}
