// What the runtime calls in an engine, which is compiled for the user's processor.
#pragma once
#include "common/job.h"

struct TermCode;

template <class real>
struct EngineOf {
  int real_bytes;
  int64 (*scratch_bytes)(const JobOf<real>&, const TermCode* program);
  int64 (*tile_count)(const JobOf<real>&, const TermCode* program, int task);
  // Runs part `slice` of `slices` of one task. When training, it adds to `gradient` and `losses`.
  void (*run_slice)(const JobOf<real>&, const TermCode* program, int task, int slice, int slices,
                    void* scratch, real* gradient, double* losses);
};
