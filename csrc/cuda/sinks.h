// What the backward pass leaves at each layer: a sum over the points, or a row for each point.
#pragma once
#include "cuda/fragment.h"

// Adds to the block's own partial gradient. One thread owns each number, so the order is fixed.
template <class Jet>
struct GradientSink {
  const Job& job;
  Shared& shared;
  real* gradient;

  LP_INLINE void layer(int layer) const {
    real* out = gradient + job.slots[layer];
    real* biases = out + net().fan_out(layer) * net().fan_in(layer);
    if (layer == net().head()) {
      add_thin_product<fields>(shared.layers[1], shared.output_cotangent, out, 1, width);
      add_biases<fields>(shared.output_cotangent, biases);
      return;
    }
    if (net().reads_inputs(layer))
      add_thin_product<inputs>(shared.layers[0], shared.features, out, inputs, 1);
    else
      add_square_product(out);
    add_biases<width>(shared.layers[0], biases);
  }

  LP_INLINE void routing(int branch, real point_slope) const {
    add_block_sum(point_slope, gradient + job.slots[net().routing()] + branch - 1);
  }

  // Needs a barrier between one call and the next.
  LP_INLINE void add_block_sum(real value, real* to) const {
    value = sum_lanes<1, 32>(value);
    if (thread() % 32 == 0) shared.warp_sums[thread() / 32] = value;
    __syncthreads();
    if (thread() != 0) return;
    for (int warp = 1; warp < threads / 32; ++warp) value += shared.warp_sums[warp];
    add_to(to, value);
  }

 private:
  static constexpr int columns = Tiling<Jet>::columns;

  LP_INLINE void add_square_product(real* out) const {
    constexpr int tiles = padded_width / 8, each = tiles / point_warps;
    constexpr int span = each >= 4 && tiles % 4 == 0 ? 4 : each >= 2 ? 2 : 1;
#pragma unroll 1
    for (int first = point_warp() * span * 8; first < width; first += point_warps * span * 8) {
      Quad sums[row_tiles][span] = {};
      add_product<columns, true>(
          sums, [&](int row, int k) { return shared.layers[0][warp_first_row() + row][k]; },
          [&](int column, int k) { return shared.layers[1][first + column][k]; });
      const int top = Fragment<Jet>::row(0, 0), left = first + Quad::column(0);
      real* corner = out + (top * width + left);
      LP_UNROLL
      for (int k = 0; k < row_tiles * span * 4; ++k) {
        const int m = k / 4 / span, n = k / 4 % span, e = k % 4;
        const int down = m * 16 + e / 2 * 8, across = n * 8 + e % 2;
        if (width == padded_width || (top + down < width && left + across < width))
          add_to(corner + (down * width + across), sums[m][n].at[e]);
      }
    }
  }

  // Calls body(row, valid) with four lanes to a row, in whole warps.
  template <int rows, class Body>
  static LP_INLINE void each_row(Body body) {
    for (int row = thread() / 4; row < round_up(rows, 8); row += threads / 4)
      body(row < rows ? row : 0, row < rows && lane_in_quad() == 0);
  }

  // out[row * row_step + k * thin_step] += wide[row] · thin[k]
  template <int count>
  static LP_INLINE void add_thin_product(const Rows<padded_width>& wide, const Rows<count>& thin,
                                         real* out, int row_step, int thin_step) {
    each_row<width>([&](int row, bool writes) {
      real sums[count] = {};
#pragma unroll 8
      for (int start = 0; start < columns; start += 8) {
        const int column = start + 2 * lane_in_quad();
        LP_UNROLL
        for (int k = 0; k < count; ++k)
          sums[k] +=
              wide[row][column] * thin[k][column] + wide[row][column + 1] * thin[k][column + 1];
      }
      LP_UNROLL
      for (int k = 0; k < count; ++k) {
        const real sum = sum_lanes<1, 4>(sums[k]);
        if (writes) add_to(out + row * row_step + k * thin_step, sum);
      }
    });
  }

  template <int rows>
  static LP_INLINE void add_biases(const real (*cotangent)[stride], real* out) {
    each_row<rows>([&](int row, bool writes) {
      real sum = 0;
      LP_UNROLL
      for (int start = 0; start < columns; start += 8 * Jet::channels)
        sum += cotangent[row][start + 2 * lane_in_quad()] +
               cotangent[row][start + 2 * lane_in_quad() + 1];
      sum = sum_lanes<1, 4>(sum);
      if (writes) add_to(out + row, sum);
    });
  }
};

template <class Jet>
struct JacobianSink {
  const Job& job;
  const Shared& shared;
  real* rows;  // column 0 of the tile's first point
  int count;

  // Neighbouring threads take neighbouring points, which lie side by side in the Jacobian.
  LP_INLINE void layer(int layer) const {
    using T = Tiling<Jet>;
    const int fan_out = net().fan_out(layer), fan_in = net().fan_in(layer);
    const real(*cotangent)[stride] =
        layer == net().head() ? shared.output_cotangent : shared.layers[0];
    const real(*input)[stride] = net().reads_inputs(layer) ? shared.features : shared.layers[1];
    for (int item = thread(); item < fan_out * T::points; item += threads) {
      const int j = item / T::points, point = item % T::points;
      if (point >= count) continue;
      real g[T::channels], *out = rows + job.slots[layer] * job.rows + point;
      LP_UNROLL
      for (int c = 0; c < T::channels; ++c) g[c] = cotangent[j][T::column(point, c)];
      out[(fan_out * fan_in + j) * job.rows] = g[0];
      for (int i = 0; i < fan_in; ++i) {
        real sum = 0;
        LP_UNROLL
        for (int c = 0; c < T::channels; ++c) sum += g[c] * input[i][T::column(point, c)];
        out[(j * fan_in + i) * job.rows] = sum;
      }
    }
  }

  LP_INLINE void routing(int branch, real point_slope) const {
    const int column = job.slots[net().routing()] + branch - 1;
    if (thread() < count) rows[column * job.rows + thread()] = point_slope;
  }
};
