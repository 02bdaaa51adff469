#include "backends/onednn/crew.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "hwy/cache_control.h"

namespace graphopt::onednn {
namespace {

using Clock = std::chrono::steady_clock;

// A thread spins for this long. Then a worker returns to its pool, and a caller starts to yield its core.
constexpr std::chrono::microseconds kSpin(50);
// After this long the caller sleeps.
constexpr std::chrono::microseconds kYield(500);
// Even a busy worker returns to its pool this often, which may then give it to another caller.
constexpr std::chrono::milliseconds kStint(10);

}  // namespace

void Crew::Run(int seats, absl::FunctionRef<void(int)> body, absl::FunctionRef<void(int)> call_worker) {
  const auto is_watched = [](const Seat& seat) { return seat.worker == Worker::kWatching; };
  const bool are_all_watched = std::all_of(seats_.begin() + 1, seats_.begin() + seats, is_watched);
  for (int seat = seats - 1; seat >= 0; --seat) {
    seats_[seat].body = &body;
    seats_[seat].seats_to_search = are_all_watched ? 0 : seats;
    seats_[seat].job = Job::kPosted;
  }
  // A worker that leaves says so and then looks once more, so either it sees its job or this sees it gone.
  for (int seat = 1; seat < seats; ++seat) {
    if (seats_[seat].worker == Worker::kAway) Call(seat, call_worker);
  }
  for (int seat = 0; seat < seats; ++seat) Serve(seat);
  std::exception_ptr thrown;
  for (int seat = 0; seat < seats; ++seat) {
    Await(seat);
    if (seats_[seat].thrown) thrown = std::exchange(seats_[seat].thrown, nullptr);
  }
  if (thrown) std::rethrow_exception(thrown);
}

void Crew::Watch(int seat) {
  seats_[seat].worker = Worker::kWatching;
  const Clock::time_point end = Clock::now() + kStint;
  for (Clock::time_point now = Clock::now(), last_job = now; now < std::min(end, last_job + kSpin);) {
    const bool has_served = ServeAndSearch(seat);
    hwy::Pause();
    now = Clock::now();
    if (has_served) last_job = now;
  }
  seats_[seat].worker = Worker::kAway;
  ServeAndSearch(seat);
}

void Crew::Call(int seat, absl::FunctionRef<void(int)> call_worker) {
  seats_[seat].worker = Worker::kCalled;
  try {
    call_worker(seat);
  } catch (const std::bad_alloc&) {
    // Jobs are posted, so the run must go on, and it can without this worker.
    seats_[seat].worker = Worker::kAway;
  }
}

std::optional<int> Crew::Serve(int index) {
  Seat& seat = seats_[index];
  Job expected = Job::kPosted;
  if (seat.job != expected || !seat.job.compare_exchange_strong(expected, Job::kTaken)) return std::nullopt;
  const int seats_to_search = seat.seats_to_search;
  try {
    (*seat.body)(index);
  } catch (...) {
    seat.thrown = std::current_exception();
  }
  seat.job = Job::kNone;
  seat.job.notify_one();
  return seats_to_search;
}

bool Crew::ServeAndSearch(int seat) {
  const std::optional<int> seats = Serve(seat);
  for (int other = 1; other < seats.value_or(0); ++other) {
    if (seats_[other].worker != Worker::kWatching) Serve(other);
  }
  return seats.has_value();
}

void Crew::Await(int seat) const {
  const std::atomic<Job>& job = seats_[seat].job;
  if (job == Job::kNone) return;
  for (const Clock::time_point start = Clock::now(); job != Job::kNone;) {
    const Clock::duration waited = Clock::now() - start;
    if (waited < kSpin) {
      hwy::Pause();
    } else if (waited < kYield) {
      std::this_thread::yield();
    } else {
      job.wait(Job::kTaken);
    }
  }
}

}  // namespace graphopt::onednn
