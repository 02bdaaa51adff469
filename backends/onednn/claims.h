// Lets a thread that is done take tasks from one that is not. Cores differ in speed, by design or by what else runs
// on them, so even shares alone would have the faster ones wait.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/fixed_array.h"
#include "backends/onednn/parallel.h"

namespace graphopt::onednn {

inline int64_t FirstTaskOf(int share, int shares, int64_t tasks) { return tasks * share / shares; }

// Each share starts with an even run of the tasks, and goes through it once for each pass. Others take from its far
// end, so most tasks stay with the thread whose cache has their data. Whoever takes a task does all its remaining
// passes.
class Claims {
 public:
  enum class Whose : uint8_t { kOwn, kOthers, kAll };

  // There are fewer than 2^31 tasks in all passes together.
  struct Work {
    int shares;
    int64_t tasks;
    int64_t passes = 1;
  };

  explicit Claims(const Work& work) : tasks_(work.tasks), passes_(work.passes), runs_(work.shares) {
    for (int share = 0; share < work.shares; ++share)
      runs_[share].state.store(Packed(Begin(share), Begin(share + 1)), std::memory_order_relaxed);
  }

  // Calls visit(task, pass).
  template <typename Visit>
  void Take(int share, Whose whose, const Visit& visit) {
    const int shares = static_cast<int>(runs_.size());
    for (int turn = whose == Whose::kOthers ? 1 : 0; turn < (whose == Whose::kOwn ? 1 : shares); ++turn) {
      while (const std::optional<Claim> claim = turn == 0 ? First(share) : Last((share + turn) % shares)) {
        for (int64_t pass = claim->pass; pass < (turn == 0 ? claim->pass + 1 : passes_); ++pass)
          visit(claim->task, pass);
      }
    }
  }

 private:
  struct Claim {
    int64_t task;
    int64_t pass;
  };
  // On a cache line of its own. The upper half is pass * (tasks + 1) + the next task, and the lower the end of the run.
  struct alignas(64) Run {
    std::atomic<uint64_t> state;
  };

  static uint64_t Packed(int64_t next, int64_t end) {
    return static_cast<uint64_t>(next) << 32U | static_cast<uint64_t>(end);
  }

  // The owner's next claim, which may be the end of the run, and that end.
  std::pair<Claim, int64_t> Unpacked(uint64_t state) const;
  int64_t Begin(int share) const { return FirstTaskOf(share, static_cast<int>(runs_.size()), tasks_); }
  std::optional<Claim> First(int share);
  std::optional<Claim> Last(int share);

  int64_t tasks_;
  int64_t passes_;
  absl::FixedArray<Run, 64> runs_;
};

// Calls body(task, thread, whether that thread's last task was of another group), for tasks that share some preparation
// in groups of `group`. Which thread does a task must not change its results.
template <typename Body>
void ParallelTasks(int threads, int64_t count, int64_t group, const Body& body) {
  Claims claims({static_cast<int>(std::clamp<int64_t>(count, 1, threads)), count});
  ParallelFor(threads, count, [&](int64_t /*begin*/, int64_t /*end*/, int thread) {
    int64_t last = -1;
    claims.Take(thread, Claims::Whose::kAll, [&](int64_t task, int64_t /*pass*/) {
      body(task, thread, std::exchange(last, task / group) != task / group);
    });
  });
}

}  // namespace graphopt::onednn
