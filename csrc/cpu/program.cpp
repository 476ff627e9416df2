// Loops over a tile around one program's generated per-point code.
#include "generated/program.h"

#include "cpu/term_code.h"

namespace {

// How the backward pass carries a jet: its first `stem` channels, then a channel for each field.
template <class Jet>
struct Backward {
  static constexpr int leaves = Jet::leaves > fields ? Jet::leaves : 0,
                       slopes = leaves ? fields : 0;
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
    for (int64 at = group * like.stride, end = at + rows * panel_vectors; at < end;
         at += panel_vectors) {
      LP_UNROLL
      for (int v = 0; v < panel_vectors; ++v) body(at + v, step, mixes[v].at, weights[v].at);
    }
  }
}

template <class Jet>
void activate_tile(const TilePoints& tile, Panels values, Panels slopes) {
  each_vector<Jet>(tile, values, tile.width,
                   [=](int64 at, int64 step, const vec* mixes, const vec*) LP_ALWAYS {
                     const Vectors<Jet::channels> z(values.data + at, step);
                     const vec cosine = sine ? slopes.data[at] : vec{};
                     Vectors<Jet::channels> out;
                     activate<Jet>(z.at, cosine, mixes, out.at);
                     out.store(values.data + at, step);
                     if (!sine || !tile.keeps) return;
                     activation_slope<Jet>(z.at, cosine, mixes, out.at);
                     out.store(slopes.data + at, step);
                   });
}

template <class Jet, class Back = Backward<Jet>>
void activate_tile_adjoint(const TilePoints& tile, Panels kept, real factor, Panels cotangent,
                           Panels out) {
  each_vector<Jet>(tile, kept, tile.width,
                   [=](int64 at, int64 step, const vec* mixes, const vec* weights) LP_ALWAYS {
                     const Vectors<Jet::channels> h(kept.data + at, step);
                     const Vectors<Back::channels> carried(cotangent.data + at, step);
                     vec slope[Jet::channels], g[Jet::channels], dz[Jet::channels];
                     if constexpr (sine) {
                       LP_UNROLL
                       for (int c = 0; c < Jet::channels; ++c) slope[c] = factor * h.at[c];
                     } else {
                       const vec s[] = {factor - factor * h.at[0] * h.at[0], -2 * factor * h.at[0],
                                        splat(-2 * factor)};
                       Jet::compose_quadratic(s, h.at, mixes, slope);
                     }
                     LP_UNROLL
                     for (int c = 0; c < Back::stem; ++c) g[c] = carried.at[c];
                     LP_UNROLL
                     for (int leaf = 0; leaf < Back::leaves; ++leaf)
                       g[Back::stem + leaf] =
                           dot<fields>(carried.at + Back::stem, weights + leaf, Back::leaves);
                     Jet::pull_back(slope, mixes, g, dz);
                     LP_UNROLL
                     for (int c = 0; c < Back::channels; ++c)
                       out.data[at + c * step] = c < Back::stem ? dz[c] : slope[0] * carried.at[c];
                   });
}

template <class Jet, class Back = Backward<Jet>>
void contract(const TilePoints& tile, Panels values, int rows) {
  each_vector<Jet>(
      tile, values, rows, [=](int64 at, int64 step, const vec*, const vec* weights) LP_ALWAYS {
        vec* first = values.data + at + Back::stem * step;
        const Vectors<Back::leaves> leaves(first, step);
        LP_UNROLL
        for (int f = 0; f < Back::slopes; ++f)
          first[f * step] = dot<Back::leaves>(leaves.at, weights + f * Back::leaves, 1);
      });
}

struct Point {
  int groups, group, lane;

  LP_INLINE real& of(Panels panels, int row, int channel = 0) const {
    return panels.points(channel * groups + group, row)[lane];
  }
};

// One point's numbers in `rows` rows of `channels` panels, in the generated code's order.
template <int rows, int channels = 1>
struct PointValues {
  real at[at_least_one(rows * channels)];

  PointValues() = default;
  LP_INLINE PointValues(Panels from, Point point) {
    LP_UNROLL
    for (int k = 0; k < rows * channels; ++k) at[k] = point.of(from, k / channels, k % channels);
  }
  LP_INLINE void store(Panels to, Point point) const {
    LP_UNROLL
    for (int k = 0; k < rows * channels; ++k) point.of(to, k / channels, k % channels) = at[k];
  }
};

// Calls body(point, values) for each point, in a loop that the compiler can vectorise.
template <class Term, class Body>
LP_INLINE void each_point(const TilePoints tile, Body body) {
  for (int group = 0; group < tile.groups; ++group) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#pragma GCC unroll 1
#endif
    for (int lane = 0; lane < panel_points; ++lane) {
      const Point point{tile.groups, group, lane};
      body(point, PointValues<Term::columns + Term::constants>(tile.values, point).at);
    }
  }
}

template <class Term>
void prepare(const TilePoints& tile, Panels features) {
  each_point<Term>(tile, [features, to = tile.mixes](Point point, const real* values) {
    PointValues<inputs, Term::Jet::channels> jets;
    PointValues<Term::Jet::mixes> mixes;
    Term::prepare(values, jets.at, mixes.at);
    jets.store(features, point);
    mixes.store(to, point);
  });
}

template <class Term>
using Outputs = PointValues<fields, Term::Jet::channels>;

template <class Term>
void residual(const TilePoints& tile, Panels outputs, Panels out) {
  each_point<Term>(tile, [=](Point point, const real* values) {
    PointValues<Term::residuals> residuals;
    Term::residual(values, Outputs<Term>(outputs, point).at, residuals.at);
    residuals.store(out, point);
  });
}

template <class Term, class Back = Backward<typename Term::Jet>>
void residual_adjoint(const TilePoints& tile, Panels outputs, Panels seeds, Panels out) {
  each_point<Term>(tile, [=, weights = tile.leaf_weights](Point point, const real* values) {
    Outputs<Term> cotangent;
    Term::adjoint(values, Outputs<Term>(outputs, point).at,
                  PointValues<Term::residuals>(seeds, point).at, cotangent.at);
    LP_UNROLL
    for (int f = 0; f < fields; ++f) {
      const real* own = cotangent.at + f * Term::Jet::channels;
      LP_UNROLL
      for (int c = 0; c < Back::channels; ++c)
        point.of(out, f, c) = c < Back::stem ? own[c] : c - Back::stem == f;
      LP_UNROLL
      for (int leaf = 0; leaf < Back::leaves; ++leaf)
        point.of(weights, f * Back::leaves + leaf) = own[Back::stem + leaf];
    }
  });
}

template <class Term, class Jet = typename Term::Jet>
constexpr TermCode code_of() {
  return {Jet::channels,   Backward<Jet>::channels, Jet::mixes,
          Term::residuals, Term::columns,           Term::constants,
          prepare<Term>,   activate_tile<Jet>,      activate_tile_adjoint<Jet>,
          contract<Jet>,   residual<Term>,          residual_adjoint<Term>};
}

}  // namespace

#define LP_CODE_OF(index) code_of<Term##index>(),
extern "C" __attribute__((visibility("default")))
const TermCode lampinn_program[] = {LP_EACH_TERM(LP_CODE_OF)};
