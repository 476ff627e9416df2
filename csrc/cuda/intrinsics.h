// All the inline PTX. The host emulation in tests/ supplies these functions itself.
#pragma once
#include "common/real.h"

#ifdef __CUDACC_RTC__
#define LP_KERNEL(threads) extern "C" __global__ __launch_bounds__(threads, 1)

// Signed, so that offsets from it fold into addresses.
LP_INLINE int thread() { return threadIdx.x; }

LP_INLINE void* shared_memory() {
  extern __shared__ __align__(16) char memory[];
  return memory;
}

// Adds to global memory without waiting for a load.
LP_INLINE void add_to(float* to, float value) {
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(to), "f"(value));
}
LP_INLINE void add_to(double* to, double value) {
  asm volatile("red.global.add.f64 [%0], %1;" ::"l"(to), "d"(value));
}

// Starts a copy from global to shared memory, or a write of zero if not `valid`.
LP_INLINE void copy_async(real* to, const real* from, bool valid) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(unsigned(__cvta_generic_to_shared(to))),
      "l"(from), "n"(sizeof(real)), "r"(valid ? int(sizeof(real)) : 0));
#else
  *to = valid ? *from : 0;
#endif
}

LP_INLINE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// d [16][8] += a [16][8] b [8][8], spread over a warp. Lane 4g + t holds
// a: (g, t) (g + 8, t) (g, t + 4) (g + 8, t + 4);  b: (t, g) (t + 4, g);
// d: (g, 2t) (g, 2t + 1) (g + 8, 2t) (g + 8, 2t + 1).
LP_INLINE void mma(double (&d)[4], const double (&a)[4], const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#elif __CUDA_ARCH__ >= 800
  LP_UNROLL
  for (int k = 0; k < 4; ++k)
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(d[k % 2 * 2]), "+d"(d[k % 2 * 2 + 1])
                 : "d"(a[k]), "d"(b[k / 2]));
#endif
}
#endif
