// Ops that draw random numbers. With a seed, every evaluation gives the same draws; without one, no two do.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

// The standard fixes the engine's numbers but not those of its distributions, so these are spelled out.
class Generator {
 public:
  explicit Generator(std::optional<float> seed) : engine_(seed ? std::bit_cast<uint32_t>(*seed) : FreshSeed()) {}

  // In [0, 1).
  double Uniform() { return static_cast<double>(engine_() >> 11U) * 0x1p-53; }

  // The Box-Muller transform.
  double Normal() {
    const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
    return radius * std::cos(2 * std::numbers::pi * Uniform());
  }

 private:
  // Not from an engine, whose state forked processes would share.
  static uint64_t FreshSeed() {
    std::random_device device;
    return uint64_t{device()} << 32U | device();
  }

  std::mt19937_64 engine_;
};

struct Normal {
  static constexpr std::string_view kName = "RandomNormal";
  static constexpr std::string_view kLikeName = "RandomNormalLike";
  float mean = 0;
  float scale = 1;

  void Fields(FieldVisitor& f) { f("mean", mean), f("scale", scale); }
  double Draw(Generator& generator, DType /*dtype*/) const { return mean + scale * generator.Normal(); }
};

struct Uniform {
  static constexpr std::string_view kName = "RandomUniform";
  static constexpr std::string_view kLikeName = "RandomUniformLike";
  float low = 0;
  float high = 1;

  void Fields(FieldVisitor& f) { f("low", low), f("high", high); }
  double Draw(Generator& generator, DType dtype) const {
    const double value = low + (double{high} - low) * generator.Uniform();
    // Rounding must not reach the end of the interval.
    uint64_t stored = 0;
    double rounded = 0;
    StoreElements(dtype, &value, 1, &stored);
    LoadElements(dtype, &stored, 1, 1, &rounded);
    return rounded >= high && low < high ? low : value;
  }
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
    Generator generator(seed);
    std::vector<double> values(*CountElements(c.result_sizes()));
    for (double& value : values) value = distribution.Draw(generator, c.result_type().dtype);
    return c.YieldDoubles(values);
  }
};

// Gives 1 with the operand's probability. ONNX's function for it gives 0 with that probability, against its own text.
struct Bernoulli {
  static constexpr OpInfo kInfo{"Bernoulli", 1, kNondeterministic};
  DType dtype = DType::kUndefined;
  std::optional<float> seed;

  void Fields(FieldVisitor& f) { f("dtype", dtype), f("seed", seed); }

  absl::Status Infer(InferContext& c) const {
    const Type type{dtype == DType::kUndefined ? c.dtype(0) : dtype, c.dims(0)};
    return IsFloat(c.dtype(0)) && IsNumeric(type.dtype) ? c.Yield(type) : Invalid("it needs floats and gives numbers");
  }

  absl::Status Evaluate(EvalContext& c) const {
    Generator generator(seed);
    std::vector<double> values = c.tensor(0).ToDoubles();
    for (double& value : values) value = generator.Uniform() < value ? 1 : 0;
    return c.YieldDoubles(values);
  }
};

// Operand: a row of unnormalized log-probabilities for each batch entry.
struct Multinomial {
  static constexpr OpInfo kInfo{"Multinomial", 1, kNondeterministic};
  DType dtype = DType::kInt32;
  int64_t sample_size = 1;
  std::optional<float> seed;

  void Fields(FieldVisitor& f) { f("dtype", dtype), f("sample_size", sample_size), f("seed", seed); }

  absl::Status Infer(InferContext& c) const {
    if (!IsFloat(c.dtype(0)) || c.rank(0) != 2 || c.type(0).dim(1) == 0 || !IsInteger(dtype)) {
      return Invalid("it cannot draw ", Name(dtype), " from ", c.type(0).ToString());
    }
    return c.Yield(dtype, {c.type(0).dim(0), sample_size});
  }

  absl::Status Evaluate(EvalContext& c) const {
    Generator generator(seed);
    std::vector<double> weights = c.tensor(0).ToDoubles();
    const int64_t classes = c.tensor(0).size(1);
    Sizes samples;
    samples.reserve(*CountElements(c.result_sizes()));
    for (auto row = weights.begin(); row != weights.end(); row += classes) {
      const double largest = *std::max_element(row, row + classes);
      std::transform(row, row + classes, row, [&](double x) { return std::exp(x - largest); });
      std::partial_sum(row, row + classes, row);
      const double total = row[classes - 1];
      if (!std::isfinite(total)) return Invalid("a row has no finite probabilities");
      for (int64_t i = 0; i < sample_size; ++i) {
        samples.push_back(std::upper_bound(row, row + classes - 1, generator.Uniform() * total) - row);
      }
    }
    return c.YieldInts(samples);
  }
};

}  // namespace

void RegisterRandomOps(OpRegistry& registry) {
  registry.Register<Bernoulli, Multinomial, Random<Normal, false>, Random<Normal, true>, Random<Uniform, false>,
                    Random<Uniform, true>>();
}

}  // namespace graphopt::ops
