// What the backward pass leaves at each layer: a sum over the points, or a row for each point.
#pragma once
#include "cpu/tile.h"

// One group's sums, point by point, of a * b over the channels and over `rows` neurons.
struct PointDots {
  vec sums[panel_vectors] = {};

  LP_INLINE void add(const vec* a, int a_stride, const vec* b, int b_stride, int channels) {
    for (int c = 0; c < channels; ++c, a += a_stride, b += b_stride) {
      LP_UNROLL
      for (int v = 0; v < panel_vectors; ++v) sums[v] += a[v] * b[v];
    }
  }
};

LP_INLINE PointDots routing_slopes(const Tile& tile, int group, Panels cotangent, Panels hidden) {
  PointDots dots;
  for (int panel = group * tile.code.channels; panel < (group + 1) * tile.code.channels; ++panel)
    dots.add(cotangent[panel], panel_vectors, hidden[panel], panel_vectors, tile.net.width);
  return dots;
}

struct GradientSink {
  const Tile& tile;
  real* gradient;

  void layer(int layer, Panels cotangent, Panels input) const {
    const int rows = tile.net.fan_out(layer), columns = tile.net.fan_in(layer);
    real* out = gradient + tile.job.slots[layer];
    add_dots(cotangent, rows, input, columns, tile.panels(), out, columns);
    add_biases<4>(cotangent, 0, rows, out + rows * columns);
  }

  void routing(int branch, Panels cotangent, Panels hidden) const {
    vec total = {};
    for (int group = 0; group < tile.groups(); ++group)
      for (const vec sum : routing_slopes(tile, group, cotangent, hidden).sums) total += sum;
    gradient[tile.job.slots[tile.net.routing()] + branch - 1] += sum_lanes(total);
  }

 private:
  template <int block>
  void add_biases(Panels cotangent, int row, int rows, real* out) const {
    for (; row + block <= rows; row += block) {
      vec sums[block] = {};
      for (int panel = 0; panel < tile.panels(); panel += tile.code.channels) {
        LP_UNROLL
        for (int k = 0; k < block * panel_vectors; ++k)
          sums[k / panel_vectors] += cotangent.row(panel, row)[k];
      }
      add_lane_sums(sums, out + row);
    }
    if constexpr (block > 1) add_biases<1>(cotangent, row, rows, out);
  }
};

struct JacobianSink {
  const Tile& tile;
  real* rows;  // column 0 of the tile's first point

  void layer(int layer, Panels cotangent, Panels input) const {
    const int fan_out = tile.net.fan_out(layer), fan_in = tile.net.fan_in(layer);
    const int channels = tile.code.channels, groups = tile.groups(), slot = tile.job.slots[layer];
    for (int j = 0; j < fan_out; ++j) {
      for (int i = 0; i < fan_in; ++i)
        for (int group = 0; group < groups; ++group) {
          PointDots dots;
          dots.add(cotangent.row(group * channels, j), cotangent.stride,
                   input.row(group * channels, i), input.stride, channels);
          write(slot + j * fan_in + i, group, dots.sums);
        }
      for (int group = 0; group < groups; ++group)
        write(slot + fan_out * fan_in + j, group, cotangent.row(group * channels, j));
    }
  }

  void routing(int branch, Panels cotangent, Panels hidden) const {
    const int column = tile.job.slots[tile.net.routing()] + branch - 1;
    for (int group = 0; group < tile.groups(); ++group)
      write(column, group, routing_slopes(tile, group, cotangent, hidden).sums);
  }

 private:
  LP_INLINE void write(int column, int group, const vec* values) const {
    real* to = rows + column * tile.job.rows + group * panel_points;
    Tile::copy_points(to, values, tile.filled(group));
  }
};
