// tanh, sine and cosine of a panel's row, to within a few units in the last place.
#pragma once
#include "cpu/simd.h"

// The row's vectors go through each operation together. One vector alone would be a chain of
// dependent instructions too long for the processor to overlap with the next.
struct Row {
  vec at[panel_vectors];

  template <class Operation, class... Rows>
  static LP_INLINE Row map(Operation operation, const Rows&... rows) {
    Row out;
    LP_UNROLL
    for (int v = 0; v < panel_vectors; ++v) out.at[v] = operation(rows.at[v]...);
    return out;
  }
};

constexpr bool single = sizeof(real) == 4;
constexpr int mantissa_bits = single ? 23 : 52, exponent_bias = single ? 127 : 1023;
// Adding this rounds to a whole number, and leaves that number in the low bits.
constexpr real rounder = real(1.5) * real(1LL << mantissa_bits);

constexpr struct InverseFactorials {
  double of[24] = {1};
  constexpr InverseFactorials() {
    for (int n = 1; n < 24; ++n) of[n] = of[n - 1] / n;
  }
} inverse_factorial;

// Σ x^k / (first + k * step)! over `count` terms.
template <int first, int step, int count>
LP_INLINE Row factorial_series(const Row& x) {
  constexpr real term = inverse_factorial.of[first];
  if constexpr (count == 1)
    return Row::map([] { return splat(term); });
  else
    return Row::map([](vec x, vec rest) { return rest * x + term; }, x,
                    factorial_series<first + step, step, count - 1>(x));
}

// e / (e + 2) with e = expm1(2x), which keeps its relative accuracy near zero.
LP_INLINE Row row_tanh(const Row& x) {
  const vec high = in_register(splat(40)), low = in_register(splat(-40));
  const Row doubled = Row::map(
      [&](vec x) {
        x = high < x + x ? high : x + x;  // in this order a NaN survives
        return low > x ? low : x;
      },
      x);
  const Row shifted =
      Row::map([](vec y) { return y * real(1.44269504088896340736) + rounder; }, doubled);
  // The rounding of ln 2 grows with the exponent, but tanh flattens faster.
  const Row reduced = Row::map(
      [](vec y, vec shifted) { return y - (shifted - rounder) * real(0.693147180559945309417); },
      doubled, shifted);
  return Row::map(
      [](vec shifted, vec reduced, vec series) {
        const vec power =
            vec((bits(shifted) - bits(splat(rounder)) + exponent_bias) << mantissa_bits);
        const vec e = power * reduced * series + (power - real(1));
        return e / (e + real(2));
      },
      shifted, reduced, factorial_series<1, 1, (single ? 7 : 13)>(reduced));
}

LP_INLINE void row_sincos(const Row& x, Row& sine, Row& cosine) {
  const Row shifted =
      Row::map([](vec x) { return x * real(0.318309886183790671538) + rounder; }, x);
  // π in parts short enough that their products with n are exact.
  const Row reduced = Row::map(
      [](vec x, vec shifted) {
        const vec n = shifted - rounder;
        return x - n * real(3.140625) - n * real(9.67502593994140625e-4) -
               n * real(1.509957990978376432e-7);
      },
      x, shifted);
  const Row square = Row::map([](vec r) { return -r * r; }, reduced);
  const Row sign = Row::map(
      [](vec shifted) { return (bits(shifted) & 1) == 0 ? splat(1) : splat(-1); }, shifted);
  sine = Row::map([](vec sign, vec r, vec series) { return sign * r * series; }, sign, reduced,
                  factorial_series<1, 2, (single ? 7 : 11)>(square));
  cosine = Row::map([](vec sign, vec series) { return sign * series; }, sign,
                    factorial_series<0, 2, (single ? 7 : 11)>(square));
}
