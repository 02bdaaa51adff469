// Attention and rotary embedding. Both read their heads through strides, so that splitting and transposing them is
// free.
#include "graphopt/ir/ops/attention.h"

#include <algorithm>
#include <cmath>

#include "backends/onednn/kernels.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/lowering/layouts.h"
#include "lowering/layout/attention.h"

namespace graphopt::onednn {
namespace {

// The scores of this many queries are held at a time.
constexpr int64_t kQueryBlock = 4 * kPanelRows;

struct OperandHeads : Heads {
  OperandHeads(const Node& node, AttentionOperand operand)
      : Heads(node.operand(operand),
              operand == kQueries ? node.As<ops::Attention>()->q_num_heads : node.As<ops::Attention>()->kv_num_heads),
        index(operand) {}

  const float* At(const Buffers& buffers, int64_t batch, int64_t head, int64_t position = 0) const {
    return buffers.operand(index) + Offset(batch, head, position);
  }

  int index;
};

// A mask as [batch, heads, queries, keys].
struct MaskRows {
  MaskRows(const Node& node, AttentionOperand operand)
      : index(operand),
        dtype(node.operand(operand) ? node.operand(operand)->type().dtype : DType::kUndefined),
        strides(MaskStrides(node.operand(operand))) {}

  explicit operator bool() const { return dtype != DType::kUndefined; }

  template <typename T>
  const T* At(const Buffers& buffers, int64_t batch, int64_t head, int64_t query) const {
    return buffers.operand<T>(index) + batch * strides[0] + head * strides[1] + query * strides[2];
  }

  int index;
  DType dtype;
  Sizes strides;
};

// The keys and values of one head, as panels.
struct PackedHead {
  float* keys;
  float* values;
  bool skips_later_keys = false;
};

class Attender {
 public:
  Attender(const Node& node, const CompileContext& context)
      : op_(*node.As<ops::Attention>()),
        queries_(node, kQueries),
        keys_(node, kKeys),
        values_(node, kValues),
        result_(node.result(), op_.q_num_heads),
        mask_(node, kMask),
        visible_(node, kVisible),
        fill_(node, kFill),
        scale_(op_.scale.value_or(1 / std::sqrt(static_cast<float>(depth_)))),
        threads_(ThreadsForProduct(CountOf(node.result()) * length_ * 2, 0, context.threads)),
        may_skip_later_keys_(MaySkipLaterKeys(op_, node)) {}

  int64_t scratch_bytes() const {
    return threads_ * (key_floats_ + value_floats_ + score_floats_) * int64_t{sizeof(float)};
  }

  absl::Status operator()(const Buffers& buffers) const {
    const int64_t heads = queries_.sizes[1];
    const int64_t group = heads / keys_.sizes[1];
    ParallelFor(threads_, queries_.sizes[0] * heads * blocks_, [&](int64_t begin, int64_t end, int thread) {
      float* keys = static_cast<float*>(buffers.scratch) + thread * (key_floats_ + value_floats_ + score_floats_);
      PackedHead packed{keys, keys + key_floats_};
      for (int64_t task = begin; task < end; ++task) {
        const int64_t batch = task / blocks_ / heads;
        const int64_t head = task / blocks_ % heads;
        if (task == begin || task % (blocks_ * group) == 0) Pack(buffers, batch, head / group, packed);
        Attend(buffers, batch, head, task % blocks_ * kQueryBlock, packed, packed.values + value_floats_);
      }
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

  void Pack(const Buffers& buffers, int64_t batch, int64_t head, PackedHead& packed) const {
    packed.skips_later_keys = may_skip_later_keys_;
    for (int64_t first = 0; first < length_; first += width_) {
      const int64_t columns = std::min(width_, length_ - first);
      float* panel = packed.keys + first * depth_;
      PackPanel(keys_.At(buffers, batch, head, first), keys_.strides[3], keys_.strides[2], depth_, columns, scale_,
                panel);
      packed.skips_later_keys = packed.skips_later_keys && IsFinite(panel, depth_, columns);
    }
    for (int64_t first = 0; first < value_size_; first += width_) {
      const int64_t columns = std::min(width_, value_size_ - first);
      float* panel = packed.values + first * length_;
      PackPanel(values_.At(buffers, batch, head) + first * values_.strides[3], values_.strides[2], values_.strides[3],
                length_, columns, 1, panel);
      packed.skips_later_keys = packed.skips_later_keys && IsFinite(panel, length_, columns);
    }
  }

  void Mask(const Buffers& buffers, int64_t batch, int64_t head, int64_t query, int64_t length, float* scores) const {
    if (mask_.dtype == DType::kBool) MaskRow(mask_.At<uint8_t>(buffers, batch, head, query), length, scores);
    if (mask_.dtype == DType::kFloat32) AddRow(mask_.At<float>(buffers, batch, head, query), length, scores);
    for (int64_t key = query + 1; op_.is_causal && key < length; ++key) scores[key] -= HUGE_VALF;
    if (visible_) {
      FillRow(visible_.At<uint8_t>(buffers, batch, head, query), fill_.At<float>(buffers, batch, head, query),
              fill_.strides[3] == 0, length, scores);
    }
  }

  // Whether the weights of a query, which Softmax made `weights`, are all 0.
  bool WeighsNothing(const Buffers& buffers, int64_t batch, int64_t head, int64_t query, const float* weights) const {
    if (!op_.is_standard()) return *op_.zeroes_nan != 0 && std::isnan(weights[0]);
    if (!mask_) return false;
    const int64_t seen = op_.is_causal ? std::min(length_, query + 1) : length_;
    if (mask_.dtype == DType::kBool) {
      const auto* row = mask_.At<uint8_t>(buffers, batch, head, query);
      return std::all_of(row, row + seen, [](uint8_t keeps) { return keeps == 0; });
    }
    const auto* row = mask_.At<float>(buffers, batch, head, query);
    return std::all_of(row, row + seen, [&](float addend) { return addend <= hiding_limit_; }) &&
           std::all_of(row + seen, row + length_, [](float addend) { return addend < HUGE_VALF; });
  }

  void Attend(const Buffers& buffers, int64_t batch, int64_t head, int64_t query, const PackedHead& packed,
              float* scores) const {
    const int64_t rows = std::min(kQueryBlock, queries_.sizes[2] - query);
    const int64_t length = packed.skips_later_keys ? std::min(length_, RoundUp(query + rows, width_)) : length_;
    const float* queries = queries_.At(buffers, batch, head, query);
    for (int64_t first = 0; first < length; first += width_) {
      MultiplyPanel({rows, std::min(width_, length - first), depth_, queries, queries_.strides[2],
                     packed.keys + first * depth_, scores + first, length});
    }
    for (int64_t row = 0; row < rows; ++row) Mask(buffers, batch, head, query + row, length, scores + row * length);
    SoftmaxRows(scores, rows, length, false, scores);
    for (int64_t row = 0; row < rows; ++row) {
      float* weights = scores + row * length;
      if (WeighsNothing(buffers, batch, head, query + row, weights)) std::fill_n(weights, length, 0.0F);
    }
    float* result = buffers.result() + result_.Offset(batch, head, query);
    for (int64_t first = 0; first < value_size_; first += width_) {
      MultiplyPanel({rows, std::min(width_, value_size_ - first), length, scores, length,
                     packed.values + first * length_, result + first, result_.strides[2]});
    }
  }

  ops::Attention op_;
  OperandHeads queries_;
  OperandHeads keys_;
  OperandHeads values_;
  Heads result_;
  MaskRows mask_;
  MaskRows visible_;
  MaskRows fill_;
  int64_t depth_ = keys_.sizes[3];
  int64_t length_ = keys_.sizes[2];
  int64_t value_size_ = values_.sizes[3];
  int64_t blocks_ = CeilDiv(queries_.sizes[2], kQueryBlock);
  int64_t width_ = PanelColumns();
  int64_t key_floats_ = RoundUp(length_, width_) * depth_;
  int64_t value_floats_ = RoundUp(value_size_, width_) * length_;
  int64_t score_floats_ = RoundUp(length_, width_) * kQueryBlock;
  float scale_;
  int threads_;
  bool may_skip_later_keys_;
  double hiding_limit_ = ops::Attention::HidingLimit(DType::kFloat32);
};

NodeLayouts AttentionLayouts(const Node& node) {
  return {
      {WithLastAxisInnermost(node.operand(kQueries)), node.operand(kKeys)->layout(), node.operand(kValues)->layout()},
      {HeadsSideBySide(node.result())}};
}

absl::StatusOr<Kernel> CompileAttention(const Node& node, const CompileContext& context) {
  const Attender attender(node, context);
  return Kernel{"attention", attender, attender.scratch_bytes()};
}

absl::Status SupportsRotary(const Node& node) {
  const ops::RotaryEmbedding& op = *node.As<ops::RotaryEmbedding>();
  const Sizes x = Heads(node.operand(0), op.num_heads).sizes;
  if (op.interleaved || node.operand(3)) return Unsupported("it is interleaved, or looks up its positions");
  if (op.rotary_embedding_dim != 0 && op.rotary_embedding_dim != x[3])
    return Unsupported("it rotates only part of each head");
  const Sizes table = SizesOf(node.operand(1));
  const bool fits = table == Sizes{x[0], x[2], x[3] / 2} || table == Sizes{1, x[2], x[3] / 2};
  if (!fits || SizesOf(node.operand(2)) != table || x[3] % 2 != 0) return Unsupported("its tables broadcast");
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
  return {{Ops<ops::Attention>(), IsPlainAttention, AttentionLayouts, CompileAttention, false, {}, IsHeads<3>},
          {Ops<ops::RotaryEmbedding>(), SupportsRotary, RotaryLayouts, CompileRotary, false, {}, IsHeads<1>}};
}

}  // namespace graphopt::onednn
