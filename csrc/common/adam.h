// Adam's update of one weight.
#pragma once
#ifndef __CUDACC_RTC__
#include <math.h>
#endif

#include "common/job.h"

template <class real>
struct AdamStep {
  real rate, root_factor, blend1, blend2, epsilon;
  bool clips;  // routing weights stay in [0, 1]

  LP_INLINE AdamStep(const JobOf<real>& job, int step, int group)
      : rate(job.rates[group] * job.schedule[2 * step]),
        root_factor(job.schedule[2 * step + 1]),
        blend1(1 - job.beta1),
        blend2(1 - job.beta2),
        epsilon(job.epsilon),
        clips(group == job.layout.routing()) {}

  LP_INLINE void operator()(real gradient, real& weight, real& mean, real& square) const {
    mean += blend1 * (gradient - mean);
    square += blend2 * (gradient * gradient - square);
    const real moved = weight - rate * mean / (sqrt(square) * root_factor + epsilon);
    weight = clips && moved < 0 ? real(0) : clips && moved > 1 ? real(1) : moved;
  }
};
