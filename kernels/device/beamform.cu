// The portable beamformer. It detects and averages in registers, so only finished samples reach memory.
//
// Coherent beams are a product over stations on tensor cores. With u the conjugate of a weight, and (re, im)
// interleaved along the summed axis, Re = u . x and Im = u . (-i x), as in the correlator:
//
//                     8 columns                 A thread block owns one channel of up to 32 beams over a run of
//       8 stations  [ spectra ]                 samples. It computes their weights once, into shared memory;
//     [ weights ]   [  sums   ] 16 beams        its warps then take turns at the samples.
//
// The columns are 8 / G samples of G spectra each, G being the largest power of two up to 8 and the average. A
// longer average takes several rounds, in which each thread keeps adding to its own sample.
#include "spectra.cuh"
#include "stokes.cuh"
#include "tensor.cuh"

namespace beams {

constexpr int THREADS = 256, TILE_BEAMS = 16, MAX_TILES = 2, STEP_STATIONS = 8;

// Fills [tile][step][lane][register] with conjugate weights, as multiply_add takes its first operand.
__device__ __forceinline__ void make_weights(__half2* weights, const double* __restrict__ delays, double frequency,
                                             int beams, int stations, int tiles, int steps) {
    for (int i = threadIdx.x; i < tiles * steps * 128; i += THREADS) {
        const int reg = i % 4, lane = i / 4 % 32, step = i / 128 % steps, tile = i / 128 / steps;
        const int beam = tile * TILE_BEAMS + reg % 2 * 8 + lane / 4,
                  station = step * STEP_STATIONS + reg / 2 * 4 + lane % 4;
        float2 u = {};
        if (beam < beams && station < stations) {
            __sincosf(beam_phase(frequency, delays[beam * stations + station]), &u.y, &u.x);
        }
        weights[i] = __float22half2_rn(u);
    }
}

struct Voltages {
    float re[MAX_TILES][2][4] = {}, im[MAX_TILES][2][4] = {};  // [tile][polarisation][as multiply_add has them]

    // `column` is this lane's spectrum of input 0, or null for zeros.
    __device__ __forceinline__ Voltages(const uint4* weights, const uint32_t* __restrict__ column, int stations,
                                        int pols, int tiles, int steps) {
        const int lane = threadIdx.x % 32;
#pragma unroll 2
        for (int step = 0; step < steps; step++) {
            uint32_t x[2][2];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int pol = i / 2, station = step * STEP_STATIONS + i % 2 * 4 + lane % 4;
                x[pol][i % 2] =
                    column && station < stations && pol < pols ? column[(station * pols + pol) * CHUNK_SPECTRA] : 0;
            }
#pragma unroll
            for (int tile = 0; tile < MAX_TILES; tile++) {
                if (tile >= tiles) break;
                const uint4 w = weights[(tile * steps + step) * 32 + lane];
                const uint32_t u[4] = {w.x, w.y, w.z, w.w};
#pragma unroll
                for (int pol = 0; pol < 2; pol++) {
                    multiply_add(re[tile][pol], u, x[pol][0], x[pol][1]);
                    multiply_add(im[tile][pol], u, times_minus_i(x[pol][0]), times_minus_i(x[pol][1]));
                }
            }
        }
    }

    __device__ __forceinline__ float2 at(int tile, int pol, int i) const {
        return make_float2(re[tile][pol][i], im[tile][pol][i]);
    }
};

}  // namespace beams

// Makes the samples [from, to) of the coherent beams, for subbands that share a pointing.
//
// Grid: (groups of beams x runs of samples, channels, subbands). out: [subband][all_beams][channel][samples]
// [component]. delays: [beam][station]. factors: [subband][channel][spectrum], what it counts for in its sample,
// in rows of factor_stride, which is 0 if all channels share one.
extern "C" __global__ void __launch_bounds__(beams::THREADS, 2)
    beamform(float* __restrict__ out, const uint32_t* __restrict__ spectra, const double* __restrict__ delays,
             const double* __restrict__ centres, const float* __restrict__ factors, double channel_width,
             double first_offset, int stations, int chunks, int coherent, int all_beams, int average, int samples,
             int factor_stride, int from, int to, int run, int pols, int tiles, int stokes, int components) {
    using namespace beams;
    extern __shared__ uint4 weights[];

    const int channels = gridDim.y, channel = blockIdx.y, lane = threadIdx.x % 32, inputs = stations * pols;
    const int groups = (coherent + tiles * TILE_BEAMS - 1) / (tiles * TILE_BEAMS);
    const int first_beam = blockIdx.x % groups * tiles * TILE_BEAMS,
              steps = (stations + STEP_STATIONS - 1) / STEP_STATIONS;
    from += blockIdx.x / groups * run, to = min(to, from + run);
    make_weights((__half2*)weights, delays + first_beam * stations,
                 centres[blockIdx.z] + first_offset + channel * channel_width, coherent - first_beam, stations, tiles,
                 steps);
    __syncthreads();

    spectra += ((size_t)blockIdx.z * channels + channel) * chunks * inputs * CHUNK_SPECTRA;
    factors += ((size_t)blockIdx.z * channels + channel) * factor_stride;
    const int log_g = min(31 - __clz(average), 3), g = 1 << log_g, warp_samples = 8 >> log_g;
    for (int first = from + threadIdx.x / 32 * warp_samples; first < to; first += THREADS / 32 * warp_samples) {
        float4 sums[MAX_TILES][4] = {};
        for (int done = 0; done < average; done += g) {
            auto spectrum = [&](int column) {  // or -1
                const int sample = first + (column >> log_g), within = done + (column & (g - 1));
                return sample < to && within < average ? sample * average + within : -1;
            };
            const int loaded = spectrum(lane / 4);
            const Voltages v(weights, loaded < 0 ? nullptr : spectra + place(loaded, 0, inputs, UNSWIZZLED), stations,
                             pols, tiles, steps);
#pragma unroll
            for (int column = 0; column < 2; column++) {
                const int m = spectrum(lane % 4 * 2 + column);
                const float factor = m < 0 ? 0 : factors[m];
#pragma unroll
                for (int row = 0; row < 2 * MAX_TILES; row++) {
                    const int tile = row / 2, i = row % 2 * 2 + column;
                    detect_into(sums[tile][i], v.at(tile, 0, i), v.at(tile, 1, i), factor, stokes);
                }
            }
        }
#pragma unroll
        for (int row = 0; row < 2 * MAX_TILES; row++) {
            float4 left = sums[row / 2][row % 2 * 2];
            const float4 right = sums[row / 2][row % 2 * 2 + 1];
            if (g >= 2) left = plus(left, right);
            if (g >= 4) left = plus(left, from_lane(left, 1));
            if (g >= 8) left = plus(left, from_lane(left, 2));
            const int beam = first_beam + row * 8 + lane / 4, column = lane % 4 * 2, sample = first + (column >> log_g);
            if (row / 2 >= tiles || beam >= coherent || column % g != 0) continue;
            const size_t at = (((size_t)blockIdx.z * all_beams + beam) * channels + channel) * samples + sample;
            if (sample < to) store(out, at, left, components);
            if (g == 1 && sample + 1 < to) store(out, at + 1, right, components);
        }
    }
}
