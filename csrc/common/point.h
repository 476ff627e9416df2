// What the generated per-point code builds on. T is `real`, or on a CPU a vector of them.
#pragma once
#ifndef __CUDACC_RTC__
#include <math.h>
#endif

#include "common/real.h"

constexpr bool sine = LP_SINE;

LP_INLINE real not_a_number() { return sqrt(real(-1)); }

template <int exponent>
LP_INLINE real integer_power(real base) {
  if constexpr (exponent < 0) {
    return 1 / integer_power<-exponent>(base);
  } else if constexpr (exponent == 0) {
    return 1;
  } else {
    const real half = integer_power<exponent / 2>(base);
    return exponent % 2 ? half * half * base : half * half;
  }
}

// The activation's derivatives s[0..5] from its value and, for a sine, its cosine. The compiler
// drops those that a jet does not use.
template <class T>
LP_INLINE void activation_derivatives(T value, T cosine, T* s) {
  s[0] = value;
  if constexpr (sine) {
    s[1] = cosine, s[2] = -value, s[3] = -cosine, s[4] = value, s[5] = cosine;
  } else {
    const T square = value * value;
    s[1] = real(1) - square;
    s[2] = real(-2) * value * s[1];
    s[3] = (real(6) * square - real(2)) * s[1];
    s[4] = (real(12) * square - real(8)) * s[2];
    s[5] = ((real(120) * square - real(120)) * square + real(16)) * s[1];
  }
}

// A neuron's output channels from its pre-activation's. z[0] holds the activation's value.
template <class Jet, class T>
LP_INLINE void activate(const T* z, T cosine, const T* mixes, T* h) {
  T s[6];
  activation_derivatives(z[0], cosine, s);
  Jet::compose(s, z, mixes, h);
}

// The channels of the activation's slope, which are all that `Jet::pull_back` needs of a neuron.
template <class Jet, class T>
LP_INLINE void activation_slope(const T* z, T cosine, const T* mixes, T* slope) {
  T s[6];
  activation_derivatives(z[0], cosine, s);
  Jet::compose(s + 1, z, mixes, slope);
}
