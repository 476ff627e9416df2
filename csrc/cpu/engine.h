// What the runtime calls in an engine, which is compiled for the user's processor.
#pragma once
#include "common/job.h"

struct TermCode;

template <class real>
struct EngineOf {
  int64 (*scratch_bytes)(const JobOf<real>&, const TermCode* program);
  // A measure of a task's work.
  int64 (*panel_count)(const JobOf<real>&, const TermCode* program, int task);
  // Runs part `slice` of `slices` of one task. When training, it adds to `gradient` and `losses`.
  void (*run_slice)(const JobOf<real>&, const TermCode* program, int task, int slice, int slices,
                    void* scratch, real* gradient, double* losses);
  // The matrix of the normal equations, in strips of `strip_width` columns.
  int strip_width;
  int64 (*gram_scratch_bytes)(int count, int strips);
  void (*gram_strips)(const real* rows, int count, int length, int first, int strips, void* scratch,
                      real* out);
};
