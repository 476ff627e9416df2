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

#define LP_ALWAYS __attribute__((always_inline))  // for lambdas

constexpr int lanes = vector_bytes / sizeof(real);
typedef real vec __attribute__((vector_size(vector_bytes)));
typedef vec unaligned_vec __attribute__((aligned(sizeof(real))));
using bits = decltype(vec{} < vec{});  // integers as wide as `real`

template <class Number>
LP_INLINE Number least(Number a, Number b) {
  return a < b ? a : b;
}

LP_INLINE int64 divide_up(int64 count, int64 unit) { return (count + unit - 1) / unit; }

LP_INLINE vec splat(real value) { return value - vec{}; }

// Left to itself, GCC reloads a value for each product that uses it, and runs out of load ports.
// It also moves operations to their uses, which undoes any interleaving.
LP_INLINE vec in_register(vec value) {
#ifdef __AVX__
  asm("" : "+v"(value));
#endif
  return value;
}

LP_INLINE void prefetch(const real* from, int count) {
  for (int at = 0; at < count; at += 64 / sizeof(real)) __builtin_prefetch(from + at);
}

// Points lie in the lanes. A panel holds one channel of one group of points for every neuron, as
// [neuron][panel_points], and is what the matrix products hold in registers row by row.
constexpr int panel_vectors = 3, panel_points = panel_vectors * lanes;
constexpr int block_rows = vector_registers / 4;  // so many rows' sums fit the registers

// One neuron of a panel. Its vectors go through each operation together: one alone would be a chain
// of dependent instructions too long for the processor to overlap with the next.
struct Row {
  vec at[panel_vectors];

  static LP_INLINE const Row& of(const void* vectors) { return *static_cast<const Row*>(vectors); }

  template <class Operation, class... Rows>
  static LP_INLINE Row map(Operation operation, const Rows&... rows) {
    Row out;
    LP_UNROLL
    for (int v = 0; v < panel_vectors; ++v) out.at[v] = in_register(operation(rows.at[v]...));
    return out;
  }

  // Writes its first `count` points, or all of them, to any address.
  LP_INLINE void store(real* to, int count) const {
    if (count >= panel_points) {
      LP_UNROLL
      for (int v = 0; v < panel_vectors; ++v) reinterpret_cast<unaligned_vec*>(to)[v] = at[v];
    } else {
      const Row copy = *this;  // or the row would live in memory on both paths
      __builtin_memcpy(to, &copy, count * sizeof(real));
    }
  }
};

// A layer's values for one tile of points: panel channel * groups + group.
struct Panels {
  vec* data;
  int stride;  // in vectors, from one panel to the next

  LP_INLINE vec* operator[](int panel) const { return data + panel * stride; }
  LP_INLINE Row* rows(int panel) const { return reinterpret_cast<Row*>((*this)[panel]); }
  LP_INLINE vec* row(int panel, int neuron) const {
    return (*this)[panel] + neuron * panel_vectors;
  }
  LP_INLINE real* points(int panel, int neuron) const {
    return reinterpret_cast<real*>(row(panel, neuron));
  }
};
