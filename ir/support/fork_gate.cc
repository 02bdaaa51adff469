#include "ir/support/fork_gate.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace graphopt {
namespace {

// The number of threads that delay forks, and a bit for the gate being closed. A child can use an atomic whatever the
// other threads were doing, which holds for no mutex or condition variable.
constexpr unsigned kGateClosed = 1U << 31U;
std::atomic<unsigned> fork_gate = 0;
thread_local int own_delays = 0;
thread_local int own_closings = 0;

void WaitAtGate() { std::this_thread::sleep_for(std::chrono::microseconds(200)); }

// Adds `amount` once the gate is open.
void PassGate(unsigned amount) {
  for (;; WaitAtGate()) {
    for (unsigned state = fork_gate; state < kGateClosed;) {
      if (fork_gate.compare_exchange_weak(state, state + amount)) return;
    }
  }
}

}  // namespace

ForkDelay::ForkDelay() {
  [[maybe_unused]] static const int kOnce = pthread_atfork(CloseForkGate, OpenForkGate, OpenForkGate);
  if (own_delays++ > 0) return;
  own_closings > 0 ? void(++fork_gate) : PassGate(1);
}

ForkDelay::~ForkDelay() {
  if (--own_delays == 0) --fork_gate;
}

void CloseForkGate() {
  if (own_closings++ > 0) return;
  PassGate(kGateClosed);
  while (fork_gate != kGateClosed + (own_delays > 0 ? 1 : 0)) WaitAtGate();
}

void OpenForkGate() {
  if (--own_closings == 0) fork_gate -= kGateClosed;
}

}  // namespace graphopt
