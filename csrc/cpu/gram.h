// rows rowsᵀ for the normal equations, on the runtime's threads: a BLAS would bring its own to
// fight over the same cores.
#pragma once
#include "cpu/products.h"

// Some strips of columns, from the diagonal down. The products take the rows a chunk at a time, so
// that a block of rows stays in the first cache, and the strips that it meets in the second.
class GramStrips {
  static constexpr int chunk = 192, band = 64;

 public:
  static int64 scratch_bytes(int count, int strips) {
    return int64(strips) * (chunk + count + block_rows) * sizeof(Row);
  }

  // Fills `strips` strips from the column `first`, and their mirror image.
  static void fill(const real* rows, int count, int length, int first, int strips, void* scratch,
                   real* out) {
    const GramStrips part(count - first, strips, scratch);
    for (int start = 0; start < length; start += chunk)
      part.add(rows + int64(first) * length + start, length, least(length - start, chunk));
    for (int top = 0; top < part.height; top += band)
      part.write_band(top, out + int64(first) * count + first, count);
  }

 private:
  GramStrips(int height, int strips, void* scratch)
      : height(height),
        width(least(height, strips * panel_points)),
        strips(strips),
        packed{static_cast<vec*>(scratch), chunk * panel_vectors},
        blocks{packed[strips], block_rows * panel_vectors} {
    __builtin_memset(scratch, 0, scratch_bytes(height, strips));
  }

  // The blocks lie in the order of their use.
  vec* sums(int row, int strip) const {
    return blocks.row(row / block_rows * strips + strip, row % block_rows);
  }

  void add(const real* rows, int64 stride, int depth) const {
    for (int column = 0; column < width; ++column) {
      const real* from = rows + column * stride;
      real* to = packed.points(column / panel_points, 0) + column % panel_points;
      prefetch(from + 2 * stride, depth);
#pragma GCC unroll 8
      for (int k = 0; k < depth; ++k) to[k * panel_points] = from[k];
    }
    for (int row = 0; row < height; row += block_rows) {
      const int count = least(height - row, block_rows);
      for (int strip = 0; strip < strips && strip * panel_points < row + count; ++strip) {
        if (strip < block_rows) prefetch(rows + (row + block_rows + strip) * stride, depth);
        multiply_blocks<Product::accumulated>(rows + row * stride, stride, count, depth, nullptr,
                                              packed[strip], sums(row, strip));
      }
    }
  }

  // A band of rows at a time, so that the image too is written in long runs.
  void write_band(int top, real* out, int64 stride) const {
    const int end = least(top + band, height);
    for (int strip = 0, left = 0; left < least(width, end); ++strip, left += panel_points) {
      const int first = top > left ? top : left, columns = least(width - left, panel_points);
      Row rows[band];
      for (int row = first; row < end; ++row) {
        rows[row - top] = Row::of(sums(row, strip));
        rows[row - top].store(out + row * stride + left, columns);
      }
      for (int column = 0; column < columns; ++column)
        for (int row = first; row < end; ++row)
          out[(left + column) * stride + row] = rows[row - top].at[column / lanes][column % lanes];
    }
  }

  const int height, width, strips;
  const Panels packed, blocks;
};
