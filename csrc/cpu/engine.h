// What the runtime calls in an engine, which is compiled for the user's processor.
#pragma once
#include "common/job.h"

struct TermCode;

template <class real>
struct EngineOf {
  int64 (*scratch_bytes)(const JobOf<real>&, const TermCode* program);
  int64 (*tile_count)(const JobOf<real>&, const TermCode* program, int task);
  // Runs part `slice` of `slices` of one task. When training, it adds to `gradient` and `losses`.
  void (*run_slice)(const JobOf<real>&, const TermCode* program, int task, int slice, int slices,
                    void* scratch, real* gradient, double* losses);
  // The matrix of the normal equations, in strips of `strip_width` columns.
  int strip_width;
  void (*gram_strip)(const real* rows, int count, int length, int first, void* scratch, real* out);
};
