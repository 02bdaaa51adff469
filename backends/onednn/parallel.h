// Spreads a loop over the threads of oneTBB, which all models share with each other and with oneDNN's primitives.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "backends/rounding.h"

namespace graphopt::onednn {

// One for each core that the affinity mask and the container's quota of CPU time leave to this process.
int DefaultThreads();

// Calls body(share) once for each of `shares`. A share that no other thread has begun by the time that the caller is
// free is the caller's, so a busy machine holds nothing up. Shares must not wait for each other.
void RunShares(int shares, absl::FunctionRef<void(int)> body);
// Whether this thread is within such a call.
bool IsInShare();

// Of at most `threads`, as many as pay for their start on a job that reads and writes this many bytes.
inline int ThreadsFor(int64_t bytes, int threads) {
  constexpr int64_t kBytesPerThread = int64_t{24} << 10U;
  return static_cast<int>(std::clamp<int64_t>(bytes / kBytesPerThread, 1, threads));
}

// Calls body(begin, end, thread) for even shares of [0, count), with thread < threads. Kernels share out their work in
// the order of memory, so that each thread mostly reads what it wrote in the step before.
template <typename Body>
void ParallelFor(int threads, int64_t count, const Body& body) {
  threads = static_cast<int>(std::min<int64_t>(threads, count));
  if (threads <= 1) {
    if (count > 0) body(int64_t{0}, count, 0);
    return;
  }
  RunShares(threads, [&](int share) { body(count * share / threads, count * (share + 1) / threads, share); });
}

}  // namespace graphopt::onednn
