#include "backends/onednn/codes/rescaling.h"

#include <algorithm>
#include <functional>

#include "backends/onednn/codes/quantization.h"
#include "graphopt/ir/ops/quantization.h"

namespace graphopt::onednn {
namespace {

template <typename Combine>
PerChannel Combined(const PerChannel& a, const PerChannel& b, const Combine& combine) {
  PerChannel both(std::max(a.size(), b.size()));
  for (size_t i = 0; i < both.size(); ++i) both[i] = combine(a[i % a.size()], b[i % b.size()]);
  return both;
}

}  // namespace

std::optional<LinearCode> LinearCode::Of(const Node& node) {
  if (!node.Is<ops::QuantizeLinear, ops::DequantizeLinear>() || !CodesFloats(node).ok()) return std::nullopt;
  for (const Value* parameter : node.operands().subspan(1)) {
    if (parameter && (!parameter->constant() || parameter->constant()->num_elements() != 1)) return std::nullopt;
  }
  const LinearCode code{static_cast<float>(node.operand(1)->constant()->DoubleAt(0)),
                        node.operand(2) ? node.operand(2)->constant()->IntAt(0) : 0};
  const bool has_bytes = HoldsByteCodes(node.Is<ops::QuantizeLinear>() ? node.result() : node.operand(0));
  return has_bytes && std::isnormal(code.scale) && code.scale > 0 ? std::optional(code) : std::nullopt;
}

bool Rescaling::is_linear() const {
  const Stage& stage = stages_.front();
  return stages_.size() == 1 && stage.meeting == Meeting::kNone && !stage.clips() && !stage.is_closed() &&
         std::ranges::all_of(stage.shift, [](float shift) { return shift == 0; });
}

bool Rescaling::is_per_channel() const {
  return std::ranges::any_of(stages_, [](const Stage& stage) { return stage.scale.size() + stage.shift.size() > 2; });
}

template <typename Combine>
void Rescaling::Scale(const PerChannel& numbers, const Combine& combine) {
  const Stage& last = stages_.back();
  const bool is_one = numbers.size() == 1;
  Stage& stage = LastStageIf(!last.is_closed() && (!last.clips() || (is_one && numbers[0] > 0)) &&
                             (last.meeting != Meeting::kAdds || is_one));
  stage.scale = Combined(stage.scale, numbers, combine);
  stage.shift = Combined(stage.shift, numbers, combine);
  if (stage.meeting == Meeting::kAdds) stage.other.scale = combine(stage.other.scale, numbers[0]);
  if (stage.clips()) stage.low = combine(stage.low, numbers[0]), stage.high = combine(stage.high, numbers[0]);
}

void Rescaling::Multiply(const PerChannel& factors) { Scale(factors, std::multiplies()); }
void Rescaling::Divide(const PerChannel& divisors) { Scale(divisors, std::divides()); }

void Rescaling::Add(const PerChannel& addends) {
  const Stage& last = stages_.back();
  Stage& stage = LastStageIf(!last.is_closed() && !last.clips() && last.meeting != Meeting::kMultiplies);
  stage.shift = Combined(stage.shift, addends, std::plus());
}

void Rescaling::Meet(Meeting meeting, LinearCode other) {
  Stage& stage = LastStageIf(!stages_.back().is_closed() && !stages_.back().clips());
  stage.meeting = meeting;
  stage.other = other;
}

void Rescaling::Clip(float low, float high) {
  Stage& stage = LastStageIf(!stages_.back().is_closed());
  stage.low = std::min(std::max(stage.low, low), high);
  stage.high = std::min(std::max(stage.high, low), high);
}

void Rescaling::Activate(const Activation& activation) {
  const std::optional<scalar::Bounds> bounds = AsBounds(activation.ToProgram());
  if (bounds) return Clip(bounds->low, bounds->high);
  LastStageIf(!stages_.back().is_closed()).activation = activation;
}

void Rescaling::Quantize(LinearCode code, DType dtype) {
  const auto lowest = static_cast<float>((dtype == DType::kInt8 ? INT8_MIN : 0) - code.zero);
  Divide({code.scale});
  Clip(lowest, lowest + UINT8_MAX);
  stages_.back().rounds = true;
  dtype_ = dtype;
  zero_point_ = code.zero;
}

void Rescaling::Dequantize(LinearCode code) {
  dtype_ = DType::kFloat32;
  Add({static_cast<float>(std::exchange(zero_point_, 0) - code.zero)});
  Multiply({code.scale});
}

void Rescaling::Fields(FieldVisitor& f) {
  f("to", dtype_), f("zero_point", zero_point_);
  for (size_t i = 0; i < stages_.size(); ++i) {
    const auto name = [i](std::string_view field) { return absl::StrCat(field, "_", i); };
    Stage& stage = stages_[i];
    f(name("scale"), stage.scale), f(name("shift"), stage.shift);
    if (stage.meeting != Meeting::kNone) {
      f.Enum(name("other"), stage.meeting, {"none", "add", "mul"});
      f(name("other_scale"), stage.other.scale), f(name("other_zero"), stage.other.zero);
    }
    if (stage.clips()) f(name("low"), stage.low), f(name("high"), stage.high);
    f(name("rounds"), stage.rounds), stage.activation.Fields(f, name("activation"));
  }
}

Expr Rescaling::Apply(Expr x, Expr other, int64_t axis) const {
  Builder& b = x.builder();
  const auto spread = [&, rank = x.rank()](const PerChannel& numbers) {
    if (numbers.size() == 1) return x.Operand(numbers[0]);
    return Expr(b, b.Constant(Tensor::Of({std::ssize(numbers)}, numbers))).Along(axis, rank);
  };
  for (const Stage& stage : stages_) {
    x = x * spread(stage.scale) + spread(stage.shift);
    if (stage.meeting != Meeting::kNone) {
      const Expr met = (other.CastTo(DType::kFloat32) - static_cast<double>(stage.other.zero)) * stage.other.scale;
      x = stage.meeting == Meeting::kAdds ? x + met : x * met;
    }
    if (stage.clips()) x = x.Apply(ops::Clip{}, stage.low, stage.high);
    x = stage.rounds ? x.Apply(ops::Round{}) : Expr(b, stage.activation.Apply(x.value(), b));
  }
  if (dtype_ == DType::kFloat32) return x;
  return x.Apply(ops::QuantizeLinear{}, 1, Expr(b, b.Constant(Tensor::FromInts(dtype_, {}, {zero_point_}))));
}

}  // namespace graphopt::onednn
