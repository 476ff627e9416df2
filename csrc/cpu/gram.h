// rows rowsᵀ for the normal equations, on the runtime's threads: a BLAS would bring its own to
// fight over the same cores.
#pragma once
#include "cpu/products.h"

// The products go through the rows a chunk at a time, so that a block of rows stays in the first
// cache, and the strips that it meets in the second.
constexpr int gram_chunk = 192, gram_band = 64;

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
      prefetch(chunk_of(column + 2), depth);
      _Pragma("GCC unroll 8") for (int k = 0; k < depth; ++k) to[k * panel_points] =
          chunk_of(column)[k];
    }
    for (int row = 0; row < below; row += block_rows) {
      const int height = least(below - row, block_rows);
      for (int strip = 0; strip < strips && strip * panel_points < row + height; ++strip) {
        if (strip < block_rows) prefetch(chunk_of(row + block_rows + strip), depth);
        multiply_blocks<Product::accumulated>(chunk_of(row), length, height, depth, nullptr,
                                              packed[strip], sums(row, strip));
      }
    }
  }
  // In bands of rows, so that both the entries and their images are written in long runs.
  for (int top = 0; top < below; top += gram_band) {
    const int end = least(top + gram_band, below);
    for (int strip = 0, left = 0; left < least(width, end); ++strip, left += panel_points) {
      const int from = top > left ? top : left, columns = least(width - left, panel_points);
      Row band[gram_band];
      for (int64 row = from; row < end; ++row) {
        band[row - top] = *reinterpret_cast<const Row*>(sums(row, strip));
        band[row - top].store(out + row * count + left, columns);
      }
      for (int64 column = 0; column < columns; ++column)
        for (int row = from; row < end; ++row)
          out[(left + column) * count + row] = reinterpret_cast<real*>(&band[row - top])[column];
    }
  }
}
