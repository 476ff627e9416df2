// The entry point. Each team of blocks takes its tasks in turn, through all their steps.
#include "cuda/team.h"
#include "cuda/tile.h"

// Where one term of one task lies.
struct Place {
  int task, term, residuals;
  int64 row;   // of the task's output
  real* loss;  // in the block's partials
};

// Tiles are dealt to the members in turn. `turn` is this block's first tile of the term.
template <class Jet>
LP_INLINE void run_term(BlockState& block, const Team& team, Place& place, int64& turn) {
  const Job& job = block.job;
  const Block points = job.blocks[int64(place.task) * term_count + place.term];
  constexpr int tile_points = Tiling<Jet>::points;
  const int64 tiles = (points.count + tile_points - 1) / tile_points;
  for (; turn < tiles; turn += team.size) {
    block.weights.select(job.weights + place.task * job.size);
    const Tile<Jet> tile(block, place.term, points, turn * tile_points);
    const int64 row = place.row + turn * tile_points;
    if constexpr (kind == Kind::train)
      tile.train(team.own_gradient(), place.loss);
    else if constexpr (kind == Kind::evaluate)
      tile.evaluate(job.values + place.task * job.rows + row);
    else
      tile.jacobian(job.values + place.task * job.rows + row,
                    job.derivatives + place.task * job.columns * job.rows + row, place.residuals);
  }
  turn -= tiles;
  place.row += points.count * job.rows_per_point(Jet::channels, place.residuals);
}

LP_KERNEL(threads) void run(const __grid_constant__ Job job, const Workspace workspace) {
  Shared& shared = *static_cast<Shared*>(shared_memory());
  const int64 stash_offset = int64(blockIdx.x) * stash_entries * Fragment<Jet0>::stash_quads;
  BlockState block{job, shared, Weights(shared),
                   reinterpret_cast<Quad*>(workspace.stashes) + stash_offset};
  Team team(job, workspace);
  const int teams = gridDim.x / team.size;
  for (int first = blockIdx.x / team.size; first < job.tasks; first += teams * team.tasks) {
    for (int step = 0; step < job.steps; ++step) {
      int64 turn = team.member;
      real* loss = team.own_losses();
      for (int task = first; task < first + team.tasks; ++task) {
        Place place{task};
#pragma unroll 1
        for (; place.term < term_count; ++place.term) {
          int jet = 0;
          with_term(place.term, [&](auto code) {
            jet = decltype(code)::Jet::index, place.residuals = decltype(code)::residuals;
          });
          place.loss = loss++;
#define LP_JET_CASE(index) \
  if (jet == index) run_term<Jet##index>(block, team, place, turn);
          LP_EACH_JET(LP_JET_CASE)
        }
      }
      block.weights.release();
      if constexpr (kind == Kind::train) team.finish_step(first, step);
    }
  }
}
