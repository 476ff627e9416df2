// Loops over a tile around one program's generated per-point code.
#include "generated/program.h"

#include "cpu/term_code.h"

namespace {

// Calls body(panel, at, z, cosine, mixes) for each vector of each neuron.
template <class Jet, class Body>
LP_INLINE void each_neuron(const TilePoints& tile, Stash stash, Body body) {
  const int groups = tile.groups, end = tile.width * panel_vectors;
  for (int group = 0; group < groups; ++group) {
    const vec* cosines = stash[groups * Jet::channels + group];
    const vec* group_mixes = tile.mixes[group];
    for (int64 at = 0, v = 0; at < end; ++at, v = v == panel_vectors - 1 ? 0 : v + 1) {
      vec mixes[at_least_one(Jet::mixes)], z[Jet::channels];
      LP_UNROLL
      for (int k = 0; k < Jet::mixes; ++k) mixes[k] = group_mixes[k * panel_vectors + v];
      LP_UNROLL
      for (int c = 0; c < Jet::channels; ++c) z[c] = stash[group * Jet::channels + c][at];
      body(group * Jet::channels, at, z, sine ? cosines[at] : vec{}, mixes);
    }
  }
}

template <class Jet>
void activate_tile(const TilePoints& tile, Stash stash, Panels out) {
  each_neuron<Jet>(tile, stash,
                   [=](int panel, int64 at, const vec* z, vec cosine, const vec* mixes) {
                     vec h[Jet::channels];
                     activate<Jet>(z, cosine, mixes, h);
                     LP_UNROLL
                     for (int c = 0; c < Jet::channels; ++c) out[panel + c][at] = h[c];
                   });
}

template <class Jet>
void activate_tile_adjoint(const TilePoints& tile, Stash stash, real factor, Panels cotangent,
                           Panels out) {
  const auto with_factor = [&](auto factor) {
    each_neuron<Jet>(tile, stash,
                     [=](int panel, int64 at, const vec* z, vec cosine, const vec* mixes) {
                       vec g[Jet::channels], dz[Jet::channels];
                       LP_UNROLL
                       for (int c = 0; c < Jet::channels; ++c)
                         g[c] = factor() * cotangent[panel + c][at];
                       activate_adjoint<Jet>(z, cosine, mixes, g, dz);
                       LP_UNROLL
                       for (int c = 0; c < Jet::channels; ++c) out[panel + c][at] = dz[c];
                     });
  };
  if (factor == 1)
    with_factor([] { return real(1); });  // which costs no products
  else
    with_factor([factor] { return factor; });
}

// One point's numbers in `rows` rows of `channels` panels, in the generated code's order.
template <int rows, int channels = 1>
struct PointValues {
  real at[at_least_one(rows * channels)];

  PointValues() = default;
  LP_INLINE PointValues(Panels from, int group, int point) {
    LP_UNROLL
    for (int k = 0; k < rows * channels; ++k)
      at[k] = from.points(group * channels + k % channels, k / channels)[point];
  }
  LP_INLINE void store(Panels to, int group, int point) const {
    LP_UNROLL
    for (int k = 0; k < rows * channels; ++k)
      to.points(group * channels + k % channels, k / channels)[point] = at[k];
  }
};

// Calls body(group, point, values) for each point, in a loop that the compiler can vectorise.
template <class Term, class Body>
LP_INLINE void each_point(const TilePoints tile, Body body) {
  for (int group = 0; group < tile.groups; ++group) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#pragma GCC unroll 1
#endif
    for (int point = 0; point < panel_points; ++point)
      body(group, point,
           PointValues<Term::columns + Term::constants>(tile.values, group, point).at);
  }
}

template <class Term>
void prepare(const TilePoints& tile, Panels features) {
  each_point<Term>(tile, [features, to = tile.mixes](int group, int point, const real* values) {
    PointValues<inputs, Term::Jet::channels> jets;
    PointValues<Term::Jet::mixes> mixes;
    Term::prepare(values, jets.at, mixes.at);
    jets.store(features, group, point);
    mixes.store(to, group, point);
  });
}

template <class Term>
using Outputs = PointValues<fields, Term::Jet::channels>;

template <class Term>
void residual(const TilePoints& tile, Panels outputs, Panels out) {
  each_point<Term>(tile, [=](int group, int point, const real* values) {
    PointValues<Term::residuals> residuals;
    Term::residual(values, Outputs<Term>(outputs, group, point).at, residuals.at);
    residuals.store(out, group, point);
  });
}

template <class Term>
void residual_adjoint(const TilePoints& tile, Panels outputs, Panels seeds, Panels out) {
  each_point<Term>(tile, [=](int group, int point, const real* values) {
    Outputs<Term> cotangent;
    Term::adjoint(values, Outputs<Term>(outputs, group, point).at,
                  PointValues<Term::residuals>(seeds, group, point).at, cotangent.at);
    cotangent.store(out, group, point);
  });
}

template <class Term, class Jet = typename Term::Jet>
constexpr TermCode code_of() {
  return {Jet::channels,
          Jet::mixes,
          Term::residuals,
          Term::columns,
          Term::constants,
          prepare<Term>,
          activate_tile<Jet>,

          activate_tile_adjoint<Jet>,
          residual<Term>,
          residual_adjoint<Term>};
}

}  // namespace

#define LP_CODE_OF(index) code_of<Term##index>(),
extern "C" __attribute__((visibility("default")))
const TermCode lampinn_program[] = {LP_EACH_TERM(LP_CODE_OF)};
