// One call, as lampinn/kernels/native.py describes it to the CPU and to the GPU.
#pragma once

#ifdef __CUDACC_RTC__
#define LP_INLINE __device__ __forceinline__
#define LP_UNROLL _Pragma("unroll")
#elif !defined(LP_INLINE)
#define LP_INLINE inline __attribute__((always_inline))
#define LP_UNROLL _Pragma("GCC unroll 32")
#endif

using int64 = long long;

enum class Mode : int { residuals, fields, hidden, jacobian, gradient, adam };

// One term of one task.
template <class real>
struct BlockOf {
  const real* values;  // the constants, then [column][point]
  int64 count;
};

// The layers are numbered input network by input network, then the meta network, then the head.
// Each is a group of weights, and the routing weights are one more.
struct Layout {
  int inputs, outputs, width, input_depth, meta_depth, branches;

  LP_INLINE constexpr int first_meta() const { return branches * input_depth; }
  LP_INLINE constexpr int head() const { return first_meta() + meta_depth; }
  LP_INLINE constexpr int routing() const { return head() + 1; }
  LP_INLINE constexpr bool reads_inputs(int layer) const {
    return layer < first_meta() && layer % input_depth == 0;
  }
  LP_INLINE constexpr bool ends_input_network(int layer) const {
    return layer < first_meta() && (layer + 1) % input_depth == 0;
  }
  LP_INLINE constexpr int fan_in(int layer) const { return reads_inputs(layer) ? inputs : width; }
  LP_INLINE constexpr int fan_out(int layer) const { return layer == head() ? outputs : width; }

  // Where a group begins in the flat vector. A layer is its weights [out][in], then its biases.
  LP_INLINE constexpr int start(int group) const {
    const int hidden = group < head() ? group : head();
    const int thin = hidden < first_meta() ? (hidden + input_depth - 1) / input_depth : branches;
    const int before_head = (thin * (inputs + 1) + (hidden - thin) * (width + 1)) * width;
    const int head_size = group > head() ? outputs * (width + 1) : 0;
    return before_head + head_size + (group > routing() ? branches - 1 : 0);
  }
};

constexpr int most_groups = 290;

template <class real>
struct JobOf {
  Mode mode;
  int tasks, terms, steps, tied;
  Layout layout;
  int sine;
  int64 size, rows, columns;
  double beta1, beta2, epsilon;
  const BlockOf<real>* blocks;  // [task][term]
  real* weights;                // [task][size]
  real* values;                 // [task][row]
  real* derivatives;            // the gradient [task][size], or the Jacobian [task][column][row]
  real* losses;                 // [task][step][term]
  real* moments;                // [2][task][size]
  const double* schedule;       // [step][2]: factors on the rates and on the second moment's root
  double rates[most_groups];
  int slots[most_groups];  // where each group's derivatives go; -1 if it is frozen

  LP_INLINE int rows_per_point(int channels, int residuals) const {
    if (mode == Mode::hidden) return layout.width * channels;
    return mode == Mode::fields ? layout.outputs * channels : residuals;
  }
  LP_INLINE bool trains(int group) const { return slots[group] >= 0; }
  LP_INLINE bool trains_any(int first, int end) const {
    for (int group = first; group < end; ++group)
      if (trains(group)) return true;
    return false;
  }
  // Whether the backward pass has anything to do below this layer of the meta network.
  LP_INLINE bool trains_below(int layer) const {
    return trains_any(0, layer) || trains(layout.routing());
  }
};
