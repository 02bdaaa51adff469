#include "backends/onednn/primitives/stream.h"

#include <cstdlib>

#include "backends/onednn/parallel.h"
#include "oneapi/dnnl/dnnl_threadpool.hpp"

namespace graphopt::onednn {

const dnnl::engine& Engine() {
  static const dnnl::engine kEngine = [] {
    // A plan holds its own primitives, so oneDNN's cache only has to reach back to the last layer of the same shape. By
    // default it keeps 1,024 of them, with their code, long after their plans are gone.
    constexpr int kCachedPrimitives = 32;
    if (!std::getenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY")) dnnl::set_primitive_cache_capacity(kCachedPrimitives);
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return kEngine;
}

// oneDNN keeps this number for each thread.
ThreadScope::ThreadScope(int threads) {
  dnnl_threadpool_interop_get_max_concurrency(&threads_before_);
  dnnl_threadpool_interop_set_max_concurrency(threads);
}

ThreadScope::~ThreadScope() { dnnl_threadpool_interop_set_max_concurrency(threads_before_); }

Stream::Stream(int threads) : threads_(threads), stream_(dnnl::threadpool_interop::make_stream(Engine(), this)) {}

bool Stream::get_in_parallel() const { return IsInShare(); }

void Stream::parallel_for(int shares, const std::function<void(int, int)>& body) {
  RunShares(shares, [&](int share) { body(share, shares); });
}

void ReorderNow(dnnl::memory& from, dnnl::memory& to, int threads) {
  const ThreadScope scope(threads);
  const Stream stream(threads);
  dnnl::reorder(from, to).execute(dnnl::stream(stream.get(), /*weak=*/true), from, to);
}

}  // namespace graphopt::onednn
