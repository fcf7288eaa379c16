// Real faults, for drills.
#include <stdint.h>

namespace drills {

enum Kind { ILLEGAL_ADDRESS, TRAP, HANG };

__device__ __forceinline__ uint64_t nanoseconds() {
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

}  // namespace drills

// `argument` is the address to read, or how many nanoseconds to spin for.
extern "C" __global__ void drill(int kind, uint64_t argument) {
    using namespace drills;
    if (kind == ILLEGAL_ADDRESS) {
        uint32_t value;
        asm volatile("ld.volatile.global.u32 %0, [%1];" : "=r"(value) : "l"(argument));
        asm volatile("st.volatile.global.u32 [%0], %1;" ::"l"(argument), "r"(value));  // waits for the read
    }
    if (kind == TRAP) __trap();
    if (kind == HANG) {
        for (const uint64_t start = nanoseconds(); nanoseconds() - start < argument;) {
        }
    }
}
