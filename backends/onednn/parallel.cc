#include "backends/onednn/parallel.h"

#include <pthread.h>

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "backends/onednn/crew.h"
#include "oneapi/tbb/global_control.h"
#include "oneapi/tbb/info.h"
#include "oneapi/tbb/task_arena.h"

namespace graphopt::onednn {
namespace {

struct Caller {
  // It bounds the workers that this thread draws from the pool: to the most shares that it has asked for.
  std::optional<tbb::task_arena> arena;
  // Of as many seats. Its workers may outlast this thread.
  std::shared_ptr<Crew> crew;
  bool is_in_share = false;
  // Whether the workers were stopped for the fork that this thread is making.
  bool stopped_workers = false;
};

Caller& ThisCaller() {
  static thread_local Caller caller;
  return caller;
}

// Set in the child of a fork for which the workers could not be stopped. They are gone, and may have held locks.
std::atomic<bool>& PoolIsLost() {
  static std::atomic<bool> is_lost = false;
  return is_lost;
}

// The pool starts anew when it is next needed, in the parent and in the child. It cannot be stopped while another
// thread that has used it lives.
void StopWorkers() {
  Caller& caller = ThisCaller();
  caller.stopped_workers = false;
  if (PoolIsLost() || caller.is_in_share) return;
  caller.arena.reset();
  tbb::task_scheduler_handle pool(tbb::attach{});
  caller.stopped_workers = tbb::finalize(pool, std::nothrow);
}

void PrepareForForks() {
  [[maybe_unused]] static const int kOnce =
      pthread_atfork(StopWorkers, nullptr, [] { PoolIsLost() = !ThisCaller().stopped_workers; });
}

}  // namespace

int DefaultThreads() { return tbb::info::default_concurrency(); }

bool IsInShare() { return ThisCaller().is_in_share; }

void RunShares(int shares, absl::FunctionRef<void(int)> body) {
  const auto run = [body](int share) {
    bool& is_in_share = ThisCaller().is_in_share;
    const absl::Cleanup restore = [&is_in_share, before = std::exchange(is_in_share, true)] { is_in_share = before; };
    body(share);
  };
  // oneTBB prints a warning if it is asked for more threads than there are.
  static const int kCores = DefaultThreads();
  const int threads = std::min(shares, kCores);
  Caller& caller = ThisCaller();
  if (threads <= 1 || caller.is_in_share || PoolIsLost()) {
    for (int share = 0; share < shares; ++share) run(share);
    return;
  }
  if (!caller.arena || caller.crew->size() < threads) {
    PrepareForForks();
    caller.crew = std::make_shared<Crew>(threads);
    caller.arena.emplace(threads);
  }
  const auto run_seat = [run, shares, threads](int seat) {
    for (int share = shares * seat / threads; share < shares * (seat + 1) / threads; ++share) run(share);
  };
  caller.crew->Run(threads, run_seat,
                   [&](int seat) { caller.arena->enqueue([crew = caller.crew, seat] { crew->Watch(seat); }); });
}

}  // namespace graphopt::onednn
