// Has oneDNN's primitives run on the threads of parallel.h.
#pragma once

#include "graphopt/ir/status.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "oneapi/dnnl/dnnl_threadpool_iface.hpp"

namespace graphopt::onednn {

const dnnl::engine& Engine();

absl::Status ToStatus(dnnl_status_t status);

// While this lives, the primitives that this thread makes split their work into at most `threads` shares.
class ThreadScope {
 public:
  explicit ThreadScope(int threads);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

 private:
  int threads_before_ = 0;
};

class DnnlPool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit DnnlPool(int threads) : threads_(threads) {}

  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override;
  void parallel_for(int shares, const std::function<void(int, int)>& body) override;
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

 private:
  int threads_;
};

// For primitives that were made for this many threads.
class Stream {
 public:
  explicit Stream(int threads);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  const dnnl::stream& get() const { return stream_; }

 private:
  DnnlPool pool_;
  dnnl::stream stream_;
};

// Copies the elements of `from` into the layout of `to`, now.
void ReorderNow(dnnl::memory& from, dnnl::memory& to, int threads);

// The product of row-major matrices by oneDNN's GEMM, for CPUs on which its primitive is slow.
absl::Status MultiplyCodes(const uint8_t* left, const int8_t* right, int32_t* result, int64_t rows, int64_t columns,
                           int64_t depth, int threads);

}  // namespace graphopt::onednn
