// Hopper's warpgroup products: sums (64 x N) += a (64 x 16, in registers) b (16 x N, in shared memory).
// Each of four warps has 16 rows, with operands and sums laid out as N / 8 calls of multiply_add would have them.
#pragma once

#include <stdint.h>

namespace wgmma {

// An address in shared memory, as descriptions count it.
__device__ __forceinline__ uint32_t start(uint32_t address) { return (address & 0x3ffff) >> 4; }

// Describes b: where it starts, the bytes from one swizzled atom to the next along each axis, and the width of the
// swizzle.
__device__ __forceinline__ uint64_t describe(uint32_t start, uint32_t leading, uint32_t stride, int swizzle_bytes) {
    return __double_as_longlong(
        __hiloint2double(stride >> 4 | (swizzle_bytes == 64 ? 2u : 3u) << 30, start + (leading >> 4 << 16)));
}

// Products may start once this has followed the last write to their registers.
__device__ __forceinline__ void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ __forceinline__ void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most PENDING committed groups are unfinished.
template <int PENDING>
__device__ __forceinline__ void await() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of registers across begin or await.
template <int COUNT>
__device__ __forceinline__ void pin(float (&sums)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int COUNT>
__device__ __forceinline__ void pin(uint32_t (&a)[COUNT][4]) {
#pragma unroll
    for (int i = 0; i < 4 * COUNT; i++) asm volatile("" : "+r"(a[i / 4][i % 4])::"memory");
}

#define SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_64 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_96 NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_128 NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_160 NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define NAMES_192 NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"

// ADD keeps the sums so far. TRANSPOSED says that N, and not the summed axis, is contiguous in b.
#define PRODUCT(N, OPERANDS, ...)                                                                            \
    template <int ADD, int TRANSPOSED>                                                                       \
    __device__ __forceinline__ void product(float (&d)[N / 2], const uint32_t (&a)[4], uint64_t b) {         \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {" NAMES_##N "}, " OPERANDS ";" \
                     : __VA_ARGS__                                                                           \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(ADD), "n"(TRANSPOSED));       \
    }

PRODUCT(32, "{%16, %17, %18, %19}, %20, %21, 1, 1, %22", SUMS_16(0))
PRODUCT(64, "{%32, %33, %34, %35}, %36, %37, 1, 1, %38", SUMS_16(0), SUMS_16(16))
PRODUCT(96, "{%48, %49, %50, %51}, %52, %53, 1, 1, %54", SUMS_16(0), SUMS_16(16), SUMS_16(32))
PRODUCT(128, "{%64, %65, %66, %67}, %68, %69, 1, 1, %70", SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48))
PRODUCT(160, "{%80, %81, %82, %83}, %84, %85, 1, 1, %86", SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48),
        SUMS_16(64))
PRODUCT(192, "{%96, %97, %98, %99}, %100, %101, 1, 1, %102", SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48),
        SUMS_16(64), SUMS_16(80))

}  // namespace wgmma
