// Workers of oneTBB that stand by for one calling thread. A model's steps often take a few microseconds each, which is
// what it costs to hand a task to oneTBB's scheduler. So a worker that has come once stays to watch for the next step.
#pragma once

#include <memory>

#include "absl/functional/function_ref.h"
#include "oneapi/tbb/task_arena.h"

namespace graphopt::onednn {

class Crew {
 public:
  // The caller counts as one of the threads.
  explicit Crew(int threads);

  int threads() const { return arena_.max_concurrency(); }

  // Calls body(seat) once for each of `seats`, which are at most threads(). Seat 0 is the caller's, and so is any that
  // no worker has begun by then. What a call throws is thrown here, once all have ended.
  void Run(int seats, absl::FunctionRef<void(int)> body);

 private:
  class Bench;

  tbb::task_arena arena_;
  // Workers may outlast the crew.
  std::shared_ptr<Bench> bench_;
};

}  // namespace graphopt::onednn
