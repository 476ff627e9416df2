// Loops over a tile's points around the terms' generated code, and lists the program's entries.
#include "cpu/jets.h"

namespace {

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
