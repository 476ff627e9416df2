// rows rowsᵀ for the normal equations, on the runtime's threads: a BLAS would bring its own to
// fight over the same cores.
#pragma once
#include "cpu/bundles.h"
#include "cpu/engine.h"

// Each chunk of the rows is packed once, for all the threads. A strip of columns then stays in the
// first cache, and the part of the rows that passes it in the second.
class Gram {
  static constexpr int strip = BundleProducts::strip;

 public:
  static int64 scratch_bytes(int count) { return bundle_count(count) * sizeof(Bundle); }

  static void fill(const real* rows, int count, int64 length, real* out, void* scratch,
                   Workers workers) {
    if (count < 80) workers.threads = 1;  // handing the bundles over would take longer
    // Each thread gets several parts, of whole blocks. An entry's sum has the same order however
    // they are cut.
    const int part = least(count / (64 * workers.threads) + 1, 6) * 16;
    const int parts = divide_up(count, part), bundles = bundle_count(count);
    const auto each_part = [&](auto step) {
      workers.each(parts, [&](int at) { step(at * part, least(count, (at + 1) * part)); });
    };
    const Gram gram(static_cast<Bundle*>(scratch), out, count);
    each_part([&](int first, int end) { gram.clear(first, end); });
    for (int64 start = 0; start < length; start += Bundle::capacity) {
      const int depth = least<int64>(Bundle::capacity, length - start);
      workers.each(parts, [&](int at) {
        for (int index = bundles * at / parts; index < bundles * (at + 1) / parts; ++index)
          gram.pack(index, rows + start, length, depth);
      });
      each_part([&](int first, int end) { gram.add(first, end, depth); });
    }
    each_part([&](int first, int end) { gram.mirror(first, end); });
  }

 private:
  Gram(Bundle* bundles, real* out, int count) : bundles(bundles), out(out), count(count) {}

  // Enough for the last strip and the last block to be whole. Spare lanes repeat the last row.
  static int bundle_count(int count) { return divide_up(count + strip + block_rows, lanes); }

  void pack(int index, const real* rows, int64 stride, int depth) const {
    const real* from[lanes];
    for (int lane = 0; lane < lanes; ++lane)
      from[lane] = rows + least<int64>(index * lanes + lane, count - 1) * stride;
    bundles[index].fill(from, depth, 2 * lanes * stride);
  }

  void clear(int first, int end) const {
    for (int row = first, left = first / strip * strip; row < end; ++row)
      __builtin_memset(out + row * count + left, 0, (count - left) * sizeof(real));
  }

  // Adds the chunk to these rows, from the diagonal rightwards.
  void add(int first, int end, int depth) const {
    for (int left = first / strip * strip; left < count; left += strip)
      for (int top = first; top < least(end, left + strip); top += block_rows) {
        real* const corner = out + top * count + left;
        if (top + block_rows <= count && left + strip <= count) {
          BundleProducts::add(bundles, depth, top, left, corner, count);
          continue;
        }
        real whole[block_rows * strip] = {};
        BundleProducts::add(bundles, depth, top, left, whole, strip);
        for (int row = 0; row < least<int>(block_rows, count - top); ++row)
          for (int at = 0; at < least<int>(strip, count - left); ++at)
            corner[row * count + at] += whole[row * strip + at];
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

  Bundle* const bundles;
  real* const out;
  const int64 count;
};
