// What the runtime calls in an engine, which is compiled for the user's processor.
#pragma once
#include "common/job.h"

struct TermCode;

// The runtime's threads, as it lends them to an engine.
struct Workers {
  using Body = void (*)(const void* context, int item);
  int threads;
  void (*run)(int items, int threads, Body, const void* context);

  // Calls body(0) to body(items - 1), and waits for them all.
  template <class Function>
  void each(int items, const Function& body) const {
    const Body call = [](const void* of, int item) { (*static_cast<const Function*>(of))(item); };
    run(items, threads, call, &body);
  }
};

template <class real>
struct EngineOf {
  int64 (*scratch_bytes)(const JobOf<real>&, const TermCode* program);
  // A measure of a task's work.
  int64 (*panel_count)(const JobOf<real>&, const TermCode* program, int task);
  // Runs part `slice` of `slices` of one task. When training, it adds to `gradient` and `losses`.
  void (*run_slice)(const JobOf<real>&, const TermCode* program, int task, int slice, int slices,
                    void* scratch, real* gradient, double* losses);
  int64 (*gram_scratch_bytes)(int count);
  // out [count][count] = rows rowsᵀ, for rows [count][length].
  void (*gram)(const real* rows, int count, int64 length, real* out, void* scratch, Workers);
};
