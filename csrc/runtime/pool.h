// Worker threads. They are not OpenMP's, since two OpenMP runtimes may not share a process.
#pragma once
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#ifdef __linux__
inline int current_core() { return sched_getcpu(); }

// Linux may wake a worker on its caller's core and, while calls are short, leave it there for good.
inline void step_aside(int core) {
  cpu_set_t allowed, others;
  if (core < 0 || core != current_core() || sched_getaffinity(0, sizeof allowed, &allowed)) return;
  others = allowed;
  CPU_CLR(core, &others);
  if (!sched_setaffinity(0, sizeof others, &others)) sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
inline int current_core() { return -1; }
inline void step_aside(int) {}
#endif

class Pool {
 public:
  using Body = std::function<void(long long)>;

  // Calls body(0) to body(count - 1) on up to `threads` threads, the caller's among them.
  static void run(long long count, int threads, const Body& body) {
    if (threads > 1 && count > 1) {
      Pool& pool = of_this_process();
      const std::unique_lock<std::mutex> turn(pool.in_use, std::try_to_lock);
      if (turn) return pool.share(count, threads, body);  // else another caller has the workers
    }
    for (long long item = 0; item < count; ++item) body(item);
  }

 private:
  // A forked child inherits a pool but not its threads, so it starts another. None is ever freed.
  static Pool& of_this_process() {
    static std::atomic<Pool*> current{nullptr};
    Pool* pool = current;
    if (!pool || pool->process != getpid()) current = pool = new Pool;
    return *pool;
  }

  void share(long long items, int threads, const Body& work) {
    for (; workers < threads - 1; ++workers) std::thread(&Pool::serve, this, workers).detach();
    callers_core = current_core();
    {
      const std::lock_guard<std::mutex> lock(mutex);
      body = &work, count = items, next = 0, invited = threads - 1, ++round;
    }
    wake.notify_all();
    drain();
    std::unique_lock<std::mutex> lock(mutex);
    invited = 0;  // a worker that is late stays out, so nobody waits for it to be scheduled
    wait(lock, finished, [&] { return active == 0; });
    if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
  }

  void serve(int index) {
    std::unique_lock<std::mutex> lock(mutex);
    for (long long seen = 0;;) {
      wait(lock, wake, [&] { return round != seen; });
      seen = round;
      if (index >= invited) continue;
      ++active;
      lock.unlock();
      step_aside(callers_core);
      drain();
      lock.lock();
      if (--active == 0) finished.notify_one();
    }
  }

  void drain() {
    try {
      for (long long item; (item = next++) < count;) (*body)(item);
    } catch (...) {
      const std::lock_guard<std::mutex> lock(mutex);
      failure = std::current_exception();
    }
  }

  // Polls briefly before it sleeps: steps follow each other faster than a thread wakes.
  template <class Ready>
  static void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                   Ready ready) {
    using Clock = std::chrono::steady_clock;
    lock.unlock();
    const auto deadline = Clock::now() + std::chrono::microseconds(200);
    while (!ready() && Clock::now() < deadline) std::this_thread::yield();
    lock.lock();
    signal.wait(lock, ready);
  }

  const pid_t process = getpid();
  std::mutex in_use, mutex;
  std::condition_variable wake, finished;
  const Body* body = nullptr;
  std::exception_ptr failure;
  long long count = 0;
  int workers = 0, invited = 0;
  std::atomic<long long> next{0}, round{0};
  std::atomic<int> active{0}, callers_core{-1};
};
