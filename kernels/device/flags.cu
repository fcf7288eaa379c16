// Interference flagging, between the filter bank and the products. kernels.Kurtosis has the definition.
#include "flags.cuh"
#include "spectra.cuh"

// Flags cells, and makes their spectra zeros.
//
// Grid: (windows x inputs, a thread each; channels; subbands). limits: [valid spectra], the lower and the upper, or
// null. blanked: [subband][channel], or null. valid: [station of the plan][mask_words], and numbers: [station], its
// place there. Channels before first_tested can only be blanked.
extern "C" __global__ void __launch_bounds__(256, 2)
    kurtosis(uint8_t* __restrict__ flags, __half2* spectra, const float2* __restrict__ limits,
             const uint8_t* __restrict__ blanked, const uint32_t* __restrict__ valid,
             const int32_t* __restrict__ numbers, int stations, int pols, int chunks, int swizzle, int count,
             int windows, int mask_words, int first_tested) {
    constexpr int PIECE = 4;  // spectra in a load
    const int inputs = stations * pols, index = blockIdx.x * blockDim.x + threadIdx.x;
    const int window = index / inputs, input = index % inputs;
    const size_t row = (size_t)blockIdx.z * gridDim.y + blockIdx.y;
    const int from = window_start(window, windows, count);
    const int to = window < windows ? window_start(window + 1, windows, count) : from;
    spectra += row * chunks * inputs * CHUNK_SPECTRA;
    valid += numbers[input / pols] * mask_words;

    bool flagged = blanked && blanked[row];
    if (limits && blockIdx.y >= first_tested && !flagged && from < to) {
        float s1 = 0, s2 = 0;
        int n = 0;
#pragma unroll 4
        for (int first = from / PIECE * PIECE; first < to; first += PIECE) {
            const uint4 piece = *(const uint4*)(spectra + place(first, input, inputs, swizzle));
            const uint32_t words[PIECE] = {piece.x, piece.y, piece.z, piece.w}, bits = valid[first / 32] >> first % 32;
#pragma unroll
            for (int i = 0; i < PIECE; i++) {
                if (first + i < from || first + i >= to) continue;  // another thread's, which may be clearing it
                const float2 x = __half22float2(*(const __half2*)&words[i]);
                const float power = x.x * x.x + x.y * x.y;
                s1 += power, s2 = fmaf(power, power, s2), n += bits >> i & 1;
            }
        }
        const float r = n * (s2 / s1 / s1);
        flagged = s1 > 0 && (r < limits[n].x || r > limits[n].y);
    }
    flagged |= __shfl_xor_sync(~0u, flagged, pols - 1);
    if (window >= windows) return;
    if (input % pols == 0) flags[(row * windows + window) * stations + input / pols] = flagged;
    for (int m = from; flagged && m < to; m++) spectra[place(m, input, inputs, swizzle)] = __floats2half2_rn(0, 0);
}

// Works out what each spectrum's sum over stations counts for in its sample, once flags differ by channel.
//
// Grid: (samples, a thread each; channels; subbands). factors: [subband][channel][spectrum].
extern "C" __global__ void __launch_bounds__(256, 2)
    weigh_beams(float* __restrict__ factors, const uint8_t* __restrict__ flags, const uint32_t* __restrict__ valid,
                const int32_t* __restrict__ numbers, const int32_t* __restrict__ valid_stations, int stations,
                int average, int samples, int windows, int mask_words, int voltages, float unit) {
    const int sample = blockIdx.x * blockDim.x + threadIdx.x, count = samples * average;
    if (sample >= samples) return;
    const size_t row = (size_t)blockIdx.z * gridDim.y + blockIdx.y;
    const int from = sample * average, to = from + average;
    factors += row * count;
    for (int m = from; m < to; m++) factors[m] = valid_stations[m];
    for (int window = window_of(from, windows, count), first = from; first < to; window++) {
        const int end = min(to, window_start(window + 1, windows, count));
        for (int station = 0; station < stations; station++) {
            if (!flags[(row * windows + window) * stations + station]) continue;
            for (int m = first; m < end; m++) factors[m] -= is_valid(valid + numbers[station] * mask_words, m);
        }
        first = end;
    }
    int spectra = 0;
    for (int m = from; m < to; m++) spectra += factors[m] > 0;
    for (int m = from; m < to; m++) {
        if (factors[m] > 0) factors[m] = unit / (voltages ? sqrtf(factors[m]) : factors[m] * spectra);
    }
}
