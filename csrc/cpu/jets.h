// Loops over a layer's neurons around a jet's generated code.
#pragma once
#include "cpu/term_code.h"
#include "generated/program.h"

// How the backward pass carries a jet: its first `stem` channels, then a slope for each field in
// place of the leaves.
template <class Jet>
struct Backward {
  static constexpr int leaves = Jet::leaves > fields ? Jet::leaves : 0;
  static constexpr int slopes = leaves ? fields : 0;
  static constexpr int stem = Jet::channels - leaves, channels = stem + slopes;
};

// One vector from each of `count` places, `step` vectors apart.
template <int count>
struct Vectors {
  vec at[at_least_one(count)];

  Vectors() = default;
  LP_INLINE Vectors(const vec* from, int64 step) {
    LP_UNROLL
    for (int k = 0; k < count; ++k) at[k] = from[k * step];
  }
  LP_INLINE void store(vec* to, int64 step) const {
    LP_UNROLL
    for (int k = 0; k < count; ++k) to[k * step] = at[k];
  }
};

template <int count>
LP_INLINE vec dot(const vec* a, const vec* b, int b_step) {
  vec sum = a[0] * b[0];
  LP_UNROLL
  for (int k = 1; k < count; ++k) sum += a[k] * b[k * b_step];
  return sum;
}

// Calls body(at, step, mixes, leaf_weights) for each vector of `rows` neurons. In panels spaced
// like these, its channels lie `step` apart from `at`.
template <class Jet, class Body>
LP_INLINE void each_vector(const TilePoints tile, Panels like, int rows, Body body) {
  const int64 step = int64(tile.groups) * like.stride;
  for (int group = 0; group < tile.groups; ++group) {
    Vectors<Jet::mixes> mixes[panel_vectors];
    Vectors<fields * Backward<Jet>::leaves> weights[panel_vectors];
    LP_UNROLL
    for (int v = 0; v < panel_vectors; ++v) {
      mixes[v] = {tile.mixes[group] + v, panel_vectors};
      weights[v] = {tile.leaf_weights[group] + v, panel_vectors};
    }
    const int64 first = int64(group) * like.stride;
    for (int64 at = first; at < first + rows * panel_vectors; at += panel_vectors) {
      LP_UNROLL
      for (int v = 0; v < panel_vectors; ++v) body(at + v, step, mixes[v].at, weights[v].at);
    }
  }
}

template <class Jet>
void activate_tile(const TilePoints& tile, Panels values, Panels slopes) {
  const auto neuron = [=](int64 at, int64 step, const vec* mixes, const vec*) LP_ALWAYS {
    const Vectors<Jet::channels> z(values.data + at, step);
    const vec cosine = sine ? slopes.data[at] : vec{};
    Vectors<Jet::channels> out;
    activate<Jet>(z.at, cosine, mixes, out.at);
    out.store(values.data + at, step);
    if (!sine || !tile.keeps) return;
    activation_slope<Jet>(z.at, cosine, mixes, out.at);
    out.store(slopes.data + at, step);
  };
  each_vector<Jet>(tile, values, tile.width, neuron);
}

// The channels of the activation's slope, times `factor`. For tanh, that slope is 1 - h².
template <class Jet>
LP_INLINE void scaled_slope(const vec* kept, real factor, const vec* mixes, vec* slope) {
  if constexpr (sine) {
    LP_UNROLL
    for (int c = 0; c < Jet::channels; ++c) slope[c] = factor * kept[c];
  } else {
    const vec s[] = {factor - factor * kept[0] * kept[0], -2 * factor * kept[0],
                     splat(-2 * factor)};
    Jet::compose_quadratic(s, kept, mixes, slope);
  }
}

template <class Jet, class Back = Backward<Jet>>
void activate_tile_adjoint(const TilePoints& tile, Panels kept, real factor, Panels cotangent,
                           Panels out) {
  const auto neuron = [=](int64 at, int64 step, const vec* mixes, const vec* weights) LP_ALWAYS {
    const Vectors<Back::channels> carried(cotangent.data + at, step);
    vec slope[Jet::channels], g[Jet::channels], dz[Jet::channels];
    scaled_slope<Jet>(Vectors<Jet::channels>(kept.data + at, step).at, factor, mixes, slope);
    LP_UNROLL
    for (int c = 0; c < Back::stem; ++c) g[c] = carried.at[c];
    LP_UNROLL
    for (int leaf = 0; leaf < Back::leaves; ++leaf)
      g[Back::stem + leaf] = dot<fields>(carried.at + Back::stem, weights + leaf, Back::leaves);
    Jet::pull_back(slope, mixes, g, dz);
    LP_UNROLL
    for (int c = 0; c < Back::channels; ++c)
      out.data[at + c * step] = c < Back::stem ? dz[c] : slope[0] * carried.at[c];
  };
  each_vector<Jet>(tile, kept, tile.width, neuron);
}

template <class Jet, class Back = Backward<Jet>>
void contract(const TilePoints& tile, Panels values, int rows) {
  const auto neuron = [=](int64 at, int64 step, const vec*, const vec* weights) LP_ALWAYS {
    vec* first = values.data + at + Back::stem * step;
    const Vectors<Back::leaves> leaves(first, step);
    LP_UNROLL
    for (int f = 0; f < Back::slopes; ++f)
      first[f * step] = dot<Back::leaves>(leaves.at, weights + f * Back::leaves, 1);
  };
  each_vector<Jet>(tile, values, rows, neuron);
}
