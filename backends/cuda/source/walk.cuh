// Finding elements in tensors of any layout. Every field of a job is one 64-bit word, which is how Python packs it.
#pragma once
#include "dtypes.cuh"

template <int N> struct Addresses { char* of[N]; };

// The elements of N tensors of one shape, in row-major order.
template <int N> struct Walk {
    int64 count, rank;
    struct Axis {
        int64 length, steps[N];  // in bytes
    } axes[RANK];                // innermost first

    Addresses<N> locate(Addresses<N> at, uint64 position) const {
        int axis = 0;
#pragma unroll 1
        for (; axis < int(rank) - 1; axis++) {
            uint64 outer = position / uint64(axes[axis].length);
            UNROLLED for (int n = 0; n < N; n++) at.of[n] += int64(position - outer * axes[axis].length) * axes[axis].steps[n];
            position = outer;
        }
        UNROLLED for (int n = 0; n < N; n++) at.of[n] += int64(position) * axes[axis].steps[n];
        return at;
    }
};

// Neighbouring elements that one instruction moves.
template <class T, int LANES> struct alignas(sizeof(T) * LANES) Pack { T items[LANES]; };

// `step` is the size of a T, or 0 for an operand that repeats.
template <class T, int LANES> inline Pack<T, LANES> load(const char* address, int64 step) {
    if (LANES > 1 && !step) {
        Pack<T, LANES> pack;
        for (int lane = 0; lane < LANES; lane++) pack.items[lane] = *(const T*)address;
        return pack;
    }
    return *(const Pack<T, LANES>*)address;
}
