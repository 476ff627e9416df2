// Runs CUDA source on the host. A block is a thread, and each of its CUDA threads a fiber.
//
// It is unkind on purpose: a warp runs as far ahead of the others as the barriers allow, shared
// memory starts as NaN, and an asynchronous copy leaves NaN until it is waited for.
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define LP_INLINE inline
#define LP_UNROLL
#define LP_KERNEL(threads) static
#define __grid_constant__

namespace emulation {

enum class Stop { warp, block, exit };

struct Copy {
  void* to;
  double value;
  int bytes;
};

struct Fiber {
  jmp_buf place;
  char* stack;
  Copy* copies;
  int pending, exchanges;
  Stop stop;
  bool started;
};

struct Block {
  void (*kernel)(void**);
  void** arguments;
  unsigned index, grid, threads;
  int shared_bytes;
  char* shared;
  Fiber* fibers;
  jmp_buf scheduler;
  double exchange[2][32][6];
  bool diverged;
};

struct Index {
  unsigned x;
};

static thread_local Block* block;
static thread_local Index thread_index, block_index, grid_size;

inline Fiber& self() { return block->fibers[thread_index.x]; }

__attribute__((noinline)) inline void pause(Stop reason) {
  self().stop = reason;
  if (!_setjmp(self().place)) _longjmp(block->scheduler, 1);
}

// Shows this lane's numbers to its warp, and returns those of all the lanes.
template <class... Numbers>
auto exchange(Numbers... numbers) {
  auto& lanes = block->exchange[self().exchanges++ % 2];
  const double mine[] = {double(numbers)...};
  memcpy(lanes[thread_index.x % 32], mine, sizeof mine);
  pause(Stop::warp);
  return lanes;
}

inline void fiber_main() {
  block->kernel(block->arguments);
  pause(Stop::exit);
}

constexpr int stack_bytes = 1 << 17, most_copies = 1 << 13;

__attribute__((noinline)) inline void resume(unsigned thread) {
  thread_index.x = thread;
  if (_setjmp(block->scheduler)) return;
  if (self().started) _longjmp(self().place, 1);
  self().started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = self().stack, context.uc_stack.ss_size = stack_bytes;
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

// Runs one warp to the block's next barrier. Its lanes must all stop for the same reason.
inline Stop run_warp(unsigned warp) {
  const Fiber* lanes = block->fibers + 32 * warp;
  do {
    for (unsigned lane = 0; lane < 32; ++lane) {
      resume(32 * warp + lane);
      block->diverged |= lanes[lane].stop != lanes[0].stop;
    }
  } while (lanes[0].stop == Stop::warp && !block->diverged);
  return lanes[0].stop;
}

inline void* run_block(void* which) {
  block = static_cast<Block*>(which);
  block_index.x = block->index, grid_size.x = block->grid;
  block->shared =
      static_cast<char*>(memset(malloc(block->shared_bytes), 0xff, block->shared_bytes));
  block->fibers = static_cast<Fiber*>(calloc(block->threads, sizeof(Fiber)));
  constexpr size_t each = stack_bytes + most_copies * sizeof(Copy);
  char* memory = static_cast<char*>(malloc(block->threads * each));
  for (unsigned thread = 0; thread < block->threads; ++thread) {
    block->fibers[thread].stack = memory + thread * each;
    block->fibers[thread].copies = reinterpret_cast<Copy*>(memory + thread * each + stack_bytes);
  }
  const unsigned warps = block->threads / 32;
  for (Stop stop = Stop::block; stop != Stop::exit && !block->diverged;)
    for (unsigned turn = 0; turn < warps && !block->diverged; ++turn) {
      const Stop reason = run_warp(block->index % 2 ? warps - 1 - turn : turn);
      block->diverged |= turn > 0 && reason != stop;
      stop = reason;
    }
  free(memory), free(block->fibers), free(block->shared);
  return nullptr;
}

// The blocks of a launch that is not cooperative run one after another. Returns whether all the
// threads reached the same barriers.
inline bool launch(void (*kernel)(void**), void** arguments, unsigned grid, unsigned threads,
                   int shared_bytes, bool cooperative) {
  Block* blocks = static_cast<Block*>(calloc(grid, sizeof(Block)));
  pthread_t* handles = static_cast<pthread_t*>(calloc(grid, sizeof(pthread_t)));
  bool agreed = true;
  for (unsigned index = 0; index < grid; ++index) {
    blocks[index] = {kernel, arguments, index, grid, threads, shared_bytes};
    if (cooperative)
      pthread_create(handles + index, nullptr, run_block, blocks + index);
    else
      run_block(blocks + index);
  }
  for (unsigned index = 0; index < grid; ++index) {
    if (cooperative) pthread_join(handles[index], nullptr);
    agreed &= !blocks[index].diverged;
  }
  free(blocks), free(handles);
  return agreed;
}

}  // namespace emulation

#define threadIdx emulation::thread_index
#define blockIdx emulation::block_index
#define gridDim emulation::grid_size

inline void __syncthreads() { emulation::pause(emulation::Stop::block); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __nanosleep(unsigned) { sched_yield(); }
inline int thread() { return threadIdx.x; }
inline void* shared_memory() { return emulation::block->shared; }
inline void atomicAdd(unsigned* to, unsigned value) {
  __atomic_fetch_add(to, value, __ATOMIC_SEQ_CST);
}
template <class T>
void add_to(T* to, T value) {
  *to += value;
}
template <class T>
T __ldcg(const T* from) {
  return *from;
}
template <class T>
T __shfl_xor_sync(unsigned, T value, int mask) {
  return emulation::exchange(value)[threadIdx.x % 32 ^ mask][0];
}
template <class T>
void sincospi(T turns, T* sine, T* cosine) {
  *sine = sin(M_PI * turns), *cosine = cos(M_PI * turns);
}

template <class T>
void copy_async(T* to, const T* from, bool valid) {
  emulation::Fiber& fiber = emulation::self();
  if (fiber.pending == emulation::most_copies) abort();
  fiber.copies[fiber.pending++] = {to, valid ? *from : 0, sizeof(T)};
  *to = NAN;
}

inline void wait_for_copies() {
  for (emulation::Fiber& fiber = emulation::self(); fiber.pending > 0;) {
    const emulation::Copy copy = fiber.copies[--fiber.pending];
    if (copy.bytes == 4)
      *static_cast<float*>(copy.to) = copy.value;
    else
      *static_cast<double*>(copy.to) = copy.value;
  }
}

// mma.m16n8k8, with the fragments laid out as in the PTX manual.
inline void mma(double (&d)[4], const double (&a)[4], const double (&b)[2]) {
  const auto lanes = emulation::exchange(a[0], a[1], a[2], a[3], b[0], b[1]);
  const int group = threadIdx.x % 32 / 4;
  for (int element = 0; element < 4; ++element) {
    const int column = threadIdx.x % 4 * 2 + element % 2;
    double sum = d[element];
    for (int k = 0; k < 8; ++k)
      sum +=
          lanes[4 * group + k % 4][element / 2 + k / 4 * 2] * lanes[4 * column + k % 4][4 + k / 4];
    d[element] = sum;
  }
}
