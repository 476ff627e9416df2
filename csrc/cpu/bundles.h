// The products of long rows with each other, a chunk of their length at a time.
//
// Where additions have units of their own, half the terms go in pairs, by Winograd's identity
//   a₁b₁ + a₂b₂ = (a₁ ± b₂)(b₁ ± a₂) ∓ a₁a₂ ∓ b₁b₂.
// The last two products, summed along a row, are its *excess*, which is found once. That is as
// accurate as plain products if the rows are of one size, and if the signs alternate so that the
// excess stays small.
#pragma once
#include <math.h>

#include "cpu/simd.h"

#if defined(__FMA__) && (defined(__znver3__) || defined(__znver4__) || defined(__znver5__))
constexpr bool spare_adders = true;

// The pairs need every register, and a compiler that is free to reorder these spills some.
LP_INLINE void add_product(vec& sum, vec a, vec b) {
  if constexpr (sizeof(real) == 4)
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  else
    asm volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}
#else
constexpr bool spare_adders = false;

LP_INLINE void add_product(vec& sum, vec a, vec b) { sum += a * b; }
#endif

// A chunk of some rows, one in each lane.
struct Bundle {
  static constexpr int capacity = vector_bytes == 64 ? 128 : 256;
  static constexpr int run = 8;  // terms: a pair, two plain ones, and again with the other sign

  vec terms[capacity], norms, excess;

  // Takes `depth` terms of each row, and zeros up to a whole run. The rows that lie `ahead` of
  // these are fetched meanwhile.
  void fill(const real* const (&rows)[lanes], int depth, int64 ahead) {
    const auto gathered = [&](int k) LP_ALWAYS {
      vec term = {};
      LP_UNROLL
      for (int lane = 0; lane < lanes; ++lane) term[lane] = rows[lane][k];
      return term;
    };
    vec squares[4] = {};
    int k = 0;
    while (k + run <= depth) {
      LP_UNROLL
      for (int lane = 0; lane < lanes; ++lane) __builtin_prefetch(rows[lane] + ahead + k);
      LP_UNROLL
      for (int j = 0; j < run; ++j, ++k) {
        const vec term = terms[k] = gathered(k);
        squares[j % 4] += term * term;
      }
    }
    for (; k < depth || k % run; ++k) {
      const vec term = terms[k] = k < depth ? gathered(k) : vec{};
      squares[0] += term * term;
    }
    if constexpr (spare_adders) normalise(k, squares[0] + squares[1] + squares[2] + squares[3]);
  }

 private:
  void normalise(int depth, vec squares) {
    for (int lane = 0; lane < lanes; ++lane) norms[lane] = sqrt(squares[lane]);
    const vec factors = norms > 0 ? 1 / norms : vec{};
    vec sum = {};
    for (vec* term = terms; term < terms + depth; term += run) {
      LP_UNROLL
      for (int k = 0; k < run; ++k) term[k] *= factors;
      sum += term[0] * term[1] - term[4] * term[5];
    }
    excess = sum;
  }
};

// The products of `block_rows` rows with a strip of others, the columns, summed in registers.
class BundleProducts {
  static constexpr int vectors = spare_adders ? 2 : 3;

 public:
  static constexpr int strip = vectors * lanes;

  // Adds those of the rows from `top` and the columns from `left` to `out`.
  static __attribute__((noinline)) void add(const Bundle* bundles, int depth, unsigned top,
                                            unsigned left, real* out, int64 stride) {
    const Bundle *const rows = bundles + top / lanes, *const columns = bundles + left / lanes;
    const unsigned lane = top % lanes;
    LP_UNROLL
    for (int r = 0; r < block_rows; ++r) prefetch(out + r * stride, strip + 1);
    BundleProducts block(reinterpret_cast<const real*>(rows->terms) + lane, columns->terms);
    _Pragma("GCC unroll 1") for (int k = 0; k < depth; k += spare_adders ? Bundle::run : 1) {
      if constexpr (spare_adders) {
        block.add_pair<true>(), block.add_one(), block.add_one();
        block.add_pair<false>(), block.add_one();
      }
      block.add_one();
    }
    LP_UNROLL
    for (int r = 0; r < block_rows; ++r, out += stride) {
      LP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        vec sum = block.sums[r][v];
        if constexpr (spare_adders) {
          const Bundle &own = rows[r / lanes], &other = columns[v];
          const unsigned at = lane + r % lanes;
          sum = (sum - (other.excess + own.excess[at])) * other.norms * own.norms[at];
        }
        reinterpret_cast<unaligned_vec*>(out)[v] += sum;
      }
    }
  }

 private:
  LP_INLINE BundleProducts(const real* rows, const vec* columns) : rows(rows), columns(columns) {
    LP_UNROLL
    for (int k = 0; k < block_rows * vectors; ++k) sums[k / vectors][k % vectors] = vec{};
  }

  // The k-th of the terms that are still to add.
  LP_INLINE vec row(int r, int k) const {
    constexpr int step = sizeof(Bundle) / sizeof(real);
    return in_register(splat(rows[r / lanes * step + k * lanes + r % lanes]));
  }
  LP_INLINE vec column(int v, int k) const {
    return in_register(columns[v * sizeof(Bundle) / sizeof(vec) + k]);
  }

  LP_INLINE void add_one() {
    vec b[vectors];
    LP_UNROLL
    for (int v = 0; v < vectors; ++v) b[v] = column(v, 0);
    LP_UNROLL
    for (int r = 0; r < block_rows; ++r) {
      const vec a = row(r, 0);
      LP_UNROLL
      for (int v = 0; v < vectors; ++v) add_product(sums[r][v], a, b[v]);
    }
    rows += lanes, ++columns;
  }

  template <bool plus>
  LP_INLINE void add_pair() {
    vec b1[vectors], b2[vectors];
    LP_UNROLL
    for (int v = 0; v < vectors; ++v) b1[v] = column(v, 0), b2[v] = column(v, 1);
    LP_UNROLL
    for (int r = 0; r < block_rows; ++r) {
      const vec a1 = row(r, 0), a2 = row(r, 1);
      LP_UNROLL
      for (int v = 0; v < vectors; ++v)
        add_product(sums[r][v], plus ? a1 + b2[v] : a1 - b2[v], plus ? b1[v] + a2 : b1[v] - a2);
    }
    rows += 2 * lanes, columns += 2;
  }

  const real* rows;
  const vec* columns;
  vec sums[block_rows][vectors];
};
