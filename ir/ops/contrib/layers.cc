// ONNX Runtime's normalizations, activations and fused layers.
#include <algorithm>

#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/convolution.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/contrib/definition.h"

namespace graphopt::ops {
namespace {

constexpr float kTinyEpsilon = 1e-12F;

Expr InverseRootMeanSquare(Expr x, int64_t axis, float epsilon) {
  const Expr wide = x.Widened();
  return 1 / ((wide * wide).Mean(AxesFrom(axis, 0)) + epsilon).Apply(Sqrt{});
}

struct EarlyLayerNormalization : LayerNormalization {
  Exprs Build(const Call& call) const {
    return call.Several(LayerNormalization(*this), {call[0], call[1], call[2]}, call.num_results);
  }
};

struct SimplifiedLayerNormalization : RMSNormalization {
  absl::StatusOr<Exprs> Build(const Call& call) const {
    ABSL_ASSIGN_OR_RETURN(const Sizes first, NormalizeAxes({axis}, call[0].rank()));
    return Exprs{call[0].Apply(RMSNormalization(*this), call[1]),
                 InverseRootMeanSquare(call[0], first[0] - call[0].rank(), epsilon)};
  }
};

// Results: y, the mean, the inverse deviation, and the sum that is normalized.
template <bool kIsSimplified>
struct SkipNormalization {
  float epsilon = kTinyEpsilon;

  void Fields(FieldVisitor& f) { f("epsilon", epsilon); }
  Exprs Build(const Call& call) const {
    const Expr sum = PlusIfPresent(call[0] + call[1], call[kIsSimplified ? 3 : 4]);
    const Expr inverse = InverseRootMeanSquare(sum, -1, epsilon);
    if (kIsSimplified) {
      return {sum.Apply(RMSNormalization{.epsilon = epsilon}, call[2]), inverse.Filled(inverse.Shape(), 0), inverse,
              sum};
    }
    const Expr wide = sum.Widened(), mean = wide.Mean({-1});
    return {sum.Apply(LayerNormalization{.epsilon = epsilon}, call[2], call[3]), mean,
            InverseRootMeanSquare(wide - mean, -1, epsilon), sum};
  }
};

struct EmbedLayerNormalization {
  enum Operand : uint8_t { kIds, kSegments, kWords, kPlaces, kSegmentTable, kScale, kShift, kPadding, kPositions };
  float epsilon = kTinyEpsilon;
  // Only says whether the lengths are of use.
  int64_t mask_index_type = 1;

  void Fields(FieldVisitor& f) { f("epsilon", epsilon), f("mask_index_type", mask_index_type); }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    ABSL_RETURN_IF_ERROR(call.CheckRank(kIds, "ids", {2}));
    if (!call[kSegments] != !call[kSegmentTable]) return Invalid("segments and their embedding must come together");
    const Expr ids = call[kIds], positions = call[kPositions] ? call[kPositions] : ids.Places(1);
    Expr sum = call[kWords].Apply(Gather{}, ids) + call[kPlaces].Apply(Gather{}, positions);
    if (call[kSegments]) sum = sum + call[kSegmentTable].Apply(Gather{}, call[kSegments]);
    const Expr lengths = call[kPadding] ? call[kPadding].Apply(Equal{}, 1).CastTo(DType::kInt32).Sum({1}, false)
                                        : ids.Filled(ids.Shape({0}), 0);
    return Exprs{sum.Apply(LayerNormalization{.epsilon = epsilon}, call[kScale], call[kShift]), lengths, sum};
  }
};

template <Gelu::Approximation kApproximation>
struct BiasedGelu {
  static Exprs Build(const Call& call) { return {PlusIfPresent(call[0], call[1]).Apply(Gelu{kApproximation})}; }
};

struct QuickGelu {
  float alpha = 1.702F;

  void Fields(FieldVisitor& f) { f("alpha", alpha); }
  Exprs Build(const Call& call) const { return {call[0].Apply(Swish{alpha})}; }
};

struct TransposingMatMul {
  float alpha = 1;
  std::array<bool, 2> swaps{};
  // The first axis goes behind the other batch axes.
  std::array<bool, 2> rolls{};

  void Fields(FieldVisitor& f) {
    f("alpha", alpha), f("transA", swaps[0]), f("transB", swaps[1]);
    f("transBatchA", rolls[0]), f("transBatchB", rolls[1]);
  }
  Exprs Build(const Call& call) const {
    const auto factor = [&](int side) {
      if (call[side].rank() < 2) return call[side];
      Sizes order = AllAxes(call[side].rank());
      if (rolls.at(side)) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      if (swaps.at(side)) std::swap(order.end()[-2], order.back());
      return call[side].Apply(Transpose{order});
    };
    const Expr product = factor(0).Apply(MatMul{}, factor(1));
    return {alpha == 1 ? product : product * alpha};
  }
};

// One of ONNX's activations, by its name. An empty name leaves a tensor as it is.
absl::StatusOr<Operator> NamedActivation(const std::string& name, const Attributes& parameters) {
  constexpr std::string_view kNames[] = {"Elu",       "HardSigmoid", "HardSwish", "Identity",
                                         "LeakyRelu", "Relu",        "Selu",      "Sigmoid",
                                         "Softplus",  "Softsign",    "Tanh",      "ThresholdedRelu"};
  if (name.empty()) return Operator(Identity{});
  if (std::ranges::count(kNames, name) == 0) return Unsupported("the activation is unknown");
  return OpRegistry::Builtin().Make("", name, parameters);
}

struct ActivatedGemm {
  Gemm gemm;
  std::string activation;
  Attributes parameters;

  void Fields(FieldVisitor& f) {
    gemm.Fields(f), f("activation", activation);
    for (const char* name : {"alpha", "beta", "gamma"}) {
      std::optional<float> value;
      f(absl::StrCat("activation_", name), value);
      if (value) parameters.push_back({name, *value});
    }
  }
  bool IsKnown() const { return NamedActivation(activation, parameters).ok(); }
  Exprs Build(const Call& call) const {
    return {call[0].Apply(gemm, call[1], call[2]).Apply(*NamedActivation(activation, parameters))};
  }
};

struct ActivatedConv {
  Conv conv;
  std::string activation;
  std::vector<float> numbers;

  void Fields(FieldVisitor& f) { conv.Fields(f), f("activation", activation), f("activation_params", numbers); }
  absl::StatusOr<Operator> Named() const {
    Attributes parameters;
    for (const float number : numbers) parameters.push_back({parameters.empty() ? "alpha" : "beta", number});
    return NamedActivation(activation, parameters);
  }
  bool IsKnown() const { return activation == "Clip" ? numbers.size() == 2 : Named().ok(); }
  Exprs Build(const Call& call) const {
    const Expr sum = PlusIfPresent(call[0].Apply(conv, call[1], call[2]), call[3]);
    return {activation == "Clip" ? sum.Apply(Clip{}, numbers[0], numbers[1]) : sum.Apply(*Named())};
  }
};

}  // namespace

std::vector<ContribOp> LayerContribOps() {
  using enum Gelu::Approximation;
  return {Define<EarlyLayerNormalization>("LayerNormalization", "rro", 3, 0, ""),
          Define<SimplifiedLayerNormalization>("SimplifiedLayerNormalization", "rr", 2, 0, ""),
          Define<SkipNormalization<false>>("SkipLayerNormalization", "rrroo", 4),
          Define<SkipNormalization<true>>("SkipSimplifiedLayerNormalization", "rrro", 4),
          Define<EmbedLayerNormalization>("EmbedLayerNormalization", "rorrorroo", 3),
          Define<BiasedGelu<kNone>>("Gelu", "r"),
          Define<BiasedGelu<kNone>>("BiasGelu", "rr"),
          Define<BiasedGelu<kTanh>>("FastGelu", "ro"),
          Define<QuickGelu>("QuickGelu", "r"),
          Define<TransposingMatMul>("FusedMatMul", "rr"),
          Define<ActivatedGemm>("FusedGemm", "rro"),
          Define<ActivatedConv>("FusedConv", "rroo")};
}

}  // namespace graphopt::ops
