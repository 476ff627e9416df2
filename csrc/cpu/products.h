// The three matrix products of a dense layer, on panels. They read the weights where they lie.
#pragma once
#include "cpu/simd.h"

enum class Product { plain, biased, transposed };

// out[row] = Σ_k a(row, k) in[k], for `rows` rows held in registers.
template <int rows, Product kind>
LP_INLINE void multiply_rows(const real* a, int64 stride, int depth, const real* bias,
                             const vec* in, vec* out) {
  constexpr bool transposed = kind == Product::transposed;
  const int64 row_step = transposed ? 1 : stride, depth_step = transposed ? stride : 1;
  const vec* const end = in + depth * panel_vectors;
  vec sums[rows][panel_vectors];
  const auto step = [&](bool first) LP_ALWAYS {
    vec held[panel_vectors];
    LP_UNROLL
    for (int v = 0; v < panel_vectors; ++v) held[v] = in_register(in[v]);
    LP_UNROLL
    for (int row = 0; row < rows; ++row) {
      const vec weight = splat(a[row * row_step]);
      LP_UNROLL
      for (int v = 0; v < panel_vectors; ++v)
        sums[row][v] = first ? weight * held[v] : sums[row][v] + weight * held[v];
    }
    a += depth_step, in += panel_vectors;
  };
  step(true);  // which spares zeroing the sums: a tenth of the time at width 16
  _Pragma("GCC unroll 1") while (in != end) step(false);
  LP_UNROLL
  for (int row = 0; row < rows; ++row, out += panel_vectors) {
    LP_UNROLL
    for (int v = 0; v < panel_vectors; ++v) {
      if constexpr (kind == Product::biased) sums[row][v] += bias[row];
      out[v] = sums[row][v];
    }
  }
}

// One panel of out = A in, where A [rows][depth] is `a`, or its transpose.
template <Product kind, int block = block_rows>
LP_INLINE void multiply_blocks(const real* a, int64 stride, int rows, int depth, const real* bias,
                               const vec* in, vec* out) {
  for (; rows >= block; rows -= block) {
    multiply_rows<block, kind>(a, stride, depth, bias, in, out);
    a += kind == Product::transposed ? block : block * stride, out += block * panel_vectors;
    if constexpr (kind == Product::biased) bias += block;
  }
  if constexpr (block > 1) multiply_blocks<kind, block / 2>(a, stride, rows, depth, bias, in, out);
}

// For the panels from `first` to `end`. The biases follow the matrix.
template <Product kind>
__attribute__((noinline)) void multiply(const real* a, int rows, int depth, Panels in, Panels out,
                                        int first, int end) {
  for (int panel = first; panel < end; ++panel)
    multiply_blocks<kind>(a, kind == Product::transposed ? rows : depth, rows, depth,
                          a + rows * depth, in[panel], out[panel]);
}

LP_INLINE real sum_lanes(vec values) {
  real parts[lanes];
  __builtin_memcpy(parts, &values, sizeof values);
  LP_UNROLL
  for (int half = lanes / 2; half > 0; half /= 2) {
    LP_UNROLL
    for (int lane = 0; lane < half; ++lane) parts[lane] += parts[lane + half];
  }
  return parts[0];
}

// Within each four lanes, picks lanes a, b, c, d of `left` (0 to 3) and `right` (4 to 7).
template <int a, int b, int c, int d, int... lane>
LP_INLINE vec shuffle_quads(vec left, vec right) {
  constexpr int done = sizeof...(lane);
  if constexpr (done < lanes) {
    constexpr auto at = [](int pick) { return done + pick % 4 + pick / 4 * lanes; };
    return shuffle_quads<a, b, c, d, lane..., at(a), at(b), at(c), at(d)>(left, right);
  } else {
#ifdef __clang__
    return __builtin_shufflevector(left, right, lane...);
#else
    return __builtin_shuffle(left, right, bits{lane...});
#endif
  }
}

// out[k] += the sum of the lanes of sums[k]. Four at once share their shuffles.
template <int count>
LP_INLINE void add_lane_sums(const vec (&sums)[count], real* out) {
  if constexpr (count == 4 && lanes >= 4) {
    const auto pair = [](vec a, vec b) {
      if constexpr (sizeof(real) == 4)
        return shuffle_quads<0, 4, 1, 5>(a, b) + shuffle_quads<2, 6, 3, 7>(a, b);
      else
        return shuffle_quads<0, 4, 2, 6>(a, b) + shuffle_quads<1, 5, 3, 7>(a, b);
    };
    const vec low = pair(sums[0], sums[1]), high = pair(sums[2], sums[3]);
    typedef real quad __attribute__((vector_size(4 * sizeof(real))));
    union {
      vec whole;
      quad quads[at_least_one(lanes / 4)];
    } all = {shuffle_quads<0, 1, 4, 5>(low, high) + shuffle_quads<2, 3, 6, 7>(low, high)};
    quad total;
    __builtin_memcpy(&total, out, sizeof total);
    LP_UNROLL
    for (int k = 0; k < lanes / 4; ++k) total += all.quads[k];
    __builtin_memcpy(out, &total, sizeof total);
  } else {
    LP_UNROLL
    for (int k = 0; k < count; ++k) out[k] += sum_lanes(sums[k]);
  }
}

// out[row][column] += the dot product of left's row and right's column, over all the panels.
template <int rows, int columns>
LP_INLINE void add_dot_block(const vec* left, int left_stride, const vec* right, int right_stride,
                             int panels, real* out, int out_stride) {
  // A wide network's gradient outgrows the cache, so the block below this one is fetched meanwhile.
  LP_UNROLL
  for (int row = rows; row < 2 * rows; ++row) __builtin_prefetch(out + int64(row) * out_stride);
  vec sums[rows][columns] = {};
  do {
    _Pragma("GCC unroll 1") for (int v = 0; v < panel_vectors; ++v) {
      vec held[rows];
      LP_UNROLL
      for (int row = 0; row < rows; ++row) held[row] = in_register(left[row * panel_vectors + v]);
      LP_UNROLL
      for (int column = 0; column < columns; ++column) {
        const vec value = in_register(right[column * panel_vectors + v]);
        LP_UNROLL
        for (int row = 0; row < rows; ++row) sums[row][column] += held[row] * value;
      }
    }
    left += left_stride, right += right_stride;
  } while (--panels);
  LP_UNROLL
  for (int row = 0; row < rows; ++row) add_lane_sums(sums[row], out + int64(row) * out_stride);
}

template <int rows, int block = 4>
LP_INLINE void add_dot_rows(const vec* left, int left_stride, const vec* right, int right_stride,
                            int panels, int columns, real* out, int out_stride) {
  for (; columns >= block; columns -= block, right += block * panel_vectors, out += block)
    add_dot_block<rows, block>(left, left_stride, right, right_stride, panels, out, out_stride);
  if constexpr (block > 1)
    add_dot_rows<rows, block / 2>(left, left_stride, right, right_stride, panels, columns, out,
                                  out_stride);
}

// out [rows][columns] += left rightᵀ, summed over the points of all the panels.
template <int block = vector_registers == 32 ? 4 : 3>
__attribute__((noinline)) void add_dots(Panels left, int rows, Panels right, int columns,
                                        int panels, real* out, int out_stride) {
  // A last row by itself would wait on its own sums, so the block before it is split too.
  for (; rows >= block && (block < 3 || rows != block + 1); rows -= block) {
    add_dot_rows<block>(left.data, left.stride, right.data, right.stride, panels, columns, out,
                        out_stride);
    left.data += block * panel_vectors, out += int64(block) * out_stride;
  }
  if constexpr (block > 1)
    if (rows) add_dots<(block + 1) / 2>(left, rows, right, columns, panels, out, out_stride);
}
