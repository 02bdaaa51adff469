// oneDNN splits a primitive's work among the threads that it is told of when the primitive is made. With fewer, it
// skips the shares of those that are missing, or waits for them forever. These see to it that all are there.
#pragma once

#include "absl/functional/function_ref.h"

namespace graphopt::onednn {

// As many of `wanted` threads as OpenMP's limits allow, or for 0 its default number.
int AvailableThreads(int wanted);

// While this lives, OpenMP gives this thread teams of exactly `threads`, unless it is in a team already.
class ThreadScope {
 public:
  explicit ThreadScope(int threads);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

 private:
  int threads_before_;
  int dynamic_before_;
  int levels_before_;
};

// Calls `work` within a ThreadScope, on a thread that is in no team: this one if it can be.
void WithWholeTeam(int threads, absl::FunctionRef<void()> work);

}  // namespace graphopt::onednn
