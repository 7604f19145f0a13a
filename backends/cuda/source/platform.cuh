// What differs between NVRTC and the host build. NVRTC is told that every function is for the device.
#pragma once

typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned uint32;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;

#ifdef __CUDACC_RTC__
// Without __grid_constant__, indexing a job's arrays would copy the job into each thread's local memory.
#define KERNEL(Job) extern "C" __global__ void __launch_bounds__(BLOCK) kernel(const __grid_constant__ Job job)
#define SHARED(Type, name) __shared__ Type name
#define UNROLLED _Pragma("unroll")
#else
#include "host.h"
#endif

inline int64 first_item() { return int64(blockIdx.x) * BLOCK + threadIdx.x; }
inline int64 grid_size() { return int64(gridDim.x) * BLOCK; }

template <class To, class From> inline To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <bool FIRST, class A, class B> struct Choice { typedef A Type; };
template <class A, class B> struct Choice<false, A, B> { typedef B Type; };

// The unsigned integer of a T's size.
template <class T>
using BitsOf = typename Choice<(sizeof(T) < 4), typename Choice<sizeof(T) == 1, uint8, uint16>::Type,
                               typename Choice<sizeof(T) == 4, uint32, uint64>::Type>::Type;

// The unsigned integer of at least 32 bits that holds a T.
template <class T> using Word = typename Choice<sizeof(T) == 8, uint64, uint32>::Type;
