// rows rowsᵀ for the normal equations, on the runtime's threads: a BLAS would bring its own to
// fight over the same cores.
#pragma once
#include "cpu/products.h"

// The products go through the rows a chunk at a time, so that a block of rows stays in the first
// cache, and the strips that it meets in the second.
constexpr int gram_chunk = 8192 / vector_bytes;

inline int64 gram_scratch_bytes(int count, int strips) {
  return int64(strips) * (gram_chunk + count + block_rows) * panel_vectors * sizeof(vec);
}

// Fills `strips` strips of columns from `first`, on and below the diagonal, and their mirror image.
inline void gram_columns(const real* rows, int count, int length, int first, int strips,
                         void* scratch, real* out) {
  const int below = count - first, width = least(below, strips * panel_points);
  rows += int64(first) * length, out += int64(first) * count + first;
  __builtin_memset(scratch, 0, gram_scratch_bytes(below, strips));
  const Panels packed{static_cast<vec*>(scratch), gram_chunk * panel_vectors};
  const Panels blocks{packed[strips], block_rows * panel_vectors};  // in the order of their use
  const auto sums = [&](int row, int strip) {
    return blocks.row(row / block_rows * strips + strip, row % block_rows);
  };
  for (int start = 0; start < length; start += gram_chunk) {
    const int depth = least(length - start, gram_chunk);
    const auto chunk_of = [&](int64 row) { return rows + row * length + start; };
    for (int column = 0; column < width; ++column) {
      real* to = packed.points(column / panel_points, 0) + column % panel_points;
      for (int k = 0; k < depth; ++k) to[k * panel_points] = chunk_of(column)[k];
    }
    for (int row = 0; row < below; row += block_rows) {
      const int height = least(below - row, block_rows);
      for (int strip = 0; strip < strips && strip * panel_points < row + height; ++strip)
        multiply_blocks<Product::accumulated>(chunk_of(row), length, height, depth, nullptr,
                                              packed[strip], sums(row, strip));
    }
  }
  for (int strip = 0; strip < strips; ++strip)
    for (int64 left = strip * panel_points, row = left; row < below; ++row) {
      const real* found = reinterpret_cast<const real*>(sums(row, strip));
      for (int64 column = left; column < least(left + panel_points, row + 1); ++column)
        out[row * count + column] = out[column * count + row] = found[column - left];
    }
}
