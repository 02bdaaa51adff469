#include "graphopt/ir/ops/activations.h"

#include <cmath>
#include <numbers>
#include <random>

#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/elementwise/map.h"

namespace graphopt::ops {
namespace {

double ExactGelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }

double TanhGelu(double x) {
  return x * (1 + std::tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x))) / 2;
}

// 53 random bits in [0, 1). The standard library's distributions differ between implementations.
double Uniform(std::mt19937& generator) {
  const auto high = static_cast<double>(generator() >> 5U);
  return (high * 0x1p26 + static_cast<double>(generator() >> 6U)) * 0x1p-53;
}

}  // namespace

absl::Status Gelu::Infer(InferContext& c) const { return InferMap(c, kInfo.name); }

absl::Status Gelu::Evaluate(EvalContext& c) const {
  return MapUnary<double>(c,
                          [&](double x) { return approximate == Approximation::kTanh ? TanhGelu(x) : ExactGelu(x); });
}

absl::Status Dropout::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  if (c.has(1)) ABSL_RETURN_IF_ERROR(CheckFloats(c, 1, 1));
  if (c.has(2) && c.dtype(2) != DType::kBool) return Invalid("the training mode must be bool, not ", Name(c.dtype(2)));
  ABSL_RETURN_IF_ERROR(CheckOneElement(c, 1, "ratio"));
  ABSL_RETURN_IF_ERROR(CheckOneElement(c, 2, "training mode"));
  return c.YieldAll({{c.dtype(0), c.dims(0)}, {DType::kBool, c.dims(0)}});
}

absl::Status Dropout::Evaluate(EvalContext& c) const {
  const Tensor& x = c.tensor(0);
  if (!c.has(2) || c.tensor(2).IntAt(0) == 0) {
    return c.YieldAll({x, Tensor::Splat(Tensor::Scalar(DType::kBool, 1), x.sizes())});
  }
  const double ratio = c.has(1) ? c.tensor(1).DoubleAt(0) : 0.5;
  if (std::isnan(ratio) || ratio < 0 || ratio >= 1) return Invalid("the ratio must be in [0, 1), not ", ratio);
  std::mt19937 generator(seed ? *seed : std::random_device()());
  std::vector<double> values = x.ToDoubles();
  Tensor mask(DType::kBool, x.sizes());
  for (size_t i = 0; bool& kept : mask.mutable_values<bool>()) {
    kept = Uniform(generator) >= ratio;
    values[i++] *= kept ? 1 / (1 - ratio) : 0;
  }
  return c.YieldAll({Tensor::FromDoubles(x.dtype(), x.sizes(), values), std::move(mask)});
}

void RegisterActivationOps(OpRegistry& registry) { registry.Register<Dropout, Gelu>(); }

}  // namespace graphopt::ops
