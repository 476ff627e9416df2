// Takes one tile of points through the routed network, the residual and back, within the cache.
#pragma once
#include "cpu/activations.h"
#include "cpu/products.h"
#include "cpu/term_code.h"

// Hands out scratch memory. Over no memory it only measures.
struct Arena {
  vec* memory;
  int64 used = 0;

  // Panels are an odd number of cache lines apart, and several lines from any multiple of 32, so
  // that the same few rows of each do not crowd into the same cache sets.
  static int stride(int rows) {
    constexpr int line = 64 / vector_bytes;
    const int lines = (rows * panel_vectors + line - 1) / line;
    return (lines % 32 ? lines | 1 : lines + 9) * line;
  }
  Panels take(int panels, int rows) {
    const Panels taken{memory ? memory + used : nullptr, stride(rows)};
    used += int64(panels) * taken.stride;
    return taken;
  }
};

class Tile {
 public:
  // In groups of points: enough panels to pay for the sums across lanes, or for visiting each
  // column of a Jacobian, and few enough to stay in the cache.
  static int capacity(const Job& job, const TermCode& code) {
    return ((job.mode == Mode::jacobian ? 16 : 8) + code.channels - 1) / code.channels;
  }

  Tile(const Job& job, const TermCode& code, const real* weights, Arena& arena)
      : job(job), net(job.layout), code(code), weights(weights) {
    const int groups = capacity(job, code), panels = groups * code.channels;
    points.width = net.width;
    points.keeps = job.mode >= Mode::jacobian && job.trains_below(net.routing());
    points.values = arena.take(groups, code.columns + code.constants);
    points.mixes = arena.take(groups, code.mixes);
    points.leaf_weights = arena.take(groups, net.outputs * code.channels);
    features = arena.take(panels, net.inputs);
    outputs = arena.take(panels, net.outputs);
    output_cotangent = arena.take(panels, net.outputs);
    residuals = arena.take(groups, code.residuals);
    seeds = arena.take(groups, code.residuals);
    routed = arena.take(panels, net.width);
    for (Panels& buffer : work) buffer = arena.take(panels, net.width);
    layers = arena.take(points.keeps ? panels * net.head() * (1 + job.sine) : 0, net.width);
  }

  // Takes these groups of the block's points. Spare lanes repeat a point, with no weight.
  void load(const Block& block, int64 first, int groups) {
    loaded = least<int64>(block.count - first, groups * panel_points);
    points.groups = groups;
    const real* columns = block.values + code.constants + first;
    for (int group = 0; group < points.groups; ++group) {
      for (int k = 0; k < code.columns; ++k) {
        const real* from = columns + k * block.count + group * panel_points;
        real* to = points.values.points(group, k);
        const int end = filled(group);
        for (int p = 0; p < end; ++p) to[p] = from[p];
        for (int p = end; p < panel_points; ++p) to[p] = k == 0 ? 0 : from[0];
      }
      for (int k = 0; k < code.constants; ++k)
        for (int v = 0; v < panel_vectors; ++v)
          points.values.row(group, code.columns + k)[v] = splat(block.values[k]);
    }
  }

  // Returns the last hidden layer.
  Panels forward() {
    code.prepare(points, features);
    for (int layer = 0; layer < net.head(); ++layer) {
      dense(layer, input(layer), output(layer));
      activate(output(layer), slopes(layer));
      if (net.ends_input_network(layer)) route(layer / net.input_depth, output(layer));
    }
    return input(net.head());
  }

  Panels apply_head(Panels hidden) {
    dense(net.head(), hidden, outputs);
    return outputs;
  }

  // Leaves the weighted residuals in `residuals`.
  void evaluate_residuals() { code.residual(points, apply_head(forward()), residuals); }

  // Writes [row * channels + channel][point], with `stride` between those rows.
  void store(Panels from, int rows, int channels, real* to, int64 stride) const {
    for (int row = 0; row < rows; ++row)
      for (int c = 0; c < channels; ++c, to += stride)
        for (int group = 0; group < points.groups; ++group)
          from.rows(c * points.groups + group)[row].store(to + group * panel_points, filled(group));
  }

  // Carries the cotangents `seeds` of the residuals down to each group that is trained, and there
  // calls sink.layer(layer, cotangent, input) or sink.routing(branch, cotangent, activations).
  // If `contracts()`, that spoils what the forward pass left.
  template <class Sink>
  void backward(Sink sink) {
    code.residual_adjoint(points, outputs, seeds, output_cotangent);
    Panels cotangent = output_cotangent;
    for (int layer = net.head(); layer >= net.first_meta(); --layer) {
      cotangent = descend(sink, layer, cotangent, job.trains_below(layer));
      if (!job.trains_below(layer)) return;
    }
    const Panels routed_cotangent = cotangent;
    contract(features, net.inputs);  // once, as the input networks share them
    for (int branch = net.branches - 1; branch >= 0; --branch) {
      const int first = branch * net.input_depth, last = first + net.input_depth - 1;
      if (job.trains_any(first, last + 1))
        code.activate_adjoint(points, kept(last), routing_weight(branch), routed_cotangent,
                              cotangent = work[last % 2]);
      if (branch > 0 && job.trains(net.routing())) {
        contract(output(last), net.width);
        sink.routing(branch, routed_cotangent, output(last));
      }
      for (int layer = last; job.trains_any(first, layer + 1); --layer)
        cotangent = descend(sink, layer, cotangent, job.trains_any(first, layer));
    }
  }

  bool contracts() const { return code.backward_channels < code.channels; }
  int count() const { return loaded; }
  int groups() const { return points.groups; }
  int panels() const { return points.groups * code.channels; }
  int backward_panels() const { return points.groups * code.backward_channels; }

  const Job& job;
  const Layout net;
  const TermCode& code;
  Panels residuals, seeds;

 private:
  int filled(int group) const { return least(loaded - group * panel_points, panel_points); }

  // With no backward pass, the layers take turns in the same memory, and the first input network
  // begins the routed sum in place.
  Panels output(int layer) const {
    if (points.keeps) return {layers[layer * panels()], layers.stride};
    return layer == net.input_depth - 1 ? routed : work[layer % 2];
  }
  Panels slopes(int layer) const {
    return points.keeps && job.sine ? output(net.head() + layer) : work[2];
  }
  Panels kept(int layer) const { return job.sine ? slopes(layer) : output(layer); }
  Panels input(int layer) const {
    if (net.reads_inputs(layer)) return features;
    return layer == net.first_meta() ? routed : output(layer - 1);
  }
  real routing_weight(int branch) const {
    return branch ? weights[net.start(net.routing()) + branch - 1] : 1;
  }

  void dense(int layer, Panels in, Panels out) const {
    const int rows = net.fan_out(layer), depth = net.fan_in(layer);
    const real* matrix = weights + net.start(layer);
    multiply<Product::biased>(matrix, rows, depth, in, out, 0, groups());
    multiply<Product::plain>(matrix, rows, depth, in, out, groups(), panels());
  }

  void activate(Panels values, Panels slopes) const {
    for (int group = 0; group < points.groups; ++group) {
      Row *z = values.rows(group), *cosines = slopes.rows(group);
      if (job.sine)
        for (int at = 0; at < net.width; ++at) row_sincos(z[at], z[at], cosines[at]);
      else
        for (int at = 0; at < net.width; ++at) z[at] = row_tanh(z[at]);
    }
    if (code.channels > 1) code.activate(points, values, slopes);
  }

  // Hands the cotangent of a layer's pre-activations to the sink and, if `further`, returns that of
  // the layer below, or of the routed sum.
  template <class Sink>
  Panels descend(Sink sink, int layer, Panels cotangent, bool further) const {
    const bool routes = layer == net.first_meta();
    const Panels below = work[routes ? 2 : (layer + 1) % 2];
    if (further) {
      multiply<Product::transposed>(weights + net.start(layer), net.width, net.fan_out(layer),
                                    cotangent, below, 0, backward_panels());
      if (!routes) code.activate_adjoint(points, kept(layer - 1), 1, below, below);
    }
    if (job.trains(layer)) {
      if (!net.reads_inputs(layer)) contract(input(layer), net.width);
      sink.layer(layer, cotangent, input(layer));
    }
    return below;
  }

  void contract(Panels values, int rows) const {
    if (contracts()) code.contract(points, values, rows);
  }

  void route(int branch, Panels values) const {
    if (values.data == routed.data) return;
    const real weight = routing_weight(branch);
    const auto add = [=](vec sum, vec term) { return branch ? sum + weight * term : term; };
    for (int panel = 0, count = panels(), width = net.width; panel < count; ++panel) {
      Row *sums = routed.rows(panel), *terms = values.rows(panel);
      for (int at = 0; at < width; ++at) sums[at] = Row::map(add, sums[at], terms[at]);
    }
  }

  const real* weights;
  int loaded = 0;
  TilePoints points;
  Panels features, outputs, output_cotangent, routed, work[3], layers;
};
