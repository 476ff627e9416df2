// Spreads a job over threads, and runs the Adam loop.
//
// A task's points are cut into slices by their number alone, and the slices are summed in order.
// So a result depends neither on the threads nor on the other tasks of its batch.
#pragma once
#include <algorithm>
#include <vector>

#include "common/adam.h"
#include "cpu/engine.h"
#include "runtime/pool.h"

#ifdef __SSE__
#include <xmmintrin.h>
// Saturated neurons give subnormal gradients, which some processors take a hundred cycles over.
struct FlushSubnormals {
  const unsigned saved = _mm_getcsr();
  FlushSubnormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushSubnormals() { _mm_setcsr(saved); }
};
#else
struct FlushSubnormals {
  FlushSubnormals() {}
};
#endif

// Memory that each thread keeps between calls, aligned to a cache line.
template <class Purpose>
void* thread_memory(size_t bytes) {
  struct alignas(64) Line {
    char bytes[64];
  };
  static thread_local std::vector<Line> lines;
  if (lines.size() * sizeof(Line) < bytes) lines.resize(bytes / sizeof(Line) + 1);
  return lines.data();
}

template <class real>
class Runner {
 public:
  Runner(const EngineOf<real>& engine, const TermCode* program, const JobOf<real>& job)
      : engine(engine), program(program), job(job), scratch(engine.scratch_bytes(job, program)) {}

  void run(int threads) const {
    constexpr int64 worth_a_thread = 1 << 15;  // panels times weights: about as long as waking one
    if (engine.panel_count(job, program, 0) * job.size * job.tasks < worth_a_thread) threads = 1;
    // Whole tasks need no synchronisation between steps, if there are enough to go round.
    const bool whole_tasks = job.tasks % threads == 0 || job.tasks >= 8 * threads;
    if (whole_tasks && !job.tied)
      Pool::run(job.tasks, threads, [&](int64 task) { run_together(task, task + 1, 1); });
    else
      run_together(0, job.tasks, threads);
  }

 private:
  struct Slice {
    int task, index, count;
  };

  // The slices' gradients and losses, each on its own cache lines.
  struct Partials {
    char* memory;
    int64 loss_bytes, bytes;

    Partials(const JobOf<real>& job, int64 slices)
        : loss_bytes((job.terms + 7) / 8 * 64),
          bytes(loss_bytes + (job.size * sizeof(real) + 63) / 64 * 64) {
      memory = static_cast<char*>(thread_memory<Partials>(slices * bytes));
    }
    double* losses(int64 slice) const { return reinterpret_cast<double*>(memory + slice * bytes); }
    real* gradient(int64 slice) const {
      return reinterpret_cast<real*>(memory + slice * bytes + loss_bytes);
    }
  };

  int slice_count(int task) const {
    constexpr int64 most_slices = 64, most_partial_weights = 1 << 24, least_panels = 32;
    const int64 panels = engine.panel_count(job, program, task);
    const int64 most =
        std::min({most_slices, most_partial_weights / job.size, panels / least_panels});
    int count = panels > 1 ? 2 : 1;
    while (2 * count <= most) count *= 2;
    return count;
  }

  void run_together(int first_task, int end_task, int threads) const {
    std::vector<Slice> slices;
    for (int task = first_task; task < end_task; ++task)
      for (int index = 0, count = slice_count(task); index < count; ++index)
        slices.push_back({task, index, count});
    if (job.mode < Mode::gradient)
      return Pool::run(slices.size(), threads,
                       [&](int64 at) { run_slice(slices[at], nullptr, nullptr); });

    const Partials partials(job, slices.size());
    for (int step = 0; step < job.steps; ++step) {
      Pool::run(slices.size(), threads, [&](int64 at) {
        std::fill_n(partials.memory + at * partials.bytes, partials.bytes, 0);
        run_slice(slices[at], partials.gradient(at), partials.losses(at));
      });
      sum_losses(slices, partials, step);
      const bool worth_sharing = slices.size() * job.size > 1 << 16;
      Pool::run(job.layout.routing() + 1, worth_sharing ? threads : 1,
                [&](int64 group) { finish_group(slices, partials, step, group); });
    }
  }

  void run_slice(Slice slice, real* gradient, double* losses) const {
    const FlushSubnormals flush;
    engine.run_slice(job, program, slice.task, slice.index, slice.count,
                     thread_memory<Slice>(scratch), gradient, losses);
  }

  void sum_losses(const std::vector<Slice>& slices, const Partials& partials, int step) const {
    for (size_t first = 0; first < slices.size(); first += slices[first].count)
      for (int term = 0; term < job.terms; ++term) {
        double loss = 0;
        for (int k = 0; k < slices[first].count; ++k) loss += partials.losses(first + k)[term];
        job.losses[(int64(slices[first].task) * job.steps + step) * job.terms + term] = loss;
      }
  }

  // Sums one group's gradient over the slices, then hands it over or takes an Adam step.
  void finish_group(const std::vector<Slice>& slices, const Partials& partials, int step,
                    int group) const {
    if (job.mode == Mode::adam && !job.trains(group)) return;
    const FlushSubnormals flush;
    const int start = job.layout.start(group), size = job.layout.start(group + 1) - start;
    for (size_t first = 0, end; first < slices.size(); first = end) {
      end = job.tied ? slices.size() : first + slices[first].count;
      real* __restrict sum = partials.gradient(first) + start;
      for (size_t at = first + 1; at < end && job.trains(group); ++at) {
        const real* part = partials.gradient(at) + start;
        for (int k = 0; k < size; ++k) sum[k] += part[k];
      }
      for (int64 task = slices[first].task; task <= slices[end - 1].task; ++task) {
        const int64 offset = task * job.size + start;
        if (job.mode == Mode::gradient)
          std::copy_n(sum, size, job.derivatives + offset);
        else
          update(AdamStep<real>(job, step, group), sum, offset, size);
      }
    }
  }

  void update(const AdamStep<real> adam, const real* gradient, int64 offset, int size) const {
    real* __restrict weights = job.weights + offset;
    real* __restrict means = job.moments + offset;
    real* __restrict squares = job.moments + job.tasks * job.size + offset;
    for (int k = 0; k < size; ++k) adam(gradient[k], weights[k], means[k], squares[k]);
  }

  const EngineOf<real>& engine;
  const TermCode* program;
  const JobOf<real>& job;
  const int64 scratch;
};

// out = rows rowsᵀ for each of `matrices` arrays [count][length].
template <class real>
void gram(const EngineOf<real>& engine, const real* rows, int64 matrices, int count, int64 length,
          real* out, int threads) {
  const auto run = [](int items, int threads, Workers::Body body, const void* context) {
    Pool::run(items, threads, [=](int64 item) {
      const FlushSubnormals flush;
      body(context, item);
    });
  };
  void* scratch = thread_memory<Workers>(engine.gram_scratch_bytes(count));
  for (int64 before = 0; before < matrices * count; before += count)
    engine.gram(rows + before * length, count, length, out + before * count, scratch,
                {threads, run});
}
