// rows rowsᵀ for the normal equations. torch has no symmetric product, and SciPy's would bring
// another pool of threads to fight over the same cores.
#pragma once
#include "cpu/products.h"

// Fills the strip of columns from `first`, on and below the diagonal, and its mirror image.
// `scratch` holds `count` rows of the strip.
inline void gram_strip(const real* rows, int count, int length, int first, void* scratch,
                       real* out) {
  constexpr int chunk = 16384 / (panel_vectors * vector_bytes);  // half of a first-level cache
  const int below = count - first, width = below < panel_points ? below : panel_points;
  const real* strip = rows + int64(first) * length;
  vec packed[chunk * panel_vectors], *sums = static_cast<vec*>(scratch);
  __builtin_memset(sums, 0, sizeof(vec) * below * panel_vectors);
  for (int start = 0; start < length; start += chunk) {
    const int depth = length - start < chunk ? length - start : chunk;
    for (int column = 0; column < panel_points; ++column) {
      const real* from = strip + int64(column < width ? column : 0) * length + start;
      for (int k = 0; k < depth; ++k)
        reinterpret_cast<real*>(packed)[k * panel_points + column] = from[k];
    }
    multiply_blocks<Product::accumulated>(strip + start, length, below, depth, nullptr, packed,
                                          sums);
  }
  for (int64 row = first; row < count; ++row)
    for (int64 column = first; column < first + width; ++column)
      out[row * count + column] = out[column * count + row] =
          reinterpret_cast<real*>(sums)[(row - first) * panel_points + column - first];
}
