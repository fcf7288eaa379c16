// Hopper's coherent beamformer, for Stokes values of two polarisations that are averaged over whole units of 16
// spectra. A product sums over 16 stations, and gives the four real products that make each complex one:
//
//                      re  im                   A thread block owns one channel of up to 128 beams over a run of
//     16 stations   [  spectra  ]               samples. Each of its warpgroups keeps the weights of 32 beams in
//    re [ weights ] [  RR  RI   ]               registers, and all read the same spectra from the ring, where a
//    im [ weights ] [  IR  II   ]               stage is [unit][2 chunks][station][polarisation][32 bytes].
//
// A thread so ends with one beam in four spectra of a unit, which it detects while other warpgroups multiply.
#include "hopper.cuh"
#include "spectra.cuh"
#include "stokes.cuh"
#include "wgmma.cuh"

namespace beams {

LOAD_TIME_CONSTANT(STEPS)        // products that cover the stations
LOAD_TIME_CONSTANT(STAGE_UNITS)  // units in a stage
LOAD_TIME_CONSTANT(COMPONENTS)   // 1 or 4

constexpr int MOST_STEPS = 16, STEP_STATIONS = 16, STATION_BYTES = 2 * CHUNK_BYTES;
constexpr int STEP_BYTES = STEP_STATIONS * STATION_BYTES, UNIT_CHUNKS = 2, UNIT_SPECTRA = UNIT_CHUNKS * CHUNK_SPECTRA;
constexpr int LAG = 2;  // a stage is filled again this many steps after its use, when nobody is likely to be in it

__device__ __forceinline__ void make_weights(uint32_t (&w)[4], const double* __restrict__ delays, double frequency,
                                             int first_station, int stations) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int station = first_station + half * 8 + threadIdx.x % 4 * 2;
        float2 z[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            __sincosf(-beam_phase(frequency, delays[min(station + i, stations - 1)]), &z[i].y, &z[i].x);
        }
        *(__half2*)&w[2 * half] = __floats2half2_rn(z[0].x, z[1].x);
        *(__half2*)&w[2 * half + 1] = __floats2half2_rn(z[0].y, z[1].y);
    }
}

__device__ __forceinline__ float2 voltage(const float* four) {
    return make_float2(four[0] - four[3], four[1] + four[2]);
}

}  // namespace beams

// As in beamform.cu. The spectra have SWIZZLE_64.
extern "C" __global__ void __launch_bounds__(512, 1)
    beamform(float* __restrict__ out, const char* __restrict__ spectra, const double* __restrict__ delays,
             const double* __restrict__ centres, const float* __restrict__ factors, double channel_width,
             double first_offset, int stations, int chunks, int coherent, int all_beams, int average, int samples,
             int factor_stride, int from, int to, int run, int stages) {
    using namespace beams;
    extern __shared__ __align__(1024) char shared[];

    const int channels = gridDim.y, channel = blockIdx.y, lane = threadIdx.x % 32, warps = blockDim.x / 32;
    const int groups = (coherent + warps * 8 - 1) / (warps * 8);
    const int beam = blockIdx.x % groups * warps * 8 + threadIdx.x / 4;
    from += blockIdx.x / groups * run, to = min(to, from + run);
    const int sample_units = average / UNIT_SPECTRA, units = (to - from) * sample_units;
    const uint32_t pitch = STEPS() * STEP_BYTES, chunk_bytes = stations * STATION_BYTES;
    const size_t row = (size_t)blockIdx.z * channels + channel;
    spectra += (row * chunks + from * sample_units * UNIT_CHUNKS) * chunk_bytes;
    factors += row * factor_stride + from * average + lane % 4;

    // The stations that pad the last step are zeros.
    const uint32_t padding = (pitch - chunk_bytes) / 16;
    for (int i = threadIdx.x; i < stages * STAGE_UNITS() * UNIT_CHUNKS * padding; i += blockDim.x) {
        *(uint4*)(shared + Ring::BARRIER_BYTES + i / padding * pitch + chunk_bytes + i % padding * 16) = {};
    }
    const Ring ring(shared, stages, STAGE_UNITS() * UNIT_CHUNKS * pitch, 1, blockDim.x);
    __syncthreads();
    auto fill = [&](Ring::Position p, int first_unit) {
        const int count = min(STAGE_UNITS(), units - first_unit) * UNIT_CHUNKS;
        const char* first = spectra + (size_t)first_unit * UNIT_CHUNKS * chunk_bytes;
        ring.claim(p, count * chunk_bytes);
        if (padding == 0) return ring.copy(p, 0, first, count * chunk_bytes);
#pragma unroll 1
        for (int chunk = 0; chunk < count; chunk++)
            ring.copy(p, chunk * pitch, first + chunk * chunk_bytes, chunk_bytes);
    };
    const bool fills = uniform(threadIdx.x / 32) == 0;
    Ring::Position now, refill;
    int ahead = 0;
    for (; refill.stage < stages - LAG; refill.stage++, ahead += STAGE_UNITS()) {
        if (fills && ahead < units && elected()) fill(refill, ahead);
    }

    uint32_t weights[MOST_STEPS][4];
    const double frequency = centres[blockIdx.z] + first_offset + channel * channel_width;
#pragma unroll
    for (int step = 0; step < MOST_STEPS; step++) {
        make_weights(weights[step], delays + min(beam, coherent - 1) * stations, frequency, step * STEP_STATIONS,
                     stations);
    }

    out += (((size_t)blockIdx.z * all_beams + beam) * channels + channel) * samples * COMPONENTS();
    float4 sum = {}, kept = {};
    int sample = from, within = 0;

    // Short products do not hide the wait for the factors, and leave the registers to read them a unit ahead.
    const bool early = STEPS() <= MOST_STEPS / 2;
    float factor[4];
    auto read_factors = [&] {
#pragma unroll
        for (int i = 0; i < 4; i++) factor[i] = factors[4 * i];
    };
    read_factors();
#pragma unroll 1
    for (int first_unit = 0; first_unit < units; first_unit += STAGE_UNITS()) {
        if (fills && ahead < units && elected()) fill(refill, ahead);
        __syncwarp();
        ring.enter(now);
#pragma unroll 1
        for (int unit = 0; unit < min(STAGE_UNITS(), units - first_unit); unit++) {
            float sums[32];  // [chunk][polarisation][half of the chunk][RR, RI, IR, II]
            const uint32_t start = uniform(wgmma::start(ring.data(now) + unit * UNIT_CHUNKS * pitch));
            auto x = [&](int step) {
                return wgmma::describe(start + wgmma::start(step * STEP_BYTES), pitch, 8 * STATION_BYTES, 64);
            };
            wgmma::begin();
            wgmma::product<0, 1>(sums, weights[0], x(0));
#pragma unroll
            for (int step = 1; step < MOST_STEPS; step++) {
                if (step < STEPS()) wgmma::product<1, 1>(sums, weights[step], x(step));
            }
            wgmma::commit();
            if (!early) read_factors();
            wgmma::await<0>();
            wgmma::pin(sums);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float* s = sums + i / 2 * 16 + i % 2 * 4;
                detect_into(sum, voltage(s), voltage(s + 8), factor[i], STOKES_IQUV);
            }
            if (first_unit + unit + 1 < units) factors += UNIT_SPECTRA;
            if (early) read_factors();
            if (++within < sample_units) continue;

            // Four threads share a beam. Each keeps one of four samples, so that they store a row together.
            if (COMPONENTS() == 1) {
                sum.x += __shfl_xor_sync(~0u, sum.x, 1), sum.x += __shfl_xor_sync(~0u, sum.x, 2);
            } else {
                sum = plus(sum, from_lane(sum, 1)), sum = plus(sum, from_lane(sum, 2));
            }
            if ((sample ^ lane) % 4 == 0) kept = sum;
            sum = {}, within = 0, sample++;
            if (sample % 4 != 0 && sample != to) continue;
            const int mine = ((sample - 1) & ~3) + lane % 4;
            if (beam < coherent && mine >= from && mine < to) store(out, mine, kept, COMPONENTS());
        }
        ring.leave(now);
        now = ring.next(now), refill = ring.next(refill), ahead += STAGE_UNITS();
    }
}
