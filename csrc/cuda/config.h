// One kernel's sizes, as lampinn/kernels/cuda/plan.py chose them, and its shared memory.
//
// A block takes a tile of points at a time. A layer's values are a matrix with a row for each
// neuron. Its columns come in slots of eight points, one slot for each channel. The warps form a
// grid over that matrix, so that a thread holds all the channels of its neurons and points.
#pragma once
#include "cuda/intrinsics.h"
#include "generated/program.h"

enum class Kind { evaluate, jacobian, train };
enum class Placement { resident, staged, direct };  // of the weights; see weights.h

constexpr Kind kind = Kind::LP_KIND;
constexpr Placement placement = Placement::LP_PLACEMENT;
constexpr bool tensor_cores = LP_TENSOR_CORES;
constexpr int width = LP_WIDTH, row_warps = LP_ROW_WARPS, point_warps = LP_POINT_WARPS;
constexpr int warp_slots = LP_WARP_SLOTS, threads = 32 * row_warps * point_warps;

LP_INLINE constexpr Layout net() {
  return {inputs, fields, width, LP_INPUT_DEPTH, LP_META_DEPTH, LP_BRANCHES};
}
LP_INLINE constexpr int round_up(int count, int unit) { return (count + unit - 1) / unit * unit; }

constexpr int padded_width = round_up(width, 16), row_tiles = padded_width / 16 / row_warps;
// An odd multiple of 8, and 4 more than a multiple of 16, spread operands over all the banks.
constexpr int stride = (point_warps * warp_slots | 1) * 8, weight_stride = padded_width + 4;
constexpr int weight_slots = placement == Placement::resident ? net().head() + 1
                             : placement == Placement::staged ? 2
                                                              : 0;

template <int rows>
using Rows = real[rows][stride];

struct Shared {
  Rows<padded_width> layers[2];
  Rows<inputs> features;
  Rows<fields> outputs, output_cotangent;
  Rows<at_least_one(LP_MIXES)> mixes;  // a column for each point
  Rows<row_warps> point_sums;
  real warp_sums[32];
  real weights[at_least_one(weight_slots * padded_width * weight_stride)];
};
static_assert(sizeof(Shared) == LP_SHARED_BYTES, "the plan must reserve what the kernel uses");

// Global memory that belongs to one launch. A team is the blocks that share a gradient.
struct Workspace {
  real* stashes;       // for each block, what the backward pass needs of the forward pass
  real* partials;      // for each block, its gradient and then its losses; zero between steps
  unsigned* arrivals;  // for each team, how often its blocks have reached a barrier
  int team_size;
};
