// The beams that need no product over stations.
#include "flags.cuh"
#include "spectra.cuh"
#include "stokes.cuh"

// Makes the beams that follow the coherent ones: the incoherent one if there is one, and then a station each.
//
// Grid: (their samples, a thread each; channels; subbands). valid: [station of the plan][mask_words], and
// numbers: [station], its place there. flags may be null. `unit` undoes the filter bank's scale, as the factors do.
extern "C" __global__ void __launch_bounds__(256, 2)
    detect(float* __restrict__ out, const __half2* __restrict__ spectra, const float* __restrict__ factors,
           const uint32_t* __restrict__ valid, const int32_t* __restrict__ numbers, const uint8_t* __restrict__ flags,
           int stations, int pols, int chunks, int swizzle, int coherent, int incoherent, int all_beams, int stokes,
           int components, int average, int samples, int factor_stride, int mask_words, int windows, float unit) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x, beam = coherent + index / samples;
    if (beam >= all_beams) return;
    const int channels = gridDim.y, inputs = stations * pols, alone = beam - coherent - incoherent;  // or -1 for all
    const int sample = index % samples, from = sample * average, to = from + average;
    const size_t row = (size_t)blockIdx.z * channels + blockIdx.y;
    spectra += row * chunks * inputs * CHUNK_SPECTRA, factors += row * factor_stride;

    float factor = 0;
    if (alone >= 0) {
        int count = 0;
        for (int m = from; m < to; m++) {
            const bool flagged =
                flags && flags[(row * windows + window_of(m, windows, samples * average)) * stations + alone];
            count += is_valid(valid + numbers[alone] * mask_words, m) && !flagged;
        }
        factor = unit / max(count, 1);
    }
    float4 sum = {};
    for (int m = from; m < to; m++) {
        auto at = [&](int input) { return __half22float2(spectra[place(m, input, inputs, swizzle)]); };
        float4 part = {};
        for (int station = max(alone, 0); station < (alone < 0 ? stations : alone + 1); station++) {
            detect_into(part, at(station * pols), pols == 2 ? at(station * pols + 1) : float2{},
                        alone < 0 ? factors[m] : factor, stokes);
        }
        sum = plus(sum, part);
    }
    store(out, (((size_t)blockIdx.z * all_beams + beam) * channels + blockIdx.y) * samples + sample, sum, components);
}
