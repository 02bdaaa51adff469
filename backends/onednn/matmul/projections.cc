// The kernel of Projections.
#include "backends/onednn/matmul/projections.h"

#include <array>
#include <optional>
#include <variant>

#include "backends/onednn/matmul/block_multiplier.h"
#include "backends/onednn/matmul/multiplier.h"
#include "backends/onednn/simd/rows.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

using enum Projections::Operand;

class Projector {
 public:
  Projector(const Node& node, const CompileContext& context)
      : op_(node.As<Projections>()),
        depth_(node.operand(kRows)->type().dim(-1).value()),
        rows_(CountOf(node.operand(kRows)) / depth_),
        normalizes_(node.operand(kScale) != nullptr),
        has_shift_(node.operand(kShift) != nullptr),
        angle_rows_(node.operand(kCosines)
                        ? CountOf(node.operand(kCosines)) / node.operand(kCosines)->type().dim(-1).value()
                        : 0) {
    int64_t weights = 0;
    for (size_t i = 0; i < op_->parts.size(); ++i) weights += CountOf(node.operand(Projections::WeightsOf(i)));
    threads_ = ThreadsForProduct(rows_ * weights, weights, context.threads);
    parts_.reserve(op_->parts.size());
    for (size_t i = 0; i < op_->parts.size(); ++i) AddPart(node, i, context);
    for (const Part& part : parts_) {
      const int64_t bytes = std::visit([](const auto& one) { return one.scratch_bytes(); }, part.multiplier);
      part_bytes_ = std::max(part_bytes_, RoundUp(bytes, kBufferAlignment));
    }
    normalized_at_ = part_bytes_ * std::ssize(parts_);
    gated_at_ = normalized_at_ + (normalizes_ ? RoundUp(rows_ * depth_ * int64_t{sizeof(float)}, kBufferAlignment) : 0);
  }

  std::string implementation() const {
    return std::visit([](const auto& one) { return one.implementation(); }, parts_.front().multiplier);
  }
  int64_t scratch_bytes() const {
    return gated_at_ + (op_->gates ? rows_ * parts_[1].columns * int64_t{sizeof(float)} : 0);
  }

  absl::Status operator()(const Buffers& buffers) const {
    const float* const left = normalizes_ ? Normalize(buffers) : buffers.operand(kRows);
    std::array<std::optional<Claims>, Projections::kMostParts> claims;
    for (size_t i = 0; i < parts_.size(); ++i)
      claims.at(i).emplace(std::visit([](const auto& one) { return one.grid().work(); }, parts_[i].multiplier));
    ParallelFor(threads_, threads_, [&](int64_t /*begin*/, int64_t /*end*/, int share) {
      for (const Claims::Whose whose : {Claims::Whose::kOwn, Claims::Whose::kOthers}) {
        for (size_t i = 0; i < parts_.size(); ++i) Multiply(buffers, left, i, *claims[i], share, whose);
      }
    });
    if (op_->gates) Gate(buffers);
    if (angle_rows_ > 0) Rotate(buffers);
    return absl::OkStatus();
  }

 private:
  struct Part {
    template <typename Sharer>
    Part(Sharer sharer, int64_t columns, bool has_bias)
        : multiplier(std::move(sharer)), columns(columns), has_bias(has_bias) {}

    std::variant<Multiplier, BlockMultiplier> multiplier;
    int64_t columns;
    bool has_bias;
  };

  void AddPart(const Node& node, size_t index, const CompileContext& context) {
    const Projections::Part& part = op_->parts[index];
    const auto operand = [&](int offset) { return node.operand(Projections::WeightsOf(index) + offset); };
    const Tensor& weights = *operand(0)->constant();
    const int64_t columns = weights.size(part.transposes_weights ? 0 : 1);
    const bool has_bias = operand(1) != nullptr;
    Epilogue epilogue = context.EpilogueOf(part.activation, absl::StrCat("part ", index));
    if (part.blocks) {
      parts_.emplace_back(BlockMultiplier(*part.blocks, rows_, {operand(0), operand(2), operand(3), has_bias, false},
                                          std::move(epilogue), threads_, context, absl::StrCat("blocks ", index)),
                          columns, has_bias);
      return;
    }
    MatrixProduct product{.rows = rows_,
                          .columns = columns,
                          .depth = depth_,
                          .left_stride = depth_,
                          .right_row_stride = part.transposes_weights ? 1 : columns,
                          .right_column_stride = part.transposes_weights ? depth_ : 1,
                          .epilogue = std::move(epilogue)};
    parts_.emplace_back(Multiplier(std::move(product), {&weights, has_bias, false}, threads_, context), columns,
                        has_bias);
  }

  static float* ScratchAt(const Buffers& buffers, int64_t offset) {
    return reinterpret_cast<float*>(static_cast<char*>(buffers.scratch) + offset);
  }
  int ThreadsForRows(int64_t length) const { return ThreadsFor(4 * rows_ * length * int64_t{sizeof(float)}, threads_); }

  const float* Normalize(const Buffers& buffers) const {
    const Normalization normalization{depth_, op_->epsilon, op_->subtracts_mean, buffers.operand(kScale),
                                      has_shift_ ? buffers.operand(kShift) : nullptr};
    float* const normalized = ScratchAt(buffers, normalized_at_);
    ParallelFor(ThreadsForRows(depth_), rows_, [&](int64_t begin, int64_t end, int /*thread*/) {
      NormalizeRows(normalization, buffers.operand(kRows) + begin * depth_, end - begin, normalized + begin * depth_);
    });
    return normalized;
  }

  void Multiply(const Buffers& buffers, const float* left, size_t i, Claims& claims, int share,
                Claims::Whose whose) const {
    const void* const operands[] = {left, nullptr,
                                    parts_[i].has_bias ? buffers.operands[Projections::WeightsOf(i) + 1] : nullptr};
    void* const result = op_->gates && i == 1 ? ScratchAt(buffers, gated_at_) : buffers.results[i];
    const Buffers own{static_cast<const void* const*>(operands), &result,
                      ScratchAt(buffers, static_cast<int64_t>(i) * part_bytes_)};
    const auto first_panel = [&](const auto& one) { return one.FirstPanel(share); };
    const void* next = i + 1 < parts_.size() ? std::visit(first_panel, parts_[i + 1].multiplier) : nullptr;
    std::visit([&](const auto& one) { one.RunShare(own, claims, share, whose, next); }, parts_[i].multiplier);
  }

  void Gate(const Buffers& buffers) const {
    const int64_t columns = parts_[1].columns;
    ParallelFor(ThreadsForRows(columns), rows_, [&](int64_t begin, int64_t end, int /*thread*/) {
      MultiplyRow(ScratchAt(buffers, gated_at_) + begin * columns, (end - begin) * columns,
                  buffers.result() + begin * columns);
    });
  }

  void Rotate(const Buffers& buffers) const {
    ParallelFor(ThreadsForRows(parts_.front().columns), rows_, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (size_t i = 0; i < parts_.size(); ++i) {
        const int64_t size = op_->parts[i].head_size, columns = parts_[i].columns;
        for (int64_t row = begin; size > 0 && row < end; ++row) {
          const int64_t angles = row % angle_rows_ * (size / 2);
          float* const first = buffers.result(static_cast<int>(i)) + row * columns;
          for (float* head = first; head != first + columns; head += size) {
            RotateHalves(head, buffers.operand(kCosines) + angles, buffers.operand(kSines) + angles, size / 2, head);
          }
        }
      }
    });
  }

  const Projections* op_;
  int64_t depth_;
  int64_t rows_;
  bool normalizes_;
  bool has_shift_;
  // 0 if no part is rotated.
  int64_t angle_rows_;
  int threads_ = 1;
  std::vector<Part> parts_;
  // In the scratch memory, each part has its own bytes. The normalized rows follow, and then the part that is gated.
  int64_t part_bytes_ = 0;
  int64_t normalized_at_ = 0;
  int64_t gated_at_ = 0;
};

// The rows may come in any order, unless each has its own angles.
NodeLayouts ProjectionLayouts(const Node& node) {
  if (node.operand(kCosines)) return {};
  const Sizes order = WithLastAxisInnermost(node.operand(kRows));
  return {{order}, std::vector<Layout>(node.num_results(), order)};
}

Kernel CompileProjections(const Node& node, const CompileContext& context) {
  Projector projector(node, context);
  Kernel kernel{.implementation = projector.implementation(), .scratch_bytes = projector.scratch_bytes()};
  for (size_t i = 0; i < node.As<Projections>()->parts.size(); ++i) {
    for (const int offset : {0, 2, 3}) kernel.unread.push_back(Projections::WeightsOf(i) + offset);
  }
  kernel.run = std::move(projector);
  return kernel;
}

}  // namespace

KernelFamily ProjectionKernels() { return {{Ops<Projections>(), NeedsFloat, ProjectionLayouts, CompileProjections}}; }

}  // namespace graphopt::onednn
