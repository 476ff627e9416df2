// tanh, sine and cosine of whole vectors, to within a few units in the last place.
#pragma once
#include "cpu/simd.h"

constexpr bool single = sizeof(real) == 4;
constexpr int mantissa_bits = single ? 23 : 52;
// Adding this rounds to a whole number, and leaves that number in the low bits.
constexpr real rounder = real(1.5) * real(1LL << mantissa_bits);

constexpr struct InverseFactorials {
  double of[24] = {1};
  constexpr InverseFactorials() {
    for (int n = 1; n < 24; ++n) of[n] = of[n - 1] / n;
  }
} inverse_factorial;

// Σ x^k / (first + k * step)! over `count` terms. Two interleaved halves shorten the latency.
template <int first, int step, int count>
LP_INLINE vec factorial_series(vec x) {
  const vec square = x * x;
  vec halves[2] = {};
  LP_UNROLL
  for (int k = count - 1; k >= 0; --k) {
    const vec term = splat(real(inverse_factorial.of[first + k * step]));
    halves[k % 2] = k >= count - 2 ? term : halves[k % 2] * square + term;
  }
  return halves[1] * x + halves[0];
}

// e / (e + 2) with e = expm1(2x), which keeps its relative accuracy near zero.
LP_INLINE vec vector_tanh(vec x) {
  constexpr real ln2_high = 0.693145751953125, ln2_low = 1.42860682030941723212e-6;
  const vec saturated = splat(20);
  x = saturated < x ? saturated : x;  // in this order a NaN survives
  x = -saturated > x ? -saturated : x;
  const vec shifted = x * real(2.88539008177792681472) + rounder, n = shifted - rounder;
  const vec reduced = (x + x) - n * ln2_high - n * ln2_low;
  const vec small = reduced * factorial_series<1, 1, (single ? 7 : 13)>(reduced);
  const vec power = vec((bits(shifted) - bits(splat(rounder)) + (single ? 127 : 1023)) << mantissa_bits);
  const vec e = power * small + (power - real(1));
  return e / (e + real(2));
}

LP_INLINE void vector_sincos(vec x, vec& sine, vec& cosine) {
  // π in parts short enough that their products with n are exact.
  constexpr real pi_high = 3.140625, pi_middle = 9.67502593994140625e-4;
  constexpr real pi_low = 1.509957990978376432e-7;
  const vec shifted = x * real(0.318309886183790671538) + rounder, n = shifted - rounder;
  const vec reduced = x - n * pi_high - n * pi_middle - n * pi_low, square = -reduced * reduced;
  const bits sign = (bits(shifted) & 1) == 0 ? bits{} : bits(splat(real(-0.0)));
  sine = vec(bits(reduced * factorial_series<1, 2, (single ? 7 : 11)>(square)) ^ sign);
  cosine = vec(bits(factorial_series<0, 2, (single ? 7 : 11)>(square)) ^ sign);
}
