// Ops that draw random numbers. With a seed, every evaluation gives the same draws; without one, no two do.
#pragma once

#include <cmath>
#include <numbers>
#include <optional>

#include "graphopt/ir/op_context.h"

namespace graphopt::ops {

// Each draw is a function of the seed and its own number, so kernels may make them in any order.
class Draws {
 public:
  explicit Draws(std::optional<float> seed);

  // In [0, 1).
  double Uniform(int64_t number) const {
    return static_cast<double>(Mix(key_ + static_cast<uint64_t>(number) * 0x9E3779B97F4A7C15U) >> 11U) * 0x1p-53;
  }

  // Normal draws 2 * pair and 2 * pair + 1, by the Box-Muller transform in the precision of `Real`.
  template <typename Real>
  std::pair<Real, Real> NormalPair(int64_t pair) const {
    const Real radius = std::sqrt(-2 * static_cast<Real>(std::log(1 - Uniform(2 * pair))));
    const auto angle = static_cast<Real>(2 * std::numbers::pi * Uniform(2 * pair + 1));
    return {radius * std::cos(angle), radius * std::sin(angle)};
  }

 private:
  // That of SplitMix64.
  static uint64_t Mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
  }

  uint64_t key_;
};

struct NormalDistribution {
  static constexpr std::string_view kName = "RandomNormal";
  static constexpr std::string_view kLikeName = "RandomNormalLike";
  float mean = 0;
  float scale = 1;

  void Fields(FieldVisitor& f) { f("mean", mean), f("scale", scale); }
  double Draw(const Draws& draws, int64_t number, DType dtype) const;
};

struct UniformDistribution {
  static constexpr std::string_view kName = "RandomUniform";
  static constexpr std::string_view kLikeName = "RandomUniformLike";
  float low = 0;
  float high = 1;

  void Fields(FieldVisitor& f) { f("low", low), f("high", high); }
  // It stays below `high` when it is rounded to `dtype`.
  double Draw(const Draws& draws, int64_t number, DType dtype) const;
};

// The result's shape is an attribute or, with `kIsLike`, that of the operand.
template <typename Distribution, bool kIsLike>
struct Random {
  static constexpr OpInfo kInfo{kIsLike ? Distribution::kLikeName : Distribution::kName, kIsLike ? 1 : 0,
                                kNondeterministic};
  Distribution distribution;
  DType dtype = DType::kUndefined;
  std::optional<float> seed;
  Sizes shape;

  void Fields(FieldVisitor& f) { distribution.Fields(f), f("dtype", dtype), f("seed", seed), f("shape", shape); }

  absl::Status Infer(InferContext& c) const {
    Type type = kIsLike ? Type{c.dtype(0), c.dims(0)} : Type{DType::kFloat32, ToDims(shape)};
    if (dtype != DType::kUndefined) type.dtype = dtype;
    return IsFloat(type.dtype) ? c.Yield(type) : Invalid("it cannot give ", type.ToString());
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Draws draws(seed);
    std::vector<double> values(*CountElements(c.result_sizes()));
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = distribution.Draw(draws, i, c.result_type().dtype);
    return c.YieldDoubles(values);
  }
};

// Gives 1 with the operand's probability. ONNX's function for it gives 0 with that probability, against its own text.
struct Bernoulli {
  static constexpr OpInfo kInfo{"Bernoulli", 1, kNondeterministic};
  DType dtype = DType::kUndefined;
  std::optional<float> seed;

  void Fields(FieldVisitor& f) { f("dtype", dtype), f("seed", seed); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operand: a row of unnormalized log-probabilities for each batch entry.
struct Multinomial {
  static constexpr OpInfo kInfo{"Multinomial", 1, kNondeterministic};
  DType dtype = DType::kInt32;
  int64_t sample_size = 1;
  std::optional<float> seed;

  void Fields(FieldVisitor& f) { f("dtype", dtype), f("sample_size", sample_size), f("seed", seed); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  // Writes the samples of row number `row`, whose elements it overwrites.
  absl::Status Sample(const Draws& draws, int64_t row, absl::Span<double> elements, int64_t* samples) const;
};

}  // namespace graphopt::ops
