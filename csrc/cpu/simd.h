// Vectors by the compiler's extensions, so that one source serves AVX-512, AVX2 and NEON.
#pragma once
#include "common/real.h"

#if defined(__AVX512F__)
constexpr int vector_bytes = 64, vector_registers = 32;
#elif defined(__AVX__)
constexpr int vector_bytes = 32, vector_registers = 16;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, vector_registers = 32;
#else
constexpr int vector_bytes = 16, vector_registers = 16;
#endif

constexpr int lanes = vector_bytes / sizeof(real);
typedef real vec __attribute__((vector_size(vector_bytes)));
using bits = decltype(vec{} < vec{});  // integers as wide as `real`

LP_INLINE vec splat(real value) { return value - vec{}; }

// Left to itself, GCC reloads a value for each product that uses it, and runs out of load ports.
LP_INLINE vec in_register(vec value) {
#ifdef __AVX__
  asm("" : "+v"(value));
#endif
  return value;
}

// Points lie in the lanes. A panel holds one channel of one group of points for every neuron, as
// [neuron][panel_points], and is what the matrix products hold in registers row by row.
constexpr int panel_vectors = 3, panel_points = panel_vectors * lanes;

// A layer's values for one tile of points: panel group * channels + channel.
struct Panels {
  vec* data;
  int stride;  // in vectors, from one panel to the next

  LP_INLINE vec* operator[](int panel) const { return data + panel * stride; }
  LP_INLINE vec* row(int panel, int neuron) const {
    return (*this)[panel] + neuron * panel_vectors;
  }
  LP_INLINE real* points(int panel, int neuron) const {
    return reinterpret_cast<real*>(row(panel, neuron));
  }
};
