// The blocks that share a task, or all the tied tasks: they sum their gradients and step together.
#pragma once
#include "common/adam.h"
#include "cuda/config.h"

class Team {
 public:
  LP_INLINE Team(const Job& job, const Workspace& workspace)
      : size(workspace.team_size),
        member(blockIdx.x % size),
        tasks(job.tied ? job.tasks : 1),
        job(job),
        partial_size(job.size + tasks * term_count),
        partials(workspace.partials + (blockIdx.x - member) * partial_size),
        arrivals(workspace.arrivals + blockIdx.x / size) {}

  LP_INLINE real* own_gradient() const { return partials + member * partial_size; }
  LP_INLINE real* own_losses() const { return own_gradient() + job.size; }

  // Sums the members' partials and clears them. Hands over the gradient, or takes an Adam step.
  LP_INLINE void finish_step(int first_task, int step) {
    meet();
    // Warps take turns across the blocks, so that every multiprocessor has some of the loads.
    const int rank = (thread() / 32 * size + member) * 32 + thread() % 32;
    for (int index = rank; index < partial_size; index += size * threads) {
      int group = 0;
      LP_UNROLL
      for (int next = 1; next <= net().routing(); ++next) group += index >= net().start(next);
      const int loss = index - job.size;
      const real sum = loss >= 0 || job.trains(group) ? collect(index) : 0;
      if (loss >= 0) {
        const int64 task = first_task + loss / term_count;
        job.losses[(task * job.steps + step) * term_count + loss % term_count] = sum;
        continue;
      }
      for (int64 at = first_task * job.size + index; at < (first_task + tasks) * job.size;
           at += job.size) {
        if (job.mode == Mode::gradient)
          job.derivatives[at] = sum;
        else if (job.trains(group))
          AdamStep<real>(job, step, group)(sum, job.weights[at], job.moments[at],
                                           job.moments[job.tasks * job.size + at]);
      }
    }
    meet();
  }

  const int size, member, tasks;

 private:
  LP_INLINE real collect(int64 index) const {
    constexpr int in_flight = 32;
    real sum = 0, *part = partials + index;
#pragma unroll 1
    for (int left = size; left > 0; left -= in_flight) {
      real values[in_flight];
      LP_UNROLL
      for (int k = 0; k < in_flight; ++k, part += partial_size) {
        values[k] = k < left ? __ldcg(part) : 0;
        if (k < left) *part = 0;
      }
      for (const real value : values) sum += value;
    }
    return sum;
  }

  // A barrier across blocks. A cooperative launch guarantees that they are all running.
  LP_INLINE void meet() {
    __syncthreads();
    if (size == 1) return;
    expected += size;
    if (thread() == 0) {
      __threadfence();
      atomicAdd(arrivals, 1u);
      while (int(*static_cast<volatile unsigned*>(arrivals) - expected) < 0) __nanosleep(20);
      __threadfence();
    }
    __syncthreads();
  }

  const Job& job;
  const int64 partial_size;
  real* const partials;
  unsigned* const arrivals;
  unsigned expected = 0;
};
