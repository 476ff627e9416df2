// A warp's matrix product, in tiles of 16 rows and 8 columns.
#pragma once
#include "cuda/config.h"

LP_INLINE int lane_row() { return thread() % 32 / 4; }
LP_INLINE int lane_in_quad() { return thread() % 4; }

// A thread's four numbers of one tile, laid out as mma() has them.
struct alignas(16) Quad {
  real at[4];

  static LP_INLINE int row(int element) { return lane_row() + element / 2 * 8; }
  static LP_INLINE int column(int element) { return 2 * lane_in_quad() + element % 2; }
};

// sums += A B, where A[row][k] = left(row, k) and B[k][column] = right(column, k).
// With `adjacent`, a lane takes neighbouring k, which it can read from both rows at once.
template <int depth, bool adjacent, int rows, int columns, class Left, class Right>
LP_INLINE void add_product(Quad (&sums)[rows][columns], Left left, Right right) {
  const auto each_tile = [&](auto body) {
    LP_UNROLL
    for (int m = 0; m < rows; ++m) {
      LP_UNROLL
      for (int n = 0; n < columns; ++n) body(sums[m][n].at, m, n);
    }
  };
  if constexpr (tensor_cores) {
#pragma unroll 4
    for (int start = 0; start < depth; start += 8) {
      const auto k = [&](int half) {
        return start + (adjacent ? 2 * lane_in_quad() + half : lane_in_quad() + 4 * half);
      };
      real a[rows][4], b[columns][2];
      LP_UNROLL
      for (int i = 0; i < 4 * rows; ++i)
        a[i / 4][i % 4] = left(i / 4 * 16 + i % 2 * 8 + lane_row(), k(i / 2 % 2));
      LP_UNROLL
      for (int i = 0; i < 2 * columns; ++i)
        b[i / 2][i % 2] = right(i / 2 * 8 + lane_row(), k(i % 2));
      each_tile([&](auto& sum, int m, int n) { mma(sum, a[m], b[n]); });
    }
  } else {
#pragma unroll 4
    for (int k = 0; k < depth; ++k)
      each_tile([&](auto& sum, int m, int n) {
        LP_UNROLL
        for (int e = 0; e < 4; ++e)
          sum[e] += left(m * 16 + Quad::row(e), k) * right(n * 8 + Quad::column(e), k);
      });
  }
}

// The sum over the lanes whose numbers differ only in the bits from `first` up to `end`.
template <int first, int end>
LP_INLINE real sum_lanes(real value) {
  LP_UNROLL
  for (int bit = first; bit < end; bit *= 2) value += __shfl_xor_sync(0xffffffff, value, bit);
  return value;
}
