// What the backward pass leaves at each layer: a sum over the points, or a row for each point.
#pragma once
#include "cpu/tile.h"

// Point by point, the sum of a * b over `count` rows of each, which lie so many vectors apart.
LP_INLINE Row point_dots(const vec* a, int64 a_step, const vec* b, int64 b_step, int count) {
  Row sums = Row::map([](vec a, vec b) { return a * b; }, Row::of(a), Row::of(b));
  while (--count)
    sums = Row::map([](vec sum, vec a, vec b) { return sum + a * b; }, sums, Row::of(a += a_step),
                    Row::of(b += b_step));
  return sums;
}

LP_INLINE Row routing_slopes(const Tile& tile, int group, Panels cotangent, Panels hidden) {
  Row sums = {};
  for (int panel = group; panel < tile.backward_panels(); panel += tile.groups())
    sums = Row::map(
        [](vec sum, vec more) { return sum + more; }, sums,
        point_dots(cotangent[panel], panel_vectors, hidden[panel], panel_vectors, tile.net.width));
  return sums;
}

struct GradientSink {
  const Tile& tile;
  real* gradient;

  void layer(int layer, Panels cotangent, Panels input) const {
    const int rows = tile.net.fan_out(layer), columns = tile.net.fan_in(layer);
    real* out = gradient + tile.job.slots[layer];
    // So many of the input's rows at a time stay in the first cache while all the cotangent's pass.
    const int panels = tile.backward_panels(), most = (32 + panels - 1) / panels * 4;
    for (int first = 0; first < columns; first += most)
      add_dots(cotangent, rows, Panels{input.row(0, first), input.stride},
               least(columns - first, most), panels, out + first, columns);
    add_biases<4>(cotangent, 0, rows, out + rows * columns);
  }

  void routing(int branch, Panels cotangent, Panels hidden) const {
    vec total = {};
    for (int group = 0; group < tile.groups(); ++group)
      for (const vec sum : routing_slopes(tile, group, cotangent, hidden).at) total += sum;
    gradient[tile.job.slots[tile.net.routing()] + branch - 1] += sum_lanes(total);
  }

 private:
  template <int block>
  void add_biases(Panels cotangent, int row, int rows, real* out) const {
    for (; row + block <= rows; row += block) {
      vec sums[block] = {};
      for (int panel = 0; panel < tile.groups(); ++panel) {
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
    const int channels = tile.code.backward_channels, groups = tile.groups();
    int column = tile.job.slots[layer];
    for (int j = 0; j < fan_out; ++j)
      for (int i = 0; i < fan_in; ++i)
        write(column++, [=](int group) {
          return point_dots(cotangent.row(group, j), groups * cotangent.stride, input.row(group, i),
                            groups * input.stride, channels);
        });
    for (int j = 0; j < fan_out; ++j)
      write(column++, [=](int group) { return Row::of(cotangent.row(group, j)); });
  }

  void routing(int branch, Panels cotangent, Panels hidden) const {
    write(tile.job.slots[tile.net.routing()] + branch - 1,
          [&](int group) { return routing_slopes(tile, group, cotangent, hidden); });
  }

 private:
  template <class OfGroup>
  LP_INLINE void write(int column, OfGroup of_group) const {
    real* to = rows + column * tile.job.rows;
    prefetch(to + 8 * tile.job.rows, tile.count());  // too many columns for the processor to follow
    for (int group = 0, left = tile.count(); left > 0; ++group, left -= panel_points)
      of_group(group).store(to + group * panel_points, left);
  }
};
