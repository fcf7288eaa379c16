// Hopper's correlator, for two polarisations. As in correlate.cu, Re = b . a and Im = (-i b) . a. A strip is 32
// inputs b against up to 192 inputs a. Its first operand has b and -i b as rows, made in registers, and its second is
// read from shared memory as it came, so one product gives both parts.
//
// A thread block owns one channel of one tile, and each of its warpgroups two strips. On the diagonal they stop
// where a passes b, and a long one is paired with a short one:
//
//        a ->                 warpgroups of a tile on the diagonal, and off it
//      b  0 . . .             0 0 0 0
//      |  1 1 . .             0 0 0 0
//      v  1 1 1 .             1 1 1 1
//         0 0 0 0             1 1 1 1
//
// Tiles are 128 inputs wide, except that up to 192 inputs make one tile, and so are read once. A stage of the ring
// is [chunk][inputs a, and then inputs b if they differ][32 bytes]. Each sum is added in time order.
#include "hopper.cuh"
#include "spectra.cuh"
#include "wgmma.cuh"

namespace correlator {

constexpr int STRIP = 32;
constexpr int LAG = 2;  // a stage is filled again this many steps after its use, when nobody is likely to be in it

template <int STAGE_CHUNKS>
struct Tile {
    const char* spectra;  // of this channel
    float2* out;          // this channel of baseline 0
    int inputs, channels, steps;
    int first_a, first_b, count_a, count_b;  // count_b is 0 on the diagonal
    uint32_t pitch, b_offset;                // from chunk to chunk of a stage, and to its inputs b
    float scale;

    // Each of the first warps fills one chunk of a stage. All of it would hold up one warp's group too long.
    __device__ __forceinline__ void fill(const Ring& ring, Ring::Position p, int step, int chunk) const {
        const char* from = spectra + (size_t)(step * STAGE_CHUNKS + chunk) * (inputs * CHUNK_BYTES);
        ring.claim(p, (count_a + count_b) * CHUNK_BYTES);
        ring.copy(p, chunk * pitch, from + first_a * CHUNK_BYTES, count_a * CHUNK_BYTES);
        if (count_b) ring.copy(p, chunk * pitch + b_offset, from + first_b * CHUNK_BYTES, count_b * CHUNK_BYTES);
    }
};

// WIDTH counts strips' worth of inputs a.
template <int WIDTH, int STAGE_CHUNKS>
struct Strip {
    float sums[WIDTH * STRIP / 2] = {};
    uint32_t b[STAGE_CHUNKS][4];

    __device__ __forceinline__ Strip() { wgmma::pin(sums), wgmma::begin(); }

    __device__ __forceinline__ void add(const Tile<STAGE_CHUNKS>& t, uint32_t stage, int strip) {
        const int lane = threadIdx.x % 32, row = strip * STRIP + threadIdx.x / 32 % 4 * 8 + lane % 8;
        const uint32_t rows = t.b_offset + row * CHUNK_BYTES + (lane / 8 % 2 ^ lane / 4 % 2) * 16 + lane / 16 * t.pitch;
#pragma unroll
        for (int chunk = 0; chunk < STAGE_CHUNKS; chunk += 2) {
            uint32_t m[4];
            load_matrix(m, stage + rows + chunk * t.pitch);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                b[chunk + i / 2][i % 2 * 2] = m[i], b[chunk + i / 2][i % 2 * 2 + 1] = times_minus_i(m[i]);
            }
        }
        wgmma::pin(b);
        wgmma::begin();
#pragma unroll
        for (int chunk = 0; chunk < STAGE_CHUNKS; chunk++) {
            wgmma::product<1, 0>(
                sums, b[chunk], wgmma::describe(wgmma::start(stage) + chunk * (t.pitch >> 4), 16, 8 * CHUNK_BYTES, 32));
        }
    }

    // A thread has one polarisation of b against both of a. It trades with the thread that has the other.
    __device__ __forceinline__ void store(const Tile<STAGE_CHUNKS>& t, int strip) {
        wgmma::pin(sums);
        const int lane = threadIdx.x % 32, pol = lane / 4 % 2;
        const int high = (t.first_b + strip * STRIP + threadIdx.x / 32 % 4 * 8 + lane / 4) / 2;
        const int first = t.first_a / 2 + lane % 4, beyond = 2 * high < t.inputs ? high - first : -1;
        float2* out = t.out + (size_t)(high * (high + 1) / 2 + first) * t.channels * 4 + pol * 2;
#pragma unroll
        for (int j = 0; j < WIDTH * STRIP / 2; j += 4) {  // which is also how many stations further it is
            const float* s = sums + j;
            const float2 mine =
                make_float2((pol ? s[1] : s[0]) * t.scale, j == beyond ? 0 : (pol ? s[3] : s[2]) * t.scale);
            const float2 theirs = make_float2(__shfl_xor_sync(~0u, pol ? s[0] : s[1], 4) * t.scale,
                                              __shfl_xor_sync(~0u, pol ? s[2] : s[3], 4) * t.scale);
            if (j > beyond) continue;
            *(float4*)(out + (size_t)j * t.channels * 4) =
                pol ? make_float4(theirs.x, theirs.y, mine.x, mine.y) : make_float4(mine.x, mine.y, theirs.x, theirs.y);
        }
    }
};

template <int STAGE_CHUNKS>
struct Strip<0, STAGE_CHUNKS> {
    __device__ __forceinline__ void add(const Tile<STAGE_CHUNKS>&, uint32_t, int) {}
    __device__ __forceinline__ void store(const Tile<STAGE_CHUNKS>&, int) {}
};

// While the products of one strip run, the operand of the other is made.
template <int FIRST, int SECOND, int STAGE_CHUNKS>
__device__ __forceinline__ void run(const Tile<STAGE_CHUNKS>& t, const Ring& ring, int first_strip, int second_strip) {
    Strip<FIRST, STAGE_CHUNKS> first;
    Strip<SECOND, STAGE_CHUNKS> second;
    Ring::Position now, before, refill;
    const int warp = uniform(threadIdx.x / 32);
    const bool fills = warp < STAGE_CHUNKS;
    if (fills && elected()) {
        for (int step = 0; step < min(t.steps, (int)ring.stages - LAG); step++)
            t.fill(ring, {(uint32_t)step}, step, warp);
    }
    refill.stage = ring.stages - LAG;
#pragma unroll 1
    for (int step = 0; step < t.steps; step++) {
        ring.enter(now);
        first.add(t, ring.data(now), first_strip);
        wgmma::commit();
        wgmma::await<SECOND ? 1 : 0>();
        if (step > 0) ring.leave(before);
        second.add(t, ring.data(now), second_strip);
        if (SECOND) wgmma::commit();
        const int ahead = step + ring.stages - LAG;
        if (fills && ahead < t.steps && elected()) t.fill(ring, refill, ahead, warp);
        __syncwarp();
        if (SECOND) wgmma::await<1>();
        before = now, now = ring.next(now), refill = ring.next(refill);
    }
    wgmma::await<0>();
    first.store(t, first_strip);
    second.store(t, second_strip);
}

// The tiles off the diagonal are numbered first.
template <int TILE, int STAGE_CHUNKS>
__device__ __forceinline__ void correlate(float2* visibilities, const char* spectra, int stations, int chunks,
                                          int ring_bytes, float scale) {
    extern __shared__ __align__(1024) char shared[];
    const int inputs = 2 * stations, channels = gridDim.y, sides = (inputs + TILE - 1) / TILE;
    const int number = blockIdx.x, along = number - sides * (sides - 1) / 2;
    const bool diagonal = TILE > 128 || along >= 0;
    int2 side = make_int2(along, along);
    if (!diagonal) side = triangle(number), side.y++;

    Tile<STAGE_CHUNKS> t = {
        spectra + ((size_t)blockIdx.z * channels + blockIdx.y) * chunks * inputs * CHUNK_BYTES,
        visibilities + ((size_t)blockIdx.z * (stations * (stations + 1) / 2) * channels + blockIdx.y) * 4,
        inputs,
        channels,
        chunks / STAGE_CHUNKS,
        side.x * TILE,
        side.y * TILE};
    const int rows = min(TILE, inputs - t.first_b), strips = (rows + STRIP - 1) / STRIP, groups = (strips + 1) / 2;
    t.count_a = diagonal ? rows : TILE, t.count_b = diagonal ? 0 : rows;
    t.b_offset = diagonal ? 0 : TILE * CHUNK_BYTES, t.pitch = t.b_offset + strips * STRIP * CHUNK_BYTES;
    t.scale = scale;
    const Ring ring(shared, min(ring_bytes / (STAGE_CHUNKS * t.pitch), Ring::MOST_STAGES), STAGE_CHUNKS * t.pitch,
                    STAGE_CHUNKS, 128 * groups);
    __syncthreads();

    const int group = uniform(threadIdx.x / 128), last = 2 * groups - 1 - group;
    if (group >= groups) return;
    if (diagonal && last == strips) return run<1, 0>(t, ring, 0, 0);
    if constexpr (TILE > 128) {
        if (group == 0) return run<6, 1>(t, ring, 5, 0);
        if (group == 1) return run<5, 2>(t, ring, 4, 1);
        return run<4, 3>(t, ring, 3, 2);
    } else {
        if (!diagonal && last == strips) return run<4, 0>(t, ring, group, 0);
        if (!diagonal) return run<4, 4>(t, ring, group, last);
        if (last == 3) return run<4, 1>(t, ring, 3, 0);
        if (last == 2) return run<3, 2>(t, ring, 2, 1);
        return run<2, 1>(t, ring, 1, 0);
    }
}

}  // namespace correlator

// Grid: (tiles, channels, subbands). visibilities: [subband][baseline][channel][product]. `chunks` is a whole
// number of stages, and the spectra have SWIZZLE_32.
extern "C" __global__ void __launch_bounds__(256, 1)
    correlate(float2* __restrict__ visibilities, const char* __restrict__ spectra, int stations, int chunks,
              int ring_bytes, float scale) {
    correlator::correlate<128, 4>(visibilities, spectra, stations, chunks, ring_bytes, scale);
}

// The same, for 129 to 192 inputs. Shorter stages leave it enough registers.
extern "C" __global__ void __launch_bounds__(384, 1)
    correlate_wide(float2* __restrict__ visibilities, const char* __restrict__ spectra, int stations, int chunks,
                   int ring_bytes, float scale) {
    correlator::correlate<192, 2>(visibilities, spectra, stations, chunks, ring_bytes, scale);
}
