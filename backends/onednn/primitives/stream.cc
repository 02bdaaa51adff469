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

absl::Status ToStatus(dnnl_status_t status) {
  return status == dnnl_success ? absl::OkStatus()
                                : absl::UnknownError(absl::StrCat("oneDNN failed with status ", status));
}

// oneDNN keeps this number for each thread.
ThreadScope::ThreadScope(int threads) {
  dnnl_threadpool_interop_get_max_concurrency(&threads_before_);
  dnnl_threadpool_interop_set_max_concurrency(threads);
}

ThreadScope::~ThreadScope() { dnnl_threadpool_interop_set_max_concurrency(threads_before_); }

Stream::Stream(int threads) : pool_(threads), stream_(dnnl::threadpool_interop::make_stream(Engine(), &pool_)) {}

bool DnnlPool::get_in_parallel() const { return IsInShare(); }

void DnnlPool::parallel_for(int shares, const std::function<void(int, int)>& body) {
  RunShares(shares, [&](int share) { body(share, shares); });
}

void ReorderNow(dnnl::memory& from, dnnl::memory& to, int threads) {
  const ThreadScope scope(threads);
  const Stream stream(threads);
  dnnl::reorder(from, to).execute(stream.get(), from, to);
}

absl::Status MultiplyCodes(const uint8_t* left, const int8_t* right, int32_t* result, int64_t rows, int64_t columns,
                           int64_t depth, int threads) {
  const ThreadScope scope(threads);
  DnnlPool pool(threads);
  const int32_t offset = 0;
  return ToStatus(dnnl_threadpool_interop_gemm_u8s8s32(
      'N', 'N', 'F', rows, columns, depth, 1, left, depth, 0, right, columns, 0, 0, result, columns, &offset,
      static_cast<dnnl::threadpool_interop::threadpool_iface*>(&pool)));
}

}  // namespace graphopt::onednn
