// Spreads a loop over threads.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

#include "backends/rounding.h"

namespace graphopt::onednn {

// Of at most `threads`, as many as pay for their start on a job that reads and writes this many bytes.
inline int ThreadsFor(int64_t bytes, int threads) {
  constexpr int64_t kBytesPerThread = int64_t{48} << 10U;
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
#pragma omp parallel num_threads(threads)
  {
    const int thread = omp_get_thread_num();
    const int team = omp_get_num_threads();
    body(count * thread / team, count * (thread + 1) / team, thread);
  }
}

}  // namespace graphopt::onednn
