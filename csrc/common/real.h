// The precision of one build.
#pragma once
#include "common/job.h"

using real = LP_REAL;
using Job = JobOf<real>;
using Block = BlockOf<real>;

// C++ has no empty arrays.
LP_INLINE constexpr int at_least_one(int count) { return count > 0 ? count : 1; }
