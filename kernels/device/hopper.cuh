// What the kernels for compute capability 9.0 share: constants that are set at load, and a ring of bulk copies.
#pragma once

#include <stdint.h>

#include "tensor.cuh"

// The host puts a number in place of SKYLEDGER_<name> before the driver compiles the PTX. That compiler folds it
// into addresses and drops the branches not taken, so one text serves every size at the speed of a template.
#define LOAD_TIME_CONSTANT(name)                               \
    __device__ __forceinline__ uint32_t name() {               \
        uint32_t value;                                        \
        asm("mov.u32 %0, SKYLEDGER_" #name ";" : "=r"(value)); \
        return value;                                          \
    }

// Tells the compiler that all threads of the warp have this value.
__device__ __forceinline__ uint32_t uniform(uint32_t value) { return __shfl_sync(~0u, value, 0); }

// Is true in one thread of the warp.
__device__ __forceinline__ bool elected() {
    uint32_t is;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(is));
    return is;
}

// Stages of shared memory, which the copy engine fills and some threads of the block read, in order.
struct Ring {
    static constexpr int MOST_STAGES = 16, BARRIER_BYTES = 1024;  // which keeps the stages aligned for swizzling

    struct Position {
        uint32_t stage = 0, lap = 0;
    };

    uint32_t base, stages, stage_bytes;

    // All threads call this, and then meet at a barrier.
    __device__ __forceinline__ Ring(void* shared, uint32_t stages, uint32_t stage_bytes, uint32_t fillers,
                                    uint32_t readers)
        : base(uniform(shared_address(shared))), stages(stages), stage_bytes(stage_bytes) {
        if (threadIdx.x < stages) {
            asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(full({threadIdx.x})), "r"(fillers) : "memory");
            asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(empty({threadIdx.x})), "r"(readers) : "memory");
        }
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }

    __device__ __forceinline__ uint32_t data(Position p) const { return base + BARRIER_BYTES + p.stage * stage_bytes; }

    __device__ __forceinline__ Position next(Position p) const {
        return p.stage + 1 < stages ? Position{p.stage + 1, p.lap} : Position{0, p.lap ^ 1};
    }

    // Each filler, a thread, waits until all readers have left a stage, says how many bytes will come, and copies them.
    __device__ __forceinline__ void claim(Position p, uint32_t bytes) const {
        wait(empty(p), p.lap ^ 1);
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(full(p)), "r"(bytes) : "memory");
    }

    __device__ __forceinline__ void copy(Position p, uint32_t offset, const void* from, uint32_t bytes) const {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                         data(p) + offset),
                     "l"(from), "r"(bytes), "r"(full(p))
                     : "memory");
    }

    __device__ __forceinline__ void enter(Position p) const { wait(full(p), p.lap); }

    __device__ __forceinline__ void leave(Position p) const {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(empty(p)) : "memory");
    }

   private:
    __device__ __forceinline__ uint32_t full(Position p) const { return base + 8 * p.stage; }
    __device__ __forceinline__ uint32_t empty(Position p) const { return base + 8 * (MOST_STAGES + p.stage); }

    // A copy that has not come after 2^32 ns never will, and a trap is a fault that the pipeline recovers from.
    static __device__ __forceinline__ void wait(uint32_t barrier, uint32_t lap) {
        asm volatile(R"({
            .reg .pred p;
            .reg .u64 limit, now;
            mbarrier.try_wait.parity.shared.b64 p, [%0], %1;
            @p bra DONE;
            mov.u64 limit, %%globaltimer;
            add.u64 limit, limit, 0x100000000;
        AGAIN:
            mbarrier.try_wait.parity.shared.b64 p, [%0], %1;
            @p bra DONE;
            mov.u64 now, %%globaltimer;
            setp.lt.u64 p, now, limit;
            @p bra AGAIN;
            trap;
        DONE:
        })" ::"r"(barrier),
                     "r"(lap)
                     : "memory");
    }
};
