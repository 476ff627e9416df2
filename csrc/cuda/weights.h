// Brings a task's weights to the block.
//
// If they all fit in shared memory they are resident there. Otherwise they are staged: each layer
// is copied in while the one before it is in use. Layers too wide for that are read directly.
#pragma once
#include "cuda/config.h"

// One layer, padded with zeros. In shared memory each row is followed by its bias.
struct LayerView {
  const real* data;
  int rows, columns;

  LP_INLINE real weight(int row, int column) const {
    if constexpr (placement != Placement::direct) return data[row * weight_stride + column];
    return row < rows && column < columns ? data[row * columns + column] : 0;
  }
  LP_INLINE real bias(int row) const {
    if constexpr (placement != Placement::direct) return data[row * weight_stride + padded_width];
    return row < rows ? data[rows * columns + row] : 0;
  }
};

class Weights {
 public:
  LP_INLINE explicit Weights(Shared& shared) : memory(shared.weights) {}

  // Starts on a task's weights, unless these are the ones at hand.
  LP_INLINE void select(const real* task_weights) {
    if (task_weights == flat) return;
    release();
    __syncthreads();
    flat = task_weights;
    if constexpr (placement == Placement::resident) {
#pragma unroll 1
      for (int layer = 0; layer <= net().head(); ++layer) fetch(layer, layer);
    }
  }

  // Call this before the weights change.
  LP_INLINE void release() {
    wait_for_copies();
    flat = nullptr, current = coming = -1;
  }

  // A barrier, after which `layer` is ready. `next` is a guess at the layer wanted after it.
  LP_INLINE LayerView use(int layer, int next) {
    if (placement == Placement::staged && layer != current) {
      if (layer != coming) {
        arrive();
        fetch(layer, 1 - slot);
      }
      slot = 1 - slot, current = layer, coming = -1;
    }
    arrive();
    if (placement == Placement::staged && next != coming) fetch(coming = next, 1 - slot);
    const real* data = placement == Placement::direct
                           ? flat + net().start(layer)
                           : slot_data(placement == Placement::staged ? slot : layer);
    return {data, net().fan_out(layer), net().fan_in(layer)};
  }

  LP_INLINE real routing(int branch) const {
    return branch ? flat[net().start(net().routing()) + branch - 1] : 1;
  }

 private:
  static LP_INLINE void arrive() {
    wait_for_copies();
    __syncthreads();
  }
  LP_INLINE real* slot_data(int index) const {
    return memory + index * padded_width * weight_stride;
  }

  LP_INLINE void fetch(int layer, int index) const {
    const int rows = net().fan_out(layer), columns = net().fan_in(layer);
    const int padded_rows = round_up(rows, 16), id = thread();
    const real* from = flat + net().start(layer);
    real* to = slot_data(index);
    // Sixteen lanes to a row. Padding reads nothing, but still names a valid address.
#pragma unroll 1
    for (int row = id / 16; row < padded_rows; row += threads / 16) {
      LP_UNROLL
      for (int start = 0; start < padded_width; start += 16) {
        const int column = start + id % 16;
        const bool valid = row < rows && column < columns;
        if (start < columns)
          copy_async(to + row * weight_stride + column, from + (valid ? row * columns + column : 0),
                     valid);
      }
    }
#pragma unroll 1
    for (int row = id; row < padded_rows; row += threads)
      copy_async(to + row * weight_stride + padded_width,
                 from + (row < rows ? rows * columns + row : 0), row < rows);
  }

  real* memory;
  const real* flat = nullptr;
  int slot = 0, current = -1, coming = -1;
};
