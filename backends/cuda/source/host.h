// CUDA's built-in names, for a host compiler. It includes no system header, since those take longer than a kernel.
#pragma once
#include "fibers.h"

#define KERNEL(Job) extern "C" void kernel(const Job& job)
#define SHARED(Type, name)                      \
    static_assert(sizeof(Type) <= MOST_SHARED); \
    Type& name = *(Type*)fiber_shared()
#define threadIdx fiber_place.thread
#define blockIdx fiber_place.block
#define gridDim fiber_place.blocks
#define __syncthreads fiber_barrier
#define __noinline__ __attribute__((noinline))
#define memcpy __builtin_memcpy
#define UNROLLED _Pragma("GCC unroll 32")

template <class T> inline T atomicExch(T* address, T value) {
    T old = *address;
    *address = value;
    return old;
}
inline uint64 atomicAdd(uint64* address, uint64 value) { return atomicExch(address, *address + value); }
inline int64 atomicMax(int64* address, int64 value) { return atomicExch(address, *address > value ? *address : value); }

// Other blocks run first, so that the value which the caller read can be stale.
template <class T> inline T atomicCAS(T* address, T expected, T value) {
    static_assert(sizeof(T) >= 4);
    if (uint64((char*)address - fiber_place.shared) >= MOST_SHARED) fiber_yield();
    return *address == expected ? atomicExch(address, value) : *address;
}

// As far from the rounded result as CUDA's documentation allows, up or down as its last bit says.
template <class Bits, int FRACTION, class T> inline T roughened(T x, T usual, long double exact, int ulps) {
    bool is_special = !__builtin_isfinite(x) || !__builtin_isfinite(usual) || usual == 0 || usual == 1 || usual == -1;
    if (is_special) return usual;
    T moved = T(exact);
    Bits bits;
    memcpy(&bits, &moved, sizeof bits);
    bool can_rise = bits >> FRACTION == (bits + ulps) >> FRACTION, can_fall = bits << 1 > Bits(2 * ulps);
    bits = can_rise && (bits & 1 || !can_fall) ? bits + ulps : bits - ulps;
    memcpy(&moved, &bits, sizeof bits);
    return moved;
}

#define EXACT(name)                                                                                         \
    template <class... T> inline float name(float x, T... rest) { return __builtin_##name##f(x, rest...); } \
    template <class... T> inline double name(double x, T... rest) { return __builtin_##name(x, rest...); }
#ifdef ROUGH_MATH
#define WITHIN(name, float_ulps, double_ulps)                                                                        \
    template <class... T> inline float name(float x, T... rest) {                                                    \
        return roughened<uint32, 23>(x, __builtin_##name##f(x, rest...), __builtin_##name(x, rest...), float_ulps);  \
    }                                                                                                                \
    template <class... T> inline double name(double x, T... rest) {                                                  \
        return roughened<uint64, 52>(x, __builtin_##name(x, rest...), __builtin_##name##l(x, rest...), double_ulps); \
    }
#define PERIODIC WITHIN
#else
#define WITHIN(name, float_ulps, double_ulps) EXACT(name)
// glibc's float64 range reduction is up to 15 ULP off for some huge arguments, and CUDA's is not.
#define PERIODIC(name, float_ulps, double_ulps)                   \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_fabs(x) > 1e8 ? __builtin_##name##l(x) : __builtin_##name(x); }
#endif

EXACT(ceil)
EXACT(copysign)
EXACT(fabs)
EXACT(floor)
EXACT(fmod)
EXACT(rint)
EXACT(sqrt)
EXACT(trunc)
PERIODIC(cos, 2, 2)
PERIODIC(sin, 2, 2)
PERIODIC(tan, 4, 2)
WITHIN(acos, 2, 2)
WITHIN(acosh, 4, 3)
WITHIN(asin, 2, 2)
WITHIN(asinh, 3, 3)
WITHIN(atan, 2, 2)
WITHIN(atan2, 3, 2)
WITHIN(atanh, 3, 2)
WITHIN(cosh, 2, 1)
WITHIN(erf, 2, 2)
WITHIN(erfc, 4, 5)
WITHIN(exp, 2, 1)
WITHIN(expm1, 1, 1)
WITHIN(hypot, 3, 2)
WITHIN(lgamma, 6, 4)
WITHIN(log, 1, 1)
WITHIN(log10, 2, 1)
WITHIN(log1p, 1, 1)
WITHIN(log2, 1, 1)
WITHIN(pow, 4, 2)
WITHIN(sinh, 3, 2)
WITHIN(tanh, 2, 1)
WITHIN(tgamma, 5, 10)
