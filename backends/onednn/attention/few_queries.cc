// Attention of a few queries. It reads each key and each value once, where it lies, for all the heads that share it.
// Threads share out runs of keys, since there may be fewer heads of keys than threads.
#include "backends/onednn/attention/attention_base.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/in_place.h"

namespace graphopt::onednn {
namespace {

// A row is one query of one head. Those that share a head of keys follow each other, and are a group.
class FewQueriesAttender : AttentionBase {
 public:
  FewQueriesAttender(const Node& node, const CompileContext& context)
      : AttentionBase(node),
        threads_(ThreadsFor(length_ * (depth_ + value_size_) * (groups_ * int64_t{sizeof(float)} + rows_ / 4),
                            context.threads)) {}

  int64_t scratch_bytes() const { return rows_ * (depth_ + length_ + runs_ * value_size_) * int64_t{sizeof(float)}; }

  absl::Status operator()(const Buffers& buffers) const {
    auto* const queries = static_cast<float*>(buffers.scratch);
    float* const scores = queries + rows_ * depth_;
    // For each row, what each run of keys adds to its result.
    float* const parts = scores + rows_ * length_;

    ForEachQuery(1, [&](int64_t row, int64_t batch, int64_t head, int64_t query) {
      const float* from = queries_.At(buffers, batch, head, query);
      std::transform(from, from + depth_, queries + row * depth_, [&](float element) { return element * scale_; });
    });
    ForEachRun(buffers, [&](int64_t row, int64_t batch, int64_t head, int64_t key, int64_t count) {
      DotWithRows({rows_ / groups_, queries + row * depth_, depth_, keys_.At(buffers, batch, head, key),
                   keys_.strides[2], count, depth_, scores + row * length_ + key, length_});
    });
    const int threads_for_scores = ThreadsFor(4 * rows_ * length_ * int64_t{sizeof(float)}, threads_);
    ForEachQuery(threads_for_scores, [&](int64_t row, int64_t batch, int64_t head, int64_t query) {
      float* const weights = scores + row * length_;
      const int64_t length = LengthOf(buffers, batch);
      if (length == 0) return;
      Mask(buffers, batch, head, query, length, weights);
      SoftmaxRows(weights, 1, length, length, false, weights);
      if (WeighsNothing(buffers, batch, head, query, weights)) std::fill_n(weights, length, 0.0F);
    });
    ForEachRun(buffers, [&](int64_t row, int64_t batch, int64_t head, int64_t key, int64_t count) {
      WeighRows({rows_ / groups_, scores + row * length_ + key, length_, values_.At(buffers, batch, head, key),
                 values_.strides[2], count, value_size_, parts + (row * runs_ + key / kRun) * value_size_,
                 runs_ * value_size_});
    });
    ForEachQuery(1, [&](int64_t row, int64_t batch, int64_t head, int64_t query) {
      float* const result = buffers.result() + result_.Offset(batch, head, query);
      const int64_t runs = CeilDiv(LengthOf(buffers, batch), kRun);
      if (runs == 0) return void(std::fill_n(result, value_size_, 0.0F));
      FoldColumns(Fold::kSum, parts + row * runs_ * value_size_, runs, value_size_, value_size_, 1, result);
    });
    return absl::OkStatus();
  }

 private:
  // So many values stay in the first-level cache while the rows of a group go through them.
  static constexpr int64_t kRun = 64;

  template <typename Body>
  void ForEachQuery(int threads, const Body& body) const {
    const int64_t heads = queries_.sizes[1], queries = queries_.sizes[2];
    ParallelFor(threads, rows_, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t row = begin; row < end; ++row)
        body(row, row / queries / heads, row / queries % heads, row % queries);
    });
  }

  // With the first row of the group, its head of keys, and the keys of the run.
  template <typename Body>
  void ForEachRun(const Buffers& buffers, const Body& body) const {
    int64_t runs = 0;
    for (int64_t batch = 0; batch < keys_.sizes[0]; ++batch)
      runs = std::max(runs, CeilDiv(LengthOf(buffers, batch), kRun));
    ParallelFor(threads_, groups_ * runs, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t group = task / runs, key = task % runs * kRun, batch = group / keys_.sizes[1];
        const int64_t count = std::min(kRun, LengthOf(buffers, batch) - key);
        if (count > 0) body(group * (rows_ / groups_), batch, group % keys_.sizes[1], key, count);
      }
    });
  }

  int64_t rows_ = queries_.sizes[0] * queries_.sizes[1] * queries_.sizes[2];
  int64_t groups_ = keys_.sizes[0] * keys_.sizes[1];
  int64_t runs_ = CeilDiv(length_, kRun);
  int threads_;
};

}  // namespace

absl::Status HasFewQueries(const Node& node) {
  constexpr int64_t kMostRowsInGroup = 8, kFewestKeys = 32;
  if (!HasKnownSizes(node)) return absl::OkStatus();
  const OperandHeads queries(node, kQueries), keys(node, kKeys);
  const int64_t rows_in_group = queries.sizes[2] * queries.sizes[1] / keys.sizes[1];
  const bool are_few = queries.sizes[2] == 1 || (rows_in_group <= kMostRowsInGroup && keys.sizes[2] >= kFewestKeys);
  return are_few ? absl::OkStatus() : Unsupported("its queries are many enough to pay for packing");
}

Kernel CompileFewQueries(const Node& node, const CompileContext& context) {
  const FewQueriesAttender attention(node, context);
  return {"attention of few queries", attention, attention.scratch_bytes()};
}

}  // namespace graphopt::onednn
