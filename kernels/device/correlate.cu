// The portable correlator. With (re, im) interleaved along the summed axis, conj(a) b is two real products:
//
//     Re = a . b          Im = a . (-i b)
//
// A thread block owns one channel of one tile of 128 x 128 inputs, and each of its warps a square of 32 x 32.
// Only tiles and squares with a <= b exist:
//
//          a ->                  a diagonal tile's warps
//        b  D . .                0 . . .
//        |  F D .                1 2 . .
//        v  F F D                3 4 5 .
//                                6 7 8 9
//
// Spectra stream through shared memory in stages of [side a, b][4 chunks][128 inputs][32 bytes]. A diagonal tile
// loads one side, so up to 128 inputs are read exactly once. One warp adds each sum in time order, which makes
// the result the same on every run.
#include "spectra.cuh"
#include "tensor.cuh"

namespace correlator {

constexpr int TILE = 128, SQUARE = 32, THREADS = 512, STAGE_CHUNKS = 4;
constexpr int SIDE_BYTES = STAGE_CHUNKS * TILE * CHUNK_BYTES, STAGE_BYTES = 2 * SIDE_BYTES;
constexpr int STAGES = __CUDA_ARCH__ >= 800 ? 3 : 2;  // what the least of those cards has room for

// Where half of an input's chunk lies in a side. Every other four inputs swap halves, so that the eight rows of
// a matrix load fall in different banks.
__device__ __forceinline__ int place_in_side(int input, int half) {
    return input * CHUNK_BYTES + (half ^ (input >> 2 & 1)) * 16;
}

// Copies one stage of one side. Inputs past the last stay undefined, and reach only sums that are never stored.
__device__ __forceinline__ void load_side(char* side, const char* stage, int first_input, int inputs) {
    const int half = threadIdx.x & 1, input = threadIdx.x >> 1 & (TILE - 1);
    if (first_input + input >= inputs) return;
#pragma unroll
    for (int i = 0; i < STAGE_CHUNKS; i += 2) {
        const int chunk = i + (threadIdx.x >> 8);
        start_copy(side + chunk * TILE * CHUNK_BYTES + place_in_side(input, half),
                   stage + (chunk * inputs + first_input + input) * CHUNK_BYTES + half * 16);
    }
}

struct Sums {
    float re[2][4][4] = {}, im[2][4][4] = {};  // [16 inputs of a][8 inputs of b][as multiply_add has them]

    __device__ __forceinline__ void add_chunk(uint32_t a_address, uint32_t b_address) {
        uint32_t a[2][4], b[2][4];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            load_matrix(a[i], a_address + i * 16 * CHUNK_BYTES);
            load_matrix(b[i], b_address + i * 16 * CHUNK_BYTES);
        }
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const uint32_t b0 = b[j / 2][j % 2], b1 = b[j / 2][j % 2 + 2];
#pragma unroll
            for (int i = 0; i < 2; i++) {
                multiply_add(re[i][j], a[i], b0, b1);
                multiply_add(im[i][j], a[i], times_minus_i(b0), times_minus_i(b1));
            }
        }
    }
};

// Stores the sums of input a with inputs b and b + 1. `out` points at this channel of baseline 0.
__device__ __forceinline__ void store(float2* out, int a, int b, float4 v, int inputs, int pols, int channels) {
    if (a == b) v.y = 0;
    if (a == b + 1) v.w = 0;
    if (pols == 2) {
        const int low = a / 2, high = b / 2;
        if (low <= high && b < inputs) {
            *(float4*)(out + (size_t)(high * (high + 1) / 2 + low) * channels * 4 + a % 2 * 2) = v;
        }
        return;
    }
    if (a <= b && b < inputs) out[(size_t)(b * (b + 1) / 2 + a) * channels] = make_float2(v.x, v.y);
    b++;
    if (a <= b && b < inputs) out[(size_t)(b * (b + 1) / 2 + a) * channels] = make_float2(v.z, v.w);
}

}  // namespace correlator

// Grid: (tiles, channels, subbands). visibilities: [subband][baseline][channel][product]. `chunks` is a whole
// number of stages.
extern "C" __global__ void __launch_bounds__(correlator::THREADS, 1)
    correlate(float2* __restrict__ visibilities, const char* __restrict__ spectra, int stations, int pols, int chunks,
              float scale) {
    using namespace correlator;
    extern __shared__ __align__(128) char stages[];

    const int inputs = stations * pols, channels = gridDim.y, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int2 tile = triangle(blockIdx.x);
    const bool diagonal = tile.x == tile.y;
    const int2 square = diagonal ? triangle(warp) : make_int2(warp % 4, warp / 4);
    const int first_a = tile.x * TILE + square.x * SQUARE, first_b = tile.y * TILE + square.y * SQUARE;
    const bool works = square.y < TILE / SQUARE && first_b < inputs;

    spectra += ((size_t)blockIdx.z * channels + blockIdx.y) * chunks * inputs * CHUNK_BYTES;
    const int steps = chunks / STAGE_CHUNKS;
    auto load = [&](int step) {
        if (step < steps) {
            char* stage = stages + step % STAGES * STAGE_BYTES;
            const char* from = spectra + (size_t)step * STAGE_CHUNKS * inputs * CHUNK_BYTES;
            load_side(stage, from, tile.x * TILE, inputs);
            if (!diagonal) load_side(stage + SIDE_BYTES, from, tile.y * TILE, inputs);
        }
        commit_copies();
    };

    const uint32_t a_address = shared_address(stages) + place_in_side(square.x * SQUARE + lane % 16, lane / 16);
    const uint32_t b_address =
        shared_address(stages) + (diagonal ? 0 : SIDE_BYTES) + place_in_side(square.y * SQUARE + lane % 16, lane / 16);
    Sums sums;
    for (int step = 0; step < STAGES - 1; step++) load(step);
    for (int step = 0; step < steps; step++) {
        await_copies<STAGES - 2>();
        __syncthreads();  // this stage has arrived, and all warps have left the one that is loaded next
        load(step + STAGES - 1);
        if (!works) continue;
#pragma unroll
        for (int chunk = 0; chunk < STAGE_CHUNKS; chunk++) {
            const int offset = step % STAGES * STAGE_BYTES + chunk * TILE * CHUNK_BYTES;
            sums.add_chunk(a_address + offset, b_address + offset);
        }
    }
    if (!works) return;

    const size_t baselines = stations * (stations + 1) / 2;
    float2* out = visibilities + (blockIdx.z * baselines * channels + blockIdx.y) * pols * pols;
#pragma unroll
    for (int row = 0; row < 4; row++) {
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const float* re = sums.re[row / 2][j] + row % 2 * 2;
            const float* im = sums.im[row / 2][j] + row % 2 * 2;
            store(out, first_a + row * 8 + lane / 4, first_b + j * 8 + lane % 4 * 2,
                  make_float4(re[0] * scale, im[0] * scale, re[1] * scale, im[1] * scale), inputs, pols, channels);
        }
    }
}
