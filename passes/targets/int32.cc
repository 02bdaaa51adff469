// Computes in int32 what provably fits, between Casts. The Casts of neighbours then cancel.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/support/hash_map.h"
#include "passes/targets/forms.h"

namespace graphopt::targets {
namespace {

// It holds all elements of a tensor.
struct Interval {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  static Interval Around(const std::vector<double>& values) {
    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) return {};
    return values.empty() ? Interval{0, 0} : Interval{std::ranges::min(values), std::ranges::max(values)};
  }
  bool IsWithin(const Interval& other) const { return low >= other.low && high <= other.high; }
  Interval With(const Interval& other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
  double magnitude() const { return std::max(-low, high); }
};

constexpr Interval kInt32{INT32_MIN, INT32_MAX};

Interval IntervalOf(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  if (!IsInteger(dtype)) return {};
  const double count = std::ldexp(1, BitWidth(dtype));
  return IsUnsigned(dtype) ? Interval{0, count - 1} : Interval{-count / 2, count / 2 - 1};
}

// A device without int64 has no tensor with more elements than int32 counts.
double MostOf(const Dim& size) { return size.is_static() ? static_cast<double>(size.value()) : kInt32.high; }

class Intervals {
 public:
  Interval Of(const Value* value) {
    if (value->captured()) return Of(value->captured());
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const Interval all = IntervalOf(value->type().dtype);
    if (!IsInteger(value->type().dtype) || !value->producer() || known_.size() > kMostVisited) return all;
    known_[value] = all;
    const Interval found = OfResult(*value);
    // Else it wraps around.
    return known_[value] = found.IsWithin(all) ? found : all;
  }

 private:
  static constexpr size_t kMostVisited = 1000;

  Interval Union(absl::Span<Value* const> values) {
    Interval all = Of(values[0]);
    for (const Value* value : values) all = value ? all.With(Of(value)) : all;
    return all;
  }

  Interval OfResult(const Value& value) {
    if (value.constant()) return Interval::Around(value.constant()->ToDoubles());
    if (const std::optional<Sizes> ints = KnownInts(&value)) return Interval::Around({ints->begin(), ints->end()});
    const Node& node = *value.producer();
    if (const auto* fill = node.As<ops::ConstantOfShape>()) return Interval::Around(fill->value.ToDoubles());
    if (node.Is<ops::Shape, ops::Size>()) return {0, kInt32.high};
    if (!node.operand(0) || !node.operand(0)->type().is_ranked()) return {};
    const std::string_view name = node.op().domain().empty() ? node.op().name() : "";
    const Dims& dims = node.operand(0)->type().dims();
    if (name == "ArgMax" || name == "ArgMin" || name == "NonZero" || name == "NonMaxSuppression" ||
        (value.index() == 1 && (name == "TopK" || name == "MaxPool"))) {
      return {0, name == "NonMaxSuppression" ? kInt32.high : MostOf(Product(dims))};
    }
    // That of no elements is the end of the type.
    const bool is_extreme = node.Is<ops::ReduceMax, ops::ReduceMin>() && Product(dims).AtLeast(1) == Answer::kYes;
    if (node.op().Has(kReshapes | kMovesFirstOperand) || name == "TopK" || node.Is<ops::Cast, ops::Identity>() ||
        is_extreme) {
      return Of(node.operand(0));
    }
    if (node.Is<ops::Concat, ops::Max, ops::Min, ops::Clip>()) return Union(node.operands());
    if (node.Is<ops::Range>()) return Union(node.operands().first(2));
    if (node.Is<ops::Where>()) return Union(node.operands().last(2));
    const Interval a = Of(node.operand(0));
    if (name == "CumSum" || name == "ReduceSum") {
      return {std::min(a.low, 0.0) * MostOf(Product(dims)), std::max(a.high, 0.0) * MostOf(Product(dims))};
    }
    if (node.Is<ops::Neg, ops::Abs, ops::Sign, ops::Div>()) return {-a.magnitude(), a.magnitude()};
    if (!node.Is<ops::Add, ops::Sub, ops::Mul, ops::Mod>()) return {};
    const Interval b = Of(node.operand(1));
    if (node.Is<ops::Mod>()) return {-b.magnitude(), b.magnitude()};
    if (node.Is<ops::Mul>()) return Interval::Around({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    return node.Is<ops::Add>() ? Interval{a.low + b.low, a.high + b.high} : Interval{a.low - b.high, a.high - b.low};
  }

  HashMap<const Value*, Interval> known_;
};

Values InInt32(const Site& s) {
  const Node& node = *s.node;
  if (!s.target->restrictions.avoids_int64) return {};
  const Sizes wide = NeedlessInt64Operands(node, s.opset);
  if (wide.empty()) return {};
  Intervals intervals;
  Values operands = node.CopyOperands();
  for (const int64_t i : wide) {
    Expr x = s[static_cast<int>(i)];
    // An index is within its axis, or the model fails. The bounds of a Slice are cut to theirs.
    const bool is_index = i == 1 && node.Is<ops::Gather, ops::GatherElements, ops::ScatterElements>();
    if (i > 0 && node.Is<ops::Slice>() && x.value()->constant()) {
      Sizes bounds = x.value()->constant()->ToInts();
      for (int64_t& bound : bounds) bound = std::clamp<int64_t>(bound, INT32_MIN, INT32_MAX);
      x = x.Operand(bounds);
    }
    if (!is_index && !intervals.Of(x.value()).IsWithin(kInt32)) return {};
    const bool was_narrow =
        x.value()->ProducedBy<ops::Cast>() && x.value()->producer()->operand(0)->type().dtype == DType::kInt32;
    operands[i] = was_narrow ? x.value()->producer()->operand(0) : x.CastTo(DType::kInt32).value();
    if (const Tensor* constant = x.value()->constant())
      operands[i] = s.b->Constant(Tensor::FromInts(DType::kInt32, constant->sizes(), constant->ToInts()));
  }
  Values results = s.b->AddNode({node.op(), operands, node.num_results()});
  for (const Value* old : node.results()) {
    Value*& result = results[old->index()];
    if (result->type().dtype == old->type().dtype) continue;
    if (!intervals.Of(old).IsWithin(kInt32)) return {};
    result = s.b->Add(ops::Cast{DType::kInt64}, result);
  }
  return results;
}

}  // namespace

Forms Int32Forms() { return {{{}, InInt32}}; }

}  // namespace graphopt::targets
