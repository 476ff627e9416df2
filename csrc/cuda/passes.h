// The forward and backward passes of the routed network over one tile.
#pragma once
#include "cuda/fragment.h"
#include "cuda/weights.h"

// What a block keeps from tile to tile.
struct BlockState {
  const Job& job;
  Shared& shared;
  Weights weights;
  Quad* stash;  // each hidden layer's pre-activations, the routed sum, and that sum's cotangent
};
constexpr int routed_index = net().head(), routed_cotangent_index = routed_index + 1;
constexpr int stash_entries = routed_cotangent_index + 1;

// The next layer whose weights the backward pass reads, or the next tile's first.
LP_INLINE int wanted_below(int layer) {
  while (--layer > 0 && net().reads_inputs(layer)) {
  }
  return layer;
}

// sums += matrix * in, where `in` has `rows` rows and is read as zero beyond them.
template <class Jet, int rows, class Sums, class Matrix>
LP_INLINE void add_layer_product(Sums& sums, Matrix matrix, const real (*in)[stride]) {
  const int first = Tiling<Jet>::warp_first_column();
  add_product<(tensor_cores ? round_up(rows, 8) : rows), false>(
      sums, matrix,
      [&](int column, int k) { return rows % 8 == 0 || k < rows ? in[k][first + column] : 0; });
}

// From shared.features. Returns the shared rows that, after a barrier, hold the last hidden layer.
template <class Jet>
LP_INLINE const Rows<padded_width>& forward(BlockState& block) {
  Shared& shared = block.shared;
  Fragment<Jet> values, routed = {};
  int side = 0;
#pragma unroll 1
  for (int layer = 0; layer < net().head(); ++layer) {
    const LayerView view = block.weights.use(layer, layer + 1);
    const auto matrix = [&](int row, int k) { return view.weight(warp_first_row() + row, k); };
    values.each([&](int m, int n, int e) {
      values.tiles[m][n].at[e] = n % Jet::channels ? 0 : view.bias(values.row(m, e));
    });
    if (net().reads_inputs(layer))
      add_layer_product<Jet, inputs>(values.tiles, matrix, shared.features);
    else
      add_layer_product<Jet, round_up(width, 8)>(values.tiles, matrix, shared.layers[side]);
    values.settle();
    if constexpr (kind != Kind::evaluate) values.save(block.stash, layer);
    values.activate_in_place(shared);
    if (net().ends_input_network(layer)) {
      const real weight = block.weights.routing(layer / net().input_depth);
      values.each([&](int m, int n, int e) {
        routed.tiles[m][n].at[e] += weight * values.tiles[m][n].at[e];
      });
      if (layer + 1 < net().first_meta()) continue;
      values = routed;
      if constexpr (kind != Kind::evaluate) values.save(block.stash, routed_index);
    }
    side = 1 - side;
    values.store(shared.layers[side]);
  }
  return shared.layers[side];
}

// Fills shared.outputs, and ends with a barrier.
template <class Jet>
LP_INLINE void apply_head(BlockState& block, const Rows<padded_width>& hidden) {
  const int next = kind == Kind::evaluate ? 0 : wanted_below(net().head());
  const LayerView view = block.weights.use(net().head(), next);
  if (row_warp() == 0) {
    Quad sums[1][Tiling<Jet>::slots] = {};
    add_layer_product<Jet, round_up(width, 8)>(
        sums, [&](int row, int k) { return view.weight(row, k); }, hidden);
    LP_UNROLL
    for (int k = 0; k < 4 * Tiling<Jet>::slots; ++k) {
      const int n = k / 4, row = Quad::row(k % 4);
      const int column = Tiling<Jet>::warp_first_column() + n * 8 + Quad::column(k % 4);
      if (row < fields)
        block.shared.outputs[row][column] =
            sums[0][n].at[k % 4] + (n % Jet::channels ? 0 : view.bias(row));
    }
  }
  __syncthreads();
}

// Carries shared.output_cotangent down to each group that is trained. For a layer, the sink finds
// its cotangent in shared.layers[0] and its input in shared.layers[1], unless they are the
// network's outputs or features.
template <class Jet, class Sink>
LP_INLINE void backward(BlockState& block, const Sink& sink) {
  const Job& job = block.job;
  Shared& shared = block.shared;
  // Both are assigned on every path, or the compiler keeps their old values in registers too.
  Fragment<Jet> cotangent = {}, stashed = {};
#pragma unroll 1
  for (int layer = net().head(); layer >= 0; --layer) {
    const bool in_meta = layer >= net().first_meta(), thin = net().reads_inputs(layer);
    const int branch = layer / net().input_depth, first = branch * net().input_depth;
    real factor = 1;
    if (net().ends_input_network(layer)) {
      const bool routes = branch > 0 && job.trains(net().routing());
      const bool learns = job.trains_any(first, layer + 1);
      if (!routes && !learns) {
        layer = first;
        continue;
      }
      cotangent.restore(block.stash, routed_cotangent_index);
      stashed.restore(block.stash, layer);
      if (routes) sink.routing(branch, stashed.routing_slope(shared, cotangent));
      if (!learns) {
        layer = first;
        continue;
      }
      factor = block.weights.routing(branch);
    }
    if (layer < net().head()) {
      stashed.pull_back(shared, factor, cotangent);
      __syncthreads();
      cotangent.store(shared.layers[0]);
    }

    // The layer's input is requested first, so that it arrives during the product.
    const bool above_routed = layer == net().first_meta();
    if (thin)
      stashed = {};
    else
      stashed.restore(block.stash, above_routed ? routed_index : layer - 1);
    cotangent = {};
    const bool descends = in_meta ? job.trains_below(layer) : job.trains_any(first, layer);
    if (descends) {
      const LayerView view = block.weights.use(layer, wanted_below(layer));
      const auto transposed = [&](int row, int k) {
        return view.weight(k, warp_first_row() + row);
      };
      if (layer == net().head())
        add_layer_product<Jet, fields>(cotangent.tiles, transposed, shared.output_cotangent);
      else
        add_layer_product<Jet, round_up(width, 8)>(cotangent.tiles, transposed, shared.layers[0]);
      if (above_routed) cotangent.save(block.stash, routed_cotangent_index);
    }
    if (job.trains(layer)) {
      if (above_routed)
        stashed.store(shared.layers[1]);
      else if (!thin)
        stashed.store_activated(shared, shared.layers[1]);
      __syncthreads();
      sink.layer(layer);
    }
    if (!descends) layer = in_meta ? 0 : first;
  }
}
