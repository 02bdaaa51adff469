// Workers that stand by for one calling thread. A model's steps often take a few microseconds each, which is what it
// costs to hand a task to a pool's scheduler. So a worker that has come once stays to watch for the next step.
#pragma once

#include <atomic>
#include <exception>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"

namespace graphopt::onednn {

class Crew {
 public:
  // Seat 0 is the caller's.
  explicit Crew(int seats) : seats_(seats) {}

  int size() const { return static_cast<int>(seats_.size()); }

  // Calls body(seat) once for each of the first `seats`. The caller takes any that no worker has begun by the time that
  // it is free. What a call throws is thrown here, once all have ended. For a seat that has no worker and none on its
  // way, it calls call_worker(seat), which should have another thread call Watch(seat) sooner or later.
  void Run(int seats, absl::FunctionRef<void(int)> body, absl::FunctionRef<void(int)> call_worker);

  // Does the jobs of a seat until they pause. It may return after the last Run has.
  void Watch(int seat);

 private:
  // An int, since the system can wait for one.
  enum class Job : int { kNone, kPosted, kTaken };  // NOLINT(performance-enum-size)
  enum class Worker : uint8_t { kAway, kCalled, kWatching };

  // Whoever changes the job from kPosted to kTaken owns the plain members, until it sets kNone.
  struct alignas(128) Seat {
    std::atomic<Job> job = Job::kNone;
    std::atomic<Worker> worker = Worker::kAway;
    const absl::FunctionRef<void(int)>* body = nullptr;
    // All that have a job if some lack a worker, and otherwise 0.
    int seats_to_search = 0;
    std::exception_ptr thrown;
  };

  void Call(int seat, absl::FunctionRef<void(int)> call_worker);
  // The seats to search, unless there was no job to take.
  std::optional<int> Serve(int index);
  // Whether there was a job.
  bool ServeAndSearch(int seat);
  void Await(int seat) const;

  std::vector<Seat> seats_;
};

}  // namespace graphopt::onednn
