// What both filter banks use to put a station in phase.
#pragma once

#include <stdint.h>

// For one cell of delays in one block.
struct Station {
    double delay[3];  // in seconds, in rising powers of a spectrum's position in the block
    int32_t shift;    // the whole samples of it that `window` removes
    int32_t window;   // where in its frames the window of the block's first spectrum starts; may be negative
    int32_t samples;  // in its frames
    int32_t number;   // in the plan: the beamformer may take only some
    int32_t odd;      // its windows start at odd absolute indices
    int32_t padding;
};

struct Gain {
    float size, turns;
};

__device__ __forceinline__ float2 times(float2 a, float2 b) {
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
