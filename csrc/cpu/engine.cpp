// Walks a task's tiles. Sizes are run-time values, so one build serves every family and network.
#include "cpu/engine.h"

#include "cpu/gram.h"
#include "cpu/sinks.h"

namespace {

template <class Seed>
void set_seeds(Tile& tile, Seed seed) {
  for (int group = 0; group < tile.groups(); ++group)
    for (int at = 0; at < tile.code.residuals * panel_vectors; ++at)
      tile.seeds[group][at] = seed(at / panel_vectors, tile.residuals[group][at]);
}

void train(Tile& tile, real* gradient, double& loss) {
  tile.evaluate_residuals();
  vec squares = {};
  set_seeds(tile, [&](int, vec residual) {
    squares += residual * residual;
    return residual + residual;
  });
  loss += sum_lanes(squares);
  tile.backward(GradientSink{tile, gradient});
}

// `row` is where the tile's first point lies in the task's output.
void evaluate(Tile& tile, const Block& block, int task, int64 row) {
  const Job& job = tile.job;
  const int channels = tile.code.channels;
  real* values = job.values + task * job.rows + row;
  if (job.mode == Mode::hidden)
    return tile.store(tile.forward(), tile.net.width, channels, values, block.count);
  if (job.mode == Mode::fields)
    return tile.store(tile.apply_head(tile.forward()), tile.net.outputs, channels, values,
                      block.count);
  tile.evaluate_residuals();
  tile.store(tile.residuals, tile.code.residuals, 1, values, block.count);
  if (job.mode != Mode::jacobian || job.columns == 0) return;
  real* jacobian = job.derivatives + task * job.columns * job.rows + row;
  for (int chosen = 0; chosen < tile.code.residuals; ++chosen) {
    if (chosen > 0 && tile.contracts()) tile.forward();
    set_seeds(tile, [&](int residual, vec) { return splat(residual == chosen); });
    tile.backward(JacobianSink{tile, jacobian + chosen * block.count});
  }
}

int64 scratch_bytes(const Job& job, const TermCode* program) {
  int64 most = 0;
  for (int term = 0; term < job.terms; ++term) {
    Arena arena{nullptr};
    Tile(job, program[term], nullptr, arena);
    if (arena.used > most) most = arena.used;
  }
  return most * sizeof(vec);
}

int64 panel_count(const Job& job, const TermCode* program, int task) {
  const Block* blocks = job.blocks + int64(task) * job.terms;
  int64 panels = 0;
  for (int term = 0; term < job.terms; ++term)
    panels += divide_up(blocks[term].count, panel_points) * program[term].channels;
  return panels;
}

void run_slice(const Job& job, const TermCode* program, int task, int slice, int slices,
               void* scratch, real* gradient, double* losses) {
  // The slice takes the groups that begin in its share of all the terms' panels, which are counted
  // from the current term's first.
  const int64 all = panel_count(job, program, task);
  int64 begin = all * slice / slices, end = all * (slice + 1) / slices, row = 0;
  for (int term = 0; term < job.terms && end > 0; ++term) {
    const TermCode& code = program[term];
    const Block& block = job.blocks[int64(task) * job.terms + term];
    const int64 groups = divide_up(block.count, panel_points), panels = groups * code.channels;
    const int64 last = divide_up(end < panels ? end : panels, code.channels);
    Arena arena{static_cast<vec*>(scratch)};
    Tile tile(job, code, job.weights + task * job.size, arena);
    for (int64 group = divide_up(begin > 0 ? begin : 0, code.channels); group < last;
         group += tile.groups()) {
      const int64 first = group * panel_points;
      const int64 tiles = divide_up(last - group, Tile::capacity(job, code));
      tile.load(block, first, divide_up(last - group, tiles));
      if (job.mode >= Mode::gradient)
        train(tile, gradient, losses[term]);
      else
        evaluate(tile, block, task, row + first);
    }
    begin -= panels, end -= panels;
    row += block.count * job.rows_per_point(code.channels, code.residuals);
  }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const EngineOf<real> lampinn_engine = {
    scratch_bytes, panel_count, run_slice, Gram::scratch_bytes, Gram::fill};
