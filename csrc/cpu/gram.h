// rows rowsᵀ for the normal equations, on the runtime's threads: a BLAS would bring its own to
// fight over the same cores.
//
// Where additions have units of their own, half the terms go in pairs, by Winograd's identity
//   a₁b₁ + a₂b₂ = (a₁ ± b₂)(b₁ ± a₂) ∓ a₁a₂ ∓ b₁b₂.
// The last two products, summed along a row, are its *excess*, which is found once. That is as
// accurate as plain products if the rows are of one size, and if the signs alternate so that the
// excess stays small.
#pragma once
#include <math.h>

#include "cpu/engine.h"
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

// The rows are taken a chunk of their length at a time. A strip of columns then stays in the first
// cache, and the part of the rows that passes it in the second.
class Gram {
  static constexpr int chunk = vector_bytes == 64 ? 128 : 256;
  static constexpr int run = 8;  // terms: a pair, two plain ones, and again with the other sign
  static constexpr int strip_vectors = spare_adders ? 2 : 3, strip = strip_vectors * lanes;

  // A chunk of some rows, one in each lane, each over its own norm.
  struct Bundle {
    vec terms[chunk], norms, excess;
  };

 public:
  static int64 scratch_bytes(int count) { return bundle_count(count) * sizeof(Bundle); }

  static void fill(const real* rows, int count, int64 length, real* out, void* scratch,
                   Workers workers) {
    // Each thread gets several parts. An entry's sum has the same order however they are cut.
    const int part = least(count / (64 * workers.threads) + 1, 6) * 16;
    const int parts = divide_up(count, part), bundles = bundle_count(count);
    if (count < 80) workers.threads = 1;  // handing the bundles over would take longer
    Gram gram{static_cast<Bundle*>(scratch), out, count};
    const auto each_part = [&](auto step) {
      workers.each(parts, [&](int at) { (gram.*step)(at * part, least(count, (at + 1) * part)); });
    };
    each_part(&Gram::clear);
    for (int64 start = 0; start < length; start += chunk) {
      const int depth = least<int64>(chunk, length - start);
      gram.depth = divide_up(depth, run) * run;
      workers.each(parts, [&](int at) {
        for (int index = bundles * at / parts; index < bundles * (at + 1) / parts; ++index)
          gram.pack(index, rows + start, length, depth);
      });
      each_part(&Gram::add);
    }
    each_part(&Gram::mirror);
  }

 private:
  Gram(Bundle* bundles, real* out, int count) : bundles(bundles), out(out), count(count) {}

  // Enough for the last strip and the last block to be whole.
  static int bundle_count(int count) { return divide_up(count + strip + block_rows, lanes); }

  void clear(int first, int end) const {
    for (int row = first, left = first / strip * strip; row < end; ++row)
      __builtin_memset(out + row * count + left, 0, (count - left) * sizeof(real));
  }

  void pack(int index, const real* rows, int64 stride, int filled) const {
    Bundle& bundle = bundles[index];
    const real* from[lanes];
    for (int lane = 0; lane < lanes; ++lane)
      from[lane] = rows + least<int64>(index * lanes + lane, count - 1) * stride;
    const auto gathered = [&](int k) LP_ALWAYS {
      vec terms = {};
      LP_UNROLL
      for (int lane = 0; lane < lanes; ++lane) terms[lane] = from[lane][k];
      return terms;
    };
    vec squares[4] = {};
    const int whole = filled / run * run;
    for (int k = 0; k < whole; k += run) {
      LP_UNROLL
      for (int lane = 0; lane < lanes; ++lane)
        __builtin_prefetch(from[lane] + 2 * lanes * stride + k);
      LP_UNROLL
      for (int j = 0; j < run; ++j) {
        const vec terms = bundle.terms[k + j] = gathered(k + j);
        squares[j % 4] += terms * terms;
      }
    }
    for (int k = whole; k < depth; ++k) {
      const vec terms = bundle.terms[k] = k < filled ? gathered(k) : vec{};
      squares[0] += terms * terms;
    }
    if constexpr (spare_adders)
      normalise(bundle, squares[0] + squares[1] + squares[2] + squares[3]);
  }

  void normalise(Bundle& bundle, vec squares) const {
    for (int lane = 0; lane < lanes; ++lane) bundle.norms[lane] = sqrt(squares[lane]);
    const vec factors = bundle.norms > 0 ? 1 / bundle.norms : vec{};
    vec excess = {};
    for (vec* terms = bundle.terms; terms < bundle.terms + depth; terms += run) {
      LP_UNROLL
      for (int k = 0; k < run; ++k) terms[k] *= factors;
      excess += terms[0] * terms[1] - terms[4] * terms[5];
    }
    bundle.excess = excess;
  }

  // Adds the chunk to these rows, from the diagonal rightwards.
  void add(int first, int end) const {
    for (int left = first / strip * strip; left < count; left += strip)
      for (int top = first; top < least(end, left + strip); top += block_rows) {
        real* const corner = out + top * count + left;
        if (top + block_rows <= count && left + strip <= count) {
          add_block(top, left, corner, count);
          continue;
        }
        real whole[block_rows][strip] = {};
        add_block(top, left, whole[0], strip);
        for (int row = 0; row < least<int>(block_rows, count - top); ++row)
          for (int at = 0; at < least<int>(strip, count - left); ++at)
            corner[row * count + at] += whole[row][at];
      }
  }

  __attribute__((noinline)) void add_block(unsigned top, unsigned left, real* to,
                                           int64 stride) const {
    const Bundle *const rows = bundles + top / lanes, *const columns = bundles + left / lanes;
    const unsigned lane = top % lanes;
    Block block(reinterpret_cast<const real*>(rows->terms) + lane, columns->terms);
    LP_UNROLL
    for (int r = 0; r < block_rows; ++r) prefetch(to + r * stride, strip + 1);
    _Pragma("GCC unroll 1") for (int k = 0; k < depth; k += spare_adders ? run : 1) {
      if constexpr (spare_adders) {
        block.add_pair<true>(), block.add_one(), block.add_one();
        block.add_pair<false>(), block.add_one();
      }
      block.add_one();
    }
    LP_UNROLL
    for (int r = 0; r < block_rows; ++r, to += stride) {
      const Bundle& own = rows[r / lanes];
      const real excess = own.excess[lane + r % lanes], norm = own.norms[lane + r % lanes];
      LP_UNROLL
      for (int v = 0; v < strip_vectors; ++v) {
        const vec sum = block.sums[r][v];
        reinterpret_cast<unaligned_vec*>(to)[v] +=
            spare_adders ? (sum - (columns[v].excess + excess)) * columns[v].norms * norm : sum;
      }
    }
  }

  // Copies these rows to their columns, a cache line of each at a time.
  void mirror(int first, int end) const {
    constexpr int band = 64 / sizeof(real);
    for (int64 left = first; left < count; left += band)
      for (int64 row = first; row < least<int64>(end, left + band); ++row) {
        __builtin_prefetch(out + row * count + left + 2 * band);
        for (int64 column = left > row ? left : row; column < least(count, left + band); ++column)
          out[column * count + row] = out[row * count + column];
      }
  }

  // `block_rows` rows of a strip, in registers. Adding terms moves past them.
  struct Block {
    const real* rows;
    const vec* columns;
    vec sums[block_rows][strip_vectors];

    LP_INLINE Block(const real* rows, const vec* columns) : rows(rows), columns(columns) {
      LP_UNROLL
      for (int k = 0; k < block_rows * strip_vectors; ++k)
        sums[k / strip_vectors][k % strip_vectors] = vec{};
    }

    LP_INLINE vec row(int row, int k) const {
      constexpr int step = sizeof(Bundle) / sizeof(real);
      return in_register(splat(rows[row / lanes * step + k * lanes + row % lanes]));
    }
    LP_INLINE vec column(int v, int k) const {
      return in_register(columns[v * sizeof(Bundle) / sizeof(vec) + k]);
    }

    LP_INLINE void add_one() {
      vec b[strip_vectors];
      LP_UNROLL
      for (int v = 0; v < strip_vectors; ++v) b[v] = column(v, 0);
      LP_UNROLL
      for (int r = 0; r < block_rows; ++r) {
        const vec a = row(r, 0);
        LP_UNROLL
        for (int v = 0; v < strip_vectors; ++v) add_product(sums[r][v], a, b[v]);
      }
      rows += lanes, ++columns;
    }

    template <bool plus>
    LP_INLINE void add_pair() {
      vec b1[strip_vectors], b2[strip_vectors];
      LP_UNROLL
      for (int v = 0; v < strip_vectors; ++v) b1[v] = column(v, 0), b2[v] = column(v, 1);
      LP_UNROLL
      for (int r = 0; r < block_rows; ++r) {
        const vec a1 = row(r, 0), a2 = row(r, 1);
        LP_UNROLL
        for (int v = 0; v < strip_vectors; ++v)
          add_product(sums[r][v], plus ? a1 + b2[v] : a1 - b2[v], plus ? b1[v] + a2 : b1[v] - a2);
      }
      rows += 2 * lanes, columns += 2;
    }
  };

  Bundle* const bundles;
  real* const out;
  const int64 count;
  int depth = 0;  // of the present chunk, in whole runs
};
