// Attention and rotary embedding. Both read their heads through strides, so that splitting and transposing them is
// free.
#include "graphopt/ir/ops/attention.h"

#include <algorithm>
#include <cmath>

#include "backends/onednn/algorithms.h"
#include "backends/onednn/attention/attention_base.h"
#include "backends/onednn/claims.h"
#include "backends/onednn/kernels.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/matmul/task_grid.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/lowering/layouts.h"
#include "lowering/layout/attention.h"

namespace graphopt::onednn {
namespace {

// The scores of at most this many queries are held at a time.
constexpr int64_t kMostQueries = 6 * kPanelRows;

// The keys and values of one head, as panels.
struct PackedHead {
  float* keys;
  float* values;
  bool skips_later_keys;
};

class Attender : AttentionBase {
 public:
  Attender(const Node& node, const CompileContext& context)
      : AttentionBase(node),
        threads_(ThreadsForProduct(CountOf(node.result()) * length_ * 2, 0, context.threads)),
        may_skip_later_keys_(MaySkipLaterKeys(op_, node)) {}

  int64_t scratch_bytes() const {
    return threads_ * (key_floats_ + value_floats_ + score_floats_) * int64_t{sizeof(float)};
  }

  absl::Status operator()(const Buffers& buffers) const {
    const int64_t heads = queries_.sizes[1];
    const int64_t group = heads / keys_.sizes[1];
    absl::FixedArray<PackedHead, 64> packed(threads_);
    ParallelTasks(threads_, queries_.sizes[0] * heads * blocks_, blocks_ * group,
                  [&](int64_t task, int thread, bool starts_head) {
                    float* const keys =
                        static_cast<float*>(buffers.scratch) + thread * (key_floats_ + value_floats_ + score_floats_);
                    const int64_t batch = task / blocks_ / heads, head = task / blocks_ % heads;
                    if (starts_head) packed[thread] = Pack(buffers, batch, head / group, keys);
                    Attend(buffers, batch, head, task % blocks_ * block_, packed[thread],
                           keys + key_floats_ + value_floats_);
                  });
    return absl::OkStatus();
  }

 private:
  // Whether a panel of `rows` and `columns` holds only finite numbers. One whose sum overflows counts as not.
  static bool IsFinite(const float* panel, int64_t rows, int64_t columns) {
    float sum = 0;
    FoldRows(Fold::kSum, panel, 1, rows * RoundUp(columns, VectorLanes()), 1, &sum);
    return std::isfinite(sum);
  }

  PackedHead Pack(const Buffers& buffers, int64_t batch, int64_t head, float* scratch) const {
    PackedHead packed{scratch, scratch + key_floats_, may_skip_later_keys_};
    const int64_t length = LengthOf(buffers, batch);
    for (int64_t first = 0; first < length; first += width_) {
      const int64_t columns = std::min(width_, length - first);
      float* panel = packed.keys + first * depth_;
      PackPanel(keys_.At(buffers, batch, head, first), keys_.strides[3], keys_.strides[2], depth_, columns, scale_,
                panel);
      packed.skips_later_keys = packed.skips_later_keys && IsFinite(panel, depth_, columns);
    }
    for (int64_t first = 0; first < value_size_; first += width_) {
      const int64_t columns = std::min(width_, value_size_ - first);
      float* panel = packed.values + first * length_;
      PackPanel(values_.At(buffers, batch, head) + first * values_.strides[3], values_.strides[2], values_.strides[3],
                length, columns, 1, panel);
      packed.skips_later_keys = packed.skips_later_keys && IsFinite(panel, length, columns);
    }
    return packed;
  }

  void Attend(const Buffers& buffers, int64_t batch, int64_t head, int64_t query, const PackedHead& packed,
              float* scores) const {
    const int64_t rows = std::min(block_, queries_.sizes[2] - query);
    const int64_t length =
        packed.skips_later_keys ? std::min(length_, RoundUp(query + rows, width_)) : LengthOf(buffers, batch);
    float* result = buffers.result() + result_.Offset(batch, head, query);
    for (int64_t row = 0; length == 0 && row < rows; ++row)
      std::fill_n(result + row * result_.strides[2], value_size_, 0.0F);
    if (length == 0) return;
    // The last vector of a row then does not overlap the next row, whose load would have to wait for its store.
    const int64_t stride = (length + lanes_ - 1) & -lanes_;
    const float* queries = queries_.At(buffers, batch, head, query);
    FetchQueue fetches;
    for (int64_t row = 0; mask_.dtype == DType::kFloat32 && row < rows; ++row)
      fetches.Add(mask_.At<float>(buffers, batch, head, query + row), length);
    fetches.SpreadOver(CeilDiv(rows, kPanelRows) * CeilDiv(length, width_));
    for (int64_t first = 0; first < length; first += width_) {
      MultiplyPanel({.rows = rows,
                     .columns = std::min(width_, length - first),
                     .depth = depth_,
                     .left = queries,
                     .left_stride = queries_.strides[2],
                     .panel = packed.keys + first * depth_,
                     .result = scores + first,
                     .result_stride = stride,
                     .fetches = &fetches});
    }
    for (int64_t row = 0; row < rows; ++row) Mask(buffers, batch, head, query + row, length, scores + row * stride);
    SoftmaxRows(scores, rows, length, stride, false, scores);
    for (int64_t row = 0; row < rows; ++row) {
      float* weights = scores + row * stride;
      if (WeighsNothing(buffers, batch, head, query + row, weights)) std::fill_n(weights, length, 0.0F);
    }
    for (int64_t first = 0; first < value_size_; first += width_) {
      MultiplyPanel({rows, std::min(width_, value_size_ - first), length, scores, stride,
                     packed.values + first * length_, result + first, result_.strides[2]});
    }
  }

  int64_t block_ = EvenPart(queries_.sizes[2], kMostQueries, kPanelRows);
  int64_t blocks_ = CeilDiv(queries_.sizes[2], block_);
  int64_t lanes_ = VectorLanes();
  int64_t width_ = PanelColumns();
  int64_t key_floats_ = RoundUp(length_, width_) * depth_;
  int64_t value_floats_ = RoundUp(value_size_, width_) * length_;
  int64_t score_floats_ = RoundUp(length_, width_) * block_;
  int threads_;
  bool may_skip_later_keys_;
};

NodeLayouts AttentionLayouts(const Node& node) {
  return {
      {WithLastAxisInnermost(node.operand(kQueries)), node.operand(kKeys)->layout(), node.operand(kValues)->layout()},
      {HeadsSideBySide(node.result())}};
}

absl::StatusOr<Kernel> CompileAttention(const Node& node, const CompileContext& context) {
  // Packing is the cheapest way to gather a head that is not contiguous.
  const bool lies_ready = OperandHeads(node, kKeys).strides[3] == 1 && OperandHeads(node, kValues).strides[3] == 1;
  if (lies_ready && node.op().RunsOn<FewQueries>() && HasFewQueries(node).ok()) return CompileFewQueries(node, context);
  const Attender attender(node, context);
  return Kernel{"attention", attender, attender.scratch_bytes()};
}

absl::Status SupportsRotary(const Node& node) {
  const ops::RotaryEmbedding& op = *node.As<ops::RotaryEmbedding>();
  const Dims x = HeadDims(node.operand(0), op.num_heads);
  if (op.interleaved || node.operand(3)) return Unsupported("it is interleaved, or looks up its positions");
  if (op.rotary_embedding_dim != 0 && x[3] != op.rotary_embedding_dim)
    return Unsupported("it rotates only part of each head");
  const Dims& table = node.operand(1)->type().dims();
  const auto may_equal = [](const Dim& a, const Dim& b) { return a.Equals(b) != Answer::kNo; };
  if (!(table[0] == 1 || may_equal(table[0], x[0])) || !may_equal(table[1], x[2]) || !may_equal(table[2] * 2, x[3])) {
    return Unsupported("its tables broadcast");
  }
  return NeedsFloat(node);
}

absl::StatusOr<Kernel> CompileRotary(const Node& node, const CompileContext& context) {
  const Heads x(node.operand(0), node.As<ops::RotaryEmbedding>()->num_heads);
  const Heads y(node.result(), node.As<ops::RotaryEmbedding>()->num_heads);
  const int64_t table_rows = SizesOf(node.operand(1))[0] * x.sizes[2];
  const int threads = ThreadsFor(2 * CountOf(node.result()) * int64_t{sizeof(float)}, context.threads);
  const auto run = [=](const Buffers& buffers) {
    const int64_t pairs = x.sizes[3] / 2;
    ParallelFor(threads, x.sizes[0] * x.sizes[2], [&](int64_t begin, int64_t end, int) {
      for (int64_t token = begin; token < end; ++token) {
        const int64_t angles = token % table_rows * pairs;
        const float* from = buffers.operand(0) + x.Offset(token / x.sizes[2], 0, token % x.sizes[2]);
        float* to = buffers.result() + y.Offset(token / x.sizes[2], 0, token % x.sizes[2]);
        for (int64_t head = 0; head < x.sizes[1]; ++head, from += x.strides[1], to += y.strides[1])
          RotateHalves(from, buffers.operand(1) + angles, buffers.operand(2) + angles, pairs, to);
      }
    });
    return absl::OkStatus();
  };
  return Kernel{.implementation = "rotary", .run = run, .may_overwrite = {0}};
}

// Heads are read through their strides.
template <int kOperandsWithHeads>
bool IsHeads(const Node& node, const Value& part, int64_t /*axis*/) {
  return std::ranges::count(node.operands().subspan(kOperandsWithHeads), &part) == 0 && part.producer() != &node;
}

}  // namespace

KernelFamily AttentionKernels() {
  return {
      {Ops<ops::Attention>(),
       IsPlainAttention,
       AttentionLayouts,
       ServingTwins<CompileAttention>,
       false,
       {},
       IsHeads<3>},
      {Ops<ops::Attention>(), IsPlainAttention, AttentionLayouts, ServingTwins<CompileAttention>, false,
       kOpId<FewQueries>, IsHeads<3>},
      {Ops<ops::RotaryEmbedding>(), SupportsRotary, RotaryLayouts, ServingTwins<CompileRotary>, false, {}, IsHeads<1>}};
}

}  // namespace graphopt::onednn
