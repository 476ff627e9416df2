// A thread's share of one layer's values, in registers.
#pragma once
#include "cuda/product.h"

LP_INLINE int row_warp() { return thread() / 32 % row_warps; }
LP_INLINE int point_warp() { return thread() / 32 / row_warps; }
LP_INLINE int warp_first_row() { return row_warp() * row_tiles * 16; }

// How a jet's points fill a tile. Jets with few channels take more groups of eight points, but
// never more points than there are threads.
template <class Jet>
struct Tiling {
  static constexpr int channels = Jet::channels;
  static constexpr int groups = warp_slots / channels < 4 ? warp_slots / channels : 4;
  static constexpr int slots = groups * channels;
  static constexpr int points = point_warps * groups * 8, columns = points * channels;

  static LP_INLINE int column(int point, int channel) {
    return (point / 8 * channels + channel) * 8 + point % 8;
  }
  static LP_INLINE int warp_first_column() { return point_warp() * slots * 8; }
};

template <class Jet>
struct Fragment : Tiling<Jet> {
  using Tiling<Jet>::channels, Tiling<Jet>::groups, Tiling<Jet>::slots;
  Quad tiles[row_tiles][slots];

  // Calls body(m, n, e) for each element tiles[m][n].at[e], stepping n by `step`.
  template <int step = 1, class Body>
  static LP_INLINE void each(Body body) {
    LP_UNROLL
    for (int m = 0; m < row_tiles; ++m) {
      LP_UNROLL
      for (int n = 0; n < slots; n += step) {
        LP_UNROLL
        for (int e = 0; e < 4; ++e) body(m, n, e);
      }
    }
  }
  static LP_INLINE int row(int m, int e) { return warp_first_row() + m * 16 + Quad::row(e); }
  static LP_INLINE int point(int n, int e) {
    return (point_warp() * groups + n / channels) * 8 + Quad::column(e);
  }

  LP_INLINE void store(Rows<padded_width>& to) const {
    real* corner = own_corner(to);
    each([&](int m, int n, int e) { corner[offset(m, n, e)] = tiles[m][n].at[e]; });
  }

  // A thread reads back only what it saved itself, so the stash needs no barrier.
  static constexpr int stash_quads = row_tiles * warp_slots * threads;
  LP_INLINE void save(Quad* stash, int index) const {
    Quad* own = stash + (index * stash_quads + thread());
    LP_UNROLL
    for (int k = 0; k < row_tiles * slots; ++k) own[k * threads] = tiles[k / slots][k % slots];
  }
  LP_INLINE void restore(const Quad* stash, int index) {
    const Quad* own = stash + (index * stash_quads + thread());
    LP_UNROLL
    for (int k = 0; k < row_tiles * slots; ++k) tiles[k / slots][k % slots] = own[k * threads];
  }

  // Of pre-activations: a tanh is applied once, in place. A sine is left for each use, which
  // needs the cosine too.
  LP_INLINE void settle() {
    if constexpr (!sine)
      each<channels>([&](int m, int n, int e) { tiles[m][n].at[e] = tanh(tiles[m][n].at[e]); });
  }

  // Of settled pre-activations: turns them into the layer's output.
  LP_INLINE void activate_in_place(const Shared& shared) {
    each_output(shared, [&](int m, int n, int e, real value) { tiles[m][n].at[e] = value; });
  }

  // Of settled pre-activations: stores the layer's output, and keeps no copy in registers.
  LP_INLINE void store_activated(const Shared& shared, Rows<padded_width>& to) const {
    real* corner = own_corner(to);
    each_output(shared, [&](int m, int n, int e, real value) { corner[offset(m, n, e)] = value; });
  }

  // Of settled pre-activations: turns the output's cotangent into theirs, times `factor`.
  LP_INLINE void pull_back(const Shared& shared, real factor, Fragment& cotangent) const {
    each_jet(shared, [&](int m, int n, int e, const real* z, real cosine, const real* mixes) {
      real slope[channels], g[channels], dz[channels];
      LP_UNROLL
      for (int c = 0; c < channels; ++c) g[c] = factor * cotangent.tiles[m][n + c].at[e];
      activation_slope<Jet>(z, cosine, mixes, slope);
      Jet::pull_back(slope, mixes, g, dz);
      LP_UNROLL
      for (int c = 0; c < channels; ++c) cotangent.tiles[m][n + c].at[e] = dz[c];
    });
  }

  // Of settled pre-activations: for thread p, the sum of output * cotangent over the neurons and
  // channels of point p. A barrier.
  LP_INLINE real routing_slope(Shared& shared, const Fragment& cotangent) const {
    real sums[groups][2] = {};
    each_output(shared, [&](int m, int n, int e, real value) {
      sums[n / channels][e % 2] += value * cotangent.tiles[m][n].at[e];
    });
    __syncthreads();
    LP_UNROLL
    for (int k = 0; k < 2 * groups; ++k) {
      const real sum = sum_lanes<4, 32>(sums[k / 2][k % 2]);
      if (lane_row() == 0) shared.point_sums[row_warp()][point(k / 2 * channels, k % 2)] = sum;
    }
    __syncthreads();
    real total = 0;
    if (thread() < this->points)
      for (int warp = 0; warp < row_warps; ++warp) total += shared.point_sums[warp][thread()];
    return total;
  }

 private:
  static LP_INLINE real* own_corner(Rows<padded_width>& rows) {
    return &rows[row(0, 0)][Tiling<Jet>::warp_first_column() + Quad::column(0)];
  }
  static LP_INLINE int offset(int m, int n, int e) {
    return (m * 16 + e / 2 * 8) * stride + n * 8 + e % 2;
  }

  template <class Body>
  LP_INLINE void each_output(const Shared& shared, Body body) const {
    each_jet(shared, [&](int m, int n, int e, const real* z, real cosine, const real* mixes) {
      real h[channels];
      activate<Jet>(z, cosine, mixes, h);
      LP_UNROLL
      for (int c = 0; c < channels; ++c) body(m, n + c, e, h[c]);
    });
  }

  template <class Body>
  LP_INLINE void each_jet(const Shared& shared, Body body) const {
    each<channels>([&](int m, int n, int e) {
      real z[channels], mixes[at_least_one(Jet::mixes)], cosine = 0;
      LP_UNROLL
      for (int c = 0; c < channels; ++c) z[c] = tiles[m][n + c].at[e];
      LP_UNROLL
      for (int k = 0; k < Jet::mixes; ++k) mixes[k] = shared.mixes[k][point(n, e)];
      // sincos() would carry a slow path for huge angles into every call.
      if constexpr (sine) sincospi(z[0] * real(0.318309886183790671538), &z[0], &cosine);
      body(m, n, e, z, cosine, mixes);
    });
  }
};
