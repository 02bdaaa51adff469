// ScatterElements and ScatterND with the reduction "mean". Unlike the others it is no step from one update to the next,
// so it is an op of its own, which no rule or kernel for those can take for one of them.
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/gather.h"
#include "ir/ops/common/expr.h"

namespace graphopt::ops {
namespace {

enum class OnlyMean : uint8_t { kMean };

absl::Status CheckAveraged(const InferContext& c) {
  return IsFloat(c.dtype(0)) || IsInteger(c.dtype(0)) ? absl::OkStatus() : Invalid(Name(c.dtype(0)), " has no mean");
}

// `add` is the scatter that sums, and `gather` reads where it writes. The element that was there counts once.
absl::StatusOr<Values> Average(const Node& node, const Operator& add, const Operator& gather, Builder& b) {
  const DType dtype = node.operand(0)->type().dtype;
  const auto wide = [&](int operand) {
    const Expr x(b, node.operand(operand));
    return IsFloat(dtype) ? x.Widened() : x.CastTo(dtype == DType::kUint64 ? dtype : DType::kInt64);
  };
  const Expr data = wide(0), indices(b, node.operand(1)), updates = wide(2);
  const auto ones = [](Expr like) { return like.Filled(like.Shape(), 1); };
  const Expr data_ones = ones(data);
  const Expr count = data_ones.Apply(add, indices, ones(updates));
  if (IsFloat(dtype)) return Values{(data.Apply(add, indices, updates) / count).CastTo(dtype).value()};

  // The sum could overflow, so quotients and remainders are summed apart. The mean is rounded down.
  const Expr count_of_updates = count.Apply(gather, indices);
  const Expr data_share = data / count, update_share = updates / count_of_updates;
  const Expr data_rest = data - data_share * count;
  const Expr rest = data_rest.Apply(add, indices, updates - update_share * count_of_updates);
  const Expr shares = data_share.Apply(add, indices, update_share);
  return Values{(shares + (rest - rest.Apply(Mod{}, count)) / count).CastTo(dtype).value()};
}

struct ScatterElementsMean {
  static constexpr OpInfo kInfo = ScatterElements::kInfo;
  int64_t axis = 0;
  OnlyMean reduction = OnlyMean::kMean;

  ScatterElements Sum() const { return {axis, ScatterReduction::kAdd}; }

  void Fields(FieldVisitor& f) { f("axis", axis), f.Enum("reduction", reduction, {"mean"}); }
  void Normalize(const InferContext& c) { c.NormalizeAxis(axis); }
  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckAveraged(c));
    return Sum().Infer(c);
  }
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const {
    return Average(node, Sum(), GatherElements{axis}, b);
  }
};

struct ScatterNDMean {
  static constexpr OpInfo kInfo = ScatterND::kInfo;
  static constexpr ScatterND kSum{ScatterReduction::kAdd};
  OnlyMean reduction = OnlyMean::kMean;

  void Fields(FieldVisitor& f) { f.Enum("reduction", reduction, {"mean"}); }
  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckAveraged(c));
    return kSum.Infer(c);
  }
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const { return Average(node, kSum, GatherND{}, b); }
};

}  // namespace

void RegisterScatterMeanOps(OpRegistry& registry) { registry.Register<ScatterElementsMean, ScatterNDMean>(); }

}  // namespace graphopt::ops
