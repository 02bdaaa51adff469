#include "backends/onednn/primitives/team.h"

#include <omp.h>

#include <algorithm>
#include <future>

namespace graphopt::onednn {

int AvailableThreads(int wanted) {
  if (omp_get_max_active_levels() == 0) return 1;
  return std::min(wanted > 0 ? wanted : omp_get_max_threads(), omp_get_thread_limit());
}

ThreadScope::ThreadScope(int threads)
    : threads_before_(omp_get_max_threads()),
      dynamic_before_(omp_get_dynamic()),
      levels_before_(omp_get_max_active_levels()) {
  omp_set_num_threads(threads);
  omp_set_dynamic(0);
  omp_set_max_active_levels(std::max(levels_before_, 1));
}

ThreadScope::~ThreadScope() {
  omp_set_num_threads(threads_before_);
  omp_set_dynamic(dynamic_before_);
  omp_set_max_active_levels(levels_before_);
}

void WithWholeTeam(int threads, absl::FunctionRef<void()> work) {
  const auto in_scope = [&] {
    const ThreadScope scope(threads);
    work();
  };
  // oneDNN never nests a team in another, whatever OpenMP would allow.
  threads > 1 && omp_in_parallel() != 0 ? std::async(std::launch::async, in_scope).get() : in_scope();
}

}  // namespace graphopt::onednn
