// Between the fiber scheduler and the kernels that it runs.
#pragma once

constexpr int MOST_SHARED = 48 << 10;  // bytes, as on every GPU

struct FiberIndex { unsigned x; };
struct FiberPlace {
    FiberIndex thread, block, blocks;
    char* shared;
};

extern "C" {
extern FiberPlace fiber_place;
void fiber_barrier();
void fiber_yield();
char* fiber_shared();  // The block's shared memory, which starts out poisoned.
}
