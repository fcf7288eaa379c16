// The filter bank: unpack, filter, transform, rotate, mask and store as fp16, with one trip through device memory.
//
// A thread block makes a tile of 4096 points of one input and subband: 4096 / N spectra of N channels.
//
//     frames --FIR--> shared [spectrum][phase] --FFT--> shared [spectrum][reversed channel] --> spectra.cuh
#include "fft.cuh"
#include "spectra.cuh"

namespace filterbank {

constexpr int FAST_TAPS = 16;  // the default, for which a thread keeps its coefficients in registers

// What the host says of each station, for one cell of delays in one block.
struct Station {
    double delay[3];  // in seconds, in rising powers of a spectrum's position in the block
    int32_t shift;    // the whole samples of it that `window` removes
    int32_t window;   // where in its frames the window of the block's first spectrum starts; may be negative
    int32_t samples;  // in its frames
    int32_t number;   // in the plan: the beamformer may take only some
};

// One input of one subband, still packed as [frame][slot][time][polarisation][re, im].
struct Samples {
    const char* frames;
    uint32_t offset, frame_bytes, time_bytes, log_frame_samples, bits, last;

    // A sample outside the frames belongs to an invalid spectrum, so any other may stand in for it.
    __device__ __forceinline__ float2 operator[](uint32_t n) const {
        n = min(n, last);
        const uint32_t frame = n >> log_frame_samples;
        const uint32_t at = offset + frame * frame_bytes + (n - (frame << log_frame_samples)) * time_bytes;
        const int32_t top = __ldg((const uint32_t*)(frames + (at & ~3u))) << (32 - 2 * bits - at % 4 * 8);
        return make_float2((int32_t)((uint32_t)top << bits) >> (32 - bits), top >> (32 - bits));
    }
};

// A thread filters one phase of RUN successive spectra, which share all but a few of their samples.
template <int RUN>
__device__ __forceinline__ void filter_runs(float2* points, const Samples& x, uint32_t window, int log_n,
                                            const float* __restrict__ coefficients) {
#pragma unroll 1
    for (int task = threadIdx.x; task < fft::POINTS / RUN; task += fft::THREADS) {
        const int phase = task & ((1 << log_n) - 1), first = (task - phase) * RUN + phase;
        float h[FAST_TAPS];
        float2 sum[RUN] = {};
#pragma unroll
        for (int tap = 0; tap < FAST_TAPS; tap++) h[tap] = coefficients[(tap << log_n) + phase];
#pragma unroll
        for (int i = 0; i < RUN + FAST_TAPS - 1; i++) {
            const float2 z = x[window + first + (i << log_n)];
#pragma unroll
            for (int m = 0; m < RUN; m++) {
                if (i < m || i >= m + FAST_TAPS) continue;
                sum[m] = make_float2(fmaf(h[i - m], z.x, sum[m].x), fmaf(h[i - m], z.y, sum[m].y));
            }
        }
#pragma unroll
        for (int m = 0; m < RUN; m++) points[fft::padded(first + (m << log_n))] = sum[m];
    }
}

__device__ __forceinline__ void filter(float2* points, const Samples& x, uint32_t window, int log_n, int taps,
                                       const float* __restrict__ coefficients) {
    const int spectra = fft::POINTS >> log_n;
    if (taps == FAST_TAPS && spectra >= 16) return filter_runs<16>(points, x, window, log_n, coefficients);
    if (taps == FAST_TAPS && spectra >= 4) return filter_runs<4>(points, x, window, log_n, coefficients);
    if (taps == FAST_TAPS) return filter_runs<1>(points, x, window, log_n, coefficients);
#pragma unroll 1
    for (int point = threadIdx.x; point < fft::POINTS; point += fft::THREADS) {
        float2 sum = {};
        for (int tap = 0; tap < taps; tap++) {
            const float h = coefficients[(tap << log_n) + (point & ((1 << log_n) - 1))];
            const float2 z = x[window + point + (tap << log_n)];
            sum = make_float2(fmaf(h, z.x, sum.x), fmaf(h, z.y, sum.y));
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
                                        int log_n) {
        const double tau = s.delay[0] + m * (s.delay[1] + m * s.delay[2]), change = s.delay[1] + 2 * m * s.delay[2];
        const float per_channel = 1.0f / (1 << log_n);
        start = fraction(centre * tau), step = fraction(centre * change);
        curve = centre * s.delay[2] - rint(centre * s.delay[2]);
        slope[0] = ((float)(tau * rate - s.shift) + extra) * per_channel;
        slope[1] = (float)(change * rate) * per_channel, slope[2] = (float)(s.delay[2] * rate) * per_channel;
    }

    __device__ __forceinline__ float2 at(int spectrum, int channel_from_centre) const {
        const float i = spectrum;
        float turns = (int32_t)(start + step * spectrum) / 4294967296.0f + curve * i * i +
                      channel_from_centre * (slope[0] + i * (slope[1] + i * slope[2]));
        turns -= rintf(turns);
        float2 z;
        __sincosf(-6.28318530718f * turns, &z.y, &z.x);
        return z;
    }
};

}  // namespace filterbank

// Makes the spectra [from, to) of a block, for subbands that share a pointing.
//
// Grid: (tiles x inputs, subbands). Tiles that share a chunk are neighbours in it, and then come the inputs, so
// that the cache can join their stores. These are indexed by a station's number in the plan: frames, valid
// [station][mask_words] (at least as long as `chunks`), slots [subband][station], gains [subband][station][pol]
// and extra_delays [station][pol], in samples. The last two may be null, and so may centres if nothing is rotated.
extern "C" __global__ void __launch_bounds__(fft::THREADS, 3)
    filter_bank(__half2* __restrict__ spectra, const char* __restrict__ frames,
                const filterbank::Station* __restrict__ table, const uint32_t* __restrict__ valid,
                const int32_t* __restrict__ slots, const float* __restrict__ coefficients,
                const float2* __restrict__ twiddles, const float* __restrict__ bandpass,
                const double* __restrict__ centres, const float2* __restrict__ gains,
                const float* __restrict__ extra_delays, double rate, int64_t station_bytes, int frame_bytes,
                int log_frame_samples, int bits, int plan_stations, int stations, int pols, int log_n, int taps,
                int chunks, int mask_words, int from, int to, float scale) {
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
    const int station = entry.number;
    if (entry.samples > 0) {
        const uint32_t time_bytes = pols * bits / 4;
        const uint32_t slot_offset = slots[subband * plan_stations + station] * (time_bytes << log_frame_samples);
        const Samples x = {frames + station * station_bytes,
                           slot_offset + pol * bits / 4,
                           (uint32_t)frame_bytes,
                           time_bytes,
                           (uint32_t)log_frame_samples,
                           (uint32_t)bits,
                           (uint32_t)entry.samples - 1};
        filter(points, x, (uint32_t)entry.window + tile * fft::POINTS, log_n, taps, coefficients);
        __syncthreads();
        fft::transform(points, log_n, twiddles);
    }

    const Rotation rotation(entry, first, centres ? centres[subband] : 0, rate,
                            gains ? extra_delays[station * pols + pol] : 0, log_n);
    const float2 gain = gains ? gains[(subband * plan_stations + station) * pols + pol] : make_float2(1, 0);
    valid += station * mask_words;
    const size_t channel_stride = (size_t)chunks * inputs * CHUNK_SPECTRA;
    spectra += ((size_t)subband << log_n) * channel_stride + input * CHUNK_SPECTRA;
#pragma unroll 4
    for (int i = threadIdx.x; i < fft::POINTS; i += fft::THREADS) {
        const int position = i >> log_piece & ((1 << log_n) - 1);
        const int in_tile = (i >> (log_piece + log_n) << log_piece) + (i & ((1 << log_piece) - 1));
        const uint32_t m = first + in_tile, channel = __brev(position) >> 1 >> (31 - log_n);
        if (m < from || m >= to) continue;
        float2 z = {};
        if (valid[m / 32] >> m % 32 & 1) z = points[fft::padded((in_tile << log_n) + position)];
        if (centres) z = fft::times(z, fft::times(gain, rotation.at(in_tile, (int)channel - (1 << log_n >> 1))));
        const float factor = scale * bandpass[channel];
        spectra[channel * channel_stride + (size_t)(m / CHUNK_SPECTRA) * (inputs * CHUNK_SPECTRA) + m % CHUNK_SPECTRA] =
            __floats2half2_rn(z.x * factor, z.y * factor);
    }
}
