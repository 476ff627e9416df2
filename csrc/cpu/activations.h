// tanh, sine and cosine of a panel's row, to within a few units in the last place.
#pragma once
#include <type_traits>

#include "cpu/simd.h"

constexpr bool single = sizeof(real) == 4;
constexpr int mantissa_bits = single ? 23 : 52, exponent_bias = single ? 127 : 1023;
typedef std::conditional_t<single, unsigned, unsigned long long> unsigned_bits
    __attribute__((vector_size(vector_bytes)));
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

// With x = n ln(2) / 2 + r and tanh(r) = p / q, tanh(x) is ((h - ½) s + p) / ((h + ½) s - p) for
// h = 2^n / 2 and s = p + q. That takes one division, is accurate near zero, and ends at exactly
// ±1.
LP_INLINE Row row_tanh(const Row& wide) {
  constexpr real offset = rounder + (exponent_bias - 1);  // leaves the exponent of h
  // In float32 p / q is Padé's. In float64 it has the least relative error for its degrees: 6e-18.
  constexpr real p1 = 105.06654745853905, q2 = 15.00665288107252, q1 = 420.2994915616309;
  constexpr real both0 = single ? 15 : 945.6988323092918;
  const vec low = in_register(splat(-20)), high = in_register(splat(20));
  const Row x = Row::map(
      [&](vec x) {
        x = low > x ? low : x;  // in this order a NaN survives
        return high < x ? high : x;
      },
      wide);
  const Row shifted = Row::map([](vec x) { return x * real(2.88539008177792681472) + offset; }, x);
  // The rounding of ln 2 grows with n, but tanh flattens faster.
  const Row r = Row::map(
      [](vec x, vec shifted) { return x - (shifted - offset) * real(0.346573590279972654709); }, x,
      shifted);
  const Row y = Row::map([](vec r) { return r * r; }, r);
  const Row p =
      Row::map([](vec r, vec y) { return r * ((single ? y : (y + p1) * y) + both0); }, r, y);
  const Row q = Row::map([](vec y) { return (single ? splat(6) : q2 * y + q1) * y + both0; }, y);
  const Row h =
      Row::map([](vec shifted) { return vec(unsigned_bits(shifted) << mantissa_bits); }, shifted);
  return Row::map(
      [](vec h, vec p, vec q) {
        return ((h - real(0.5)) * (p + q) + p) / ((h + real(0.5)) * (p + q) - p);
      },
      h, p, q);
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
