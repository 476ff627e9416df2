// One tile of one term. The passes are compiled once for each jet, not for each term. Thread p
// does the per-point work of point p.
#pragma once
#include "cuda/passes.h"
#include "cuda/sinks.h"

template <class Body>
LP_INLINE void with_term(int term, Body body) {
#define LP_TERM_CASE(index) \
  if (term == index) body(Term##index{});
  LP_EACH_TERM(LP_TERM_CASE)
}

template <class Jet>
class Tile {
  using T = Tiling<Jet>;

 public:
  LP_INLINE Tile(BlockState& block, int term, const Block& points, int64 first)
      : block(block),
        shared(block.shared),
        term(term),
        points(points),
        first(first),
        count(points.count - first < T::points ? points.count - first : T::points) {
    __syncthreads();  // the tile before may still be reading the features
    at_own_point([&](auto code, const real* values) {
      real features[inputs * T::channels], mixes[at_least_one(Jet::mixes)];
      code.prepare(values, features, mixes);
      scatter<inputs>(features, shared.features);
      LP_UNROLL
      for (int k = 0; k < Jet::mixes; ++k) shared.mixes[k][thread()] = mixes[k];
    });
  }

  // `out` is the place of the tile's first point in the task's output.
  LP_INLINE void evaluate(real* out) const {
    const Rows<padded_width>& hidden = forward<Jet>(block);
    if (block.job.mode == Mode::hidden) {
      __syncthreads();
      return write(hidden, width, out);
    }
    apply_head<Jet>(block, hidden);
    if (block.job.mode == Mode::fields) return write(shared.outputs, fields, out);
    write_residuals(out);
  }

  LP_INLINE void jacobian(real* out, real* rows, int residual_count) const {
    apply_head<Jet>(block, forward<Jet>(block));
    write_residuals(out);
#pragma unroll 1
    for (int chosen = 0; chosen < residual_count; ++chosen) {
      __syncthreads();
      seed([&](int residual, real) { return real(residual == chosen); });
      backward<Jet>(block,
                    JacobianSink<Jet>{block.job, shared, rows + chosen * points.count, count});
    }
  }

  LP_INLINE void train(real* gradient, real* loss) const {
    apply_head<Jet>(block, forward<Jet>(block));
    real squares = 0;
    seed([&](int, real residual) {
      squares += residual * residual;
      return 2 * residual;
    });
    const GradientSink<Jet> sink{block.job, shared, gradient};
    sink.add_block_sum(squares, loss);
    backward<Jet>(block, sink);
  }

 private:
  // Spare threads repeat the tile's first point, with no weight.
  LP_INLINE int64 own_point() const { return first + (thread() < count ? thread() : 0); }

  // Calls body(the term's code, the point's values).
  template <class Body>
  LP_INLINE void at_own_point(Body body) const {
    if (thread() >= T::points) return;
    with_term(term, [&](auto code) {
      using Term = decltype(code);
      if constexpr (Term::Jet::index == Jet::index) {
        real values[Term::columns + Term::constants];
        LP_UNROLL
        for (int k = 0; k < Term::columns; ++k)
          values[k] = points.values[Term::constants + k * points.count + own_point()];
        LP_UNROLL
        for (int k = 0; k < Term::constants; ++k) values[Term::columns + k] = points.values[k];
        if (thread() >= count) values[0] = 0;
        body(code, values);
      }
    });
  }

  // Calls body(the term's code, the point's values, the network's outputs, the residuals).
  template <class Body>
  LP_INLINE void with_residuals(Body body) const {
    at_own_point([&](auto code, const real* values) {
      real outputs[fields * T::channels], residuals[at_least_one(decltype(code)::residuals)];
      LP_UNROLL
      for (int k = 0; k < fields * T::channels; ++k)
        outputs[k] = shared.outputs[k / T::channels][T::column(thread(), k % T::channels)];
      code.residual(values, outputs, residuals);
      body(code, values, outputs, residuals);
    });
  }

  LP_INLINE void write_residuals(real* out) const {
    with_residuals([&](auto code, const real*, const real*, const real* residuals) {
      LP_UNROLL
      for (int k = 0; k < decltype(code)::residuals; ++k)
        if (thread() < count) out[k * points.count + thread()] = residuals[k];
    });
  }

  // Fills shared.output_cotangent, where residual k has the cotangent seed_of(k, its value).
  template <class Seed>
  LP_INLINE void seed(Seed seed_of) const {
    with_residuals([&](auto code, const real* values, const real* outputs, real* residuals) {
      real cotangent[fields * T::channels];
      LP_UNROLL
      for (int k = 0; k < decltype(code)::residuals; ++k) residuals[k] = seed_of(k, residuals[k]);
      code.adjoint(values, outputs, residuals, cotangent);
      scatter<fields>(cotangent, shared.output_cotangent);
    });
  }

  template <int rows>
  static LP_INLINE void scatter(const real* jets, Rows<rows>& to) {
    LP_UNROLL
    for (int k = 0; k < rows * T::channels; ++k)
      to[k / T::channels][T::column(thread(), k % T::channels)] = jets[k];
  }

  LP_INLINE void write(const real (*from)[stride], int rows, real* out) const {
    for (int item = thread(); item < rows * T::columns; item += threads) {
      const int point = item % T::points, k = item / T::points;
      if (point < count)
        out[k * points.count + point] = from[k / T::channels][T::column(point, k % T::channels)];
    }
  }

  BlockState& block;
  Shared& shared;
  const int term;
  const Block points;
  const int64 first;
  const int count;
};
