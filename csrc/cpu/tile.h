// Takes one tile of points through the routed network, the residual and back, within the cache.
#pragma once
#include "cpu/activations.h"
#include "cpu/products.h"
#include "cpu/term_code.h"

// Hands out scratch memory. Over no memory it only measures.
struct Arena {
  vec* memory;
  int64 used = 0;

  // Panels are an odd number of cache lines apart, so that channels never share a cache set.
  static int stride(int rows) {
    constexpr int line = 64 / vector_bytes;
    return ((rows * panel_vectors + line - 1) / line | 1) * line;
  }
  Panels take(int panels, int rows) {
    const Panels taken{memory ? memory + used : nullptr, stride(rows)};
    used += int64(panels) * taken.stride;
    return taken;
  }
};

class Tile {
 public:
  // Enough panels to pay for the sums across lanes, and few enough to stay in the cache.
  static int groups_for(const TermCode& code) { return (6 + code.channels - 1) / code.channels; }

  Tile(const Job& job, const TermCode& code, const real* weights, Arena& arena)
      : job(job), net(job.layout), code(code), weights(weights) {
    const int groups = groups_for(code), panels = groups * code.channels;
    points = {groups, net.width, arena.take(groups, code.columns + code.constants),
              arena.take(groups, code.mixes)};
    features = arena.take(panels, net.inputs);
    outputs = arena.take(panels, net.outputs);
    output_cotangent = arena.take(panels, net.outputs);
    residuals = arena.take(groups, code.residuals);
    seeds = arena.take(groups, code.residuals);
    routed = arena.take(panels, net.width);
    for (Panels& buffer : work) buffer = arena.take(panels, net.width);
    // With no backward pass, every layer can use the same memory.
    stash_panels = panels + (job.sine ? groups : 0);
    const bool keeps = job.mode >= Mode::jacobian && job.trains_below(net.routing());
    layer_step = keeps ? stash_panels + panels : 0;
    layers = arena.take(stash_panels + panels + layer_step * (net.head() - 1), net.width);
  }

  // Takes up to a tile of points from `first`. Spare lanes repeat a point, with no weight.
  void load(const Block& block, int64 first) {
    const int64 left = block.count - first, most = groups_for(code) * panel_points;
    count = left < most ? left : most;
    points.groups = (count + panel_points - 1) / panel_points;
    const real* columns = block.values + code.constants + first;
    for (int group = 0; group < points.groups; ++group) {
      for (int k = 0; k < code.columns; ++k) {
        const real* from = columns + k * block.count + group * panel_points;
        real* to = points.values.points(group, k);
        copy_points(to, from, filled(group));
        for (int p = filled(group); p < panel_points; ++p) to[p] = k == 0 ? 0 : from[0];
      }
      for (int k = 0; k < code.constants; ++k)
        for (int v = 0; v < panel_vectors; ++v)
          points.values.row(group, code.columns + k)[v] = splat(block.values[k]);
    }
    code.prepare(points, features);
  }

  // Returns the last hidden layer.
  Panels forward() {
    for (int layer = 0; layer < net.head(); ++layer) {
      preactivate(layer);
      code.activate(points, stash(layer), output(layer));
      if (layer >= net.input_depth && net.ends_input_network(layer))
        route(routing_weight(layer / net.input_depth), output(layer));
    }
    return input(net.head());
  }

  Panels apply_head(Panels hidden) {
    dense(net.head(), hidden, outputs);
    return outputs;
  }

  // Leaves the weighted residuals in `residuals`.
  void evaluate_residuals(const Block& block, int64 first) {
    apply_head(forward());
    if (block.base)
      each_row(outputs, net.outputs, code.channels, [&](int row, int group, real* values) {
        const real* base = block.base + row * block.count + first + group * panel_points;
        for (int p = 0; p < panel_points; ++p) values[p] += base[p < filled(group) ? p : 0];
      });
    code.residual(points, outputs, residuals);
  }

  // Writes [row * channels + channel][point], with `stride` between those rows.
  void store(Panels from, int rows, int channels, real* to, int64 stride) const {
    each_row(from, rows, channels, [&](int row, int group, const real* values) {
      copy_points(to + row * stride + group * panel_points, values, filled(group));
    });
  }

  // Carries the cotangents `seeds` of the residuals down to each group that is trained, and there
  // calls sink.layer(layer, cotangent, input) or sink.routing(branch, cotangent, activations).
  template <class Sink>
  void backward(Sink sink) {
    code.residual_adjoint(points, outputs, seeds, output_cotangent);
    const Panels routed_cotangent = work[2];
    Panels cotangent = output_cotangent;
    for (int layer = net.head(); layer >= net.first_meta(); --layer) {
      if (job.trains(layer)) sink.layer(layer, cotangent, input(layer));
      if (!job.trains_below(layer)) return;
      if (layer > net.first_meta()) cotangent = descend(layer, cotangent);
    }
    dense_adjoint(net.first_meta(), cotangent, routed_cotangent);
    for (int branch = net.branches - 1; branch >= 0; --branch) {
      const int first = branch * net.input_depth, last = first + net.input_depth - 1;
      if (branch > 0 && job.trains(net.routing()))
        sink.routing(branch, routed_cotangent, output(last));
      for (int layer = last; job.trains_any(first, layer + 1); --layer) {
        if (layer < last)
          cotangent = descend(layer + 1, cotangent);
        else
          code.activate_adjoint(points, stash(last), routing_weight(branch), routed_cotangent,
                                cotangent = work[last % 2]);
        if (job.trains(layer)) sink.layer(layer, cotangent, input(layer));
      }
    }
  }

  int groups() const { return points.groups; }
  int panels() const { return points.groups * code.channels; }
  int filled(int group) const {
    const int left = count - group * panel_points;
    return left < panel_points ? left : panel_points;
  }
  static LP_INLINE void copy_points(real* to, const void* from, int count) {
    if (count == panel_points)
      __builtin_memcpy(to, from, panel_points * sizeof(real));
    else
      __builtin_memcpy(to, from, count * sizeof(real));
  }

  const Job& job;
  const Layout net;
  const TermCode& code;
  Panels residuals, seeds;

 private:
  Stash stash(int layer) const { return {layers[layer * layer_step], layers.stride}; }
  // The first input network writes straight into the routed sum.
  Panels output(int layer) const {
    if (layer == net.input_depth - 1) return routed;
    return {layers[layer * layer_step + stash_panels], layers.stride};
  }
  Panels input(int layer) const {
    if (net.reads_inputs(layer)) return features;
    return layer == net.first_meta() ? routed : output(layer - 1);
  }
  real routing_weight(int branch) const {
    return branch ? weights[net.start(net.routing()) + branch - 1] : 1;
  }

  template <class Body>
  void each_row(Panels buffer, int rows, int channels, Body body) const {
    for (int row = 0; row < rows; ++row)
      for (int c = 0; c < channels; ++c)
        for (int group = 0; group < points.groups; ++group)
          body(row * channels + c, group, buffer.points(group * channels + c, row));
  }

  void dense(int layer, Panels in, Panels out) const {
    const int rows = net.fan_out(layer), depth = net.fan_in(layer);
    const real *matrix = weights + net.start(layer), *bias = matrix + rows * depth;
    for (int group = 0, panel = 0; group < points.groups; ++group)
      for (int c = 0; c < code.channels; ++c, ++panel)
        multiply<Product::plain>(matrix, rows, depth, c ? nullptr : bias, in[panel], out[panel]);
  }

  void dense_adjoint(int layer, Panels in, Panels out) const {
    const real* matrix = weights + net.start(layer);
    for (int panel = 0; panel < panels(); ++panel)
      multiply<Product::transposed>(matrix, net.width, net.fan_out(layer), nullptr, in[panel],
                                    out[panel]);
  }

  // From the cotangent of a layer's pre-activations to that of the layer below.
  Panels descend(int layer, Panels cotangent) const {
    const Panels below = work[(layer - 1) % 2];
    dense_adjoint(layer, cotangent, below);
    code.activate_adjoint(points, stash(layer - 1), 1, below, below);
    return below;
  }

  void route(real weight, Panels values) const {
    for (int panel = 0, end = net.width * panel_vectors; panel < panels(); ++panel) {
      vec* __restrict sums = routed[panel];
      const vec* terms = values[panel];
      for (int at = 0; at < end; ++at) sums[at] += weight * terms[at];
    }
  }

  // Fills the layer's stash.
  void preactivate(int layer) const {
    const Stash z = stash(layer);
    dense(layer, input(layer), z);
    for (int group = 0; group < points.groups; ++group) {
      Row* values = reinterpret_cast<Row*>(z[group * code.channels]);
      Row* cosines = reinterpret_cast<Row*>(z[panels() + group]);
      if (job.sine)
        for (int at = 0; at < net.width; ++at) row_sincos(values[at], values[at], cosines[at]);
      else
        for (int at = 0; at < net.width; ++at) values[at] = row_tanh(values[at]);
    }
  }

  const real* weights;
  int count = 0, stash_panels, layer_step;
  TilePoints points;
  Panels features, outputs, output_cotangent, routed, work[3], layers;
};
