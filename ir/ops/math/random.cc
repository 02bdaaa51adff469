#include "ir/ops/math/random.h"

#include <algorithm>
#include <bit>
#include <random>

#include "graphopt/ir/op_registry.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

// Not from an engine, whose state forked processes would share.
uint64_t FreshSeed() {
  std::random_device device;
  return uint64_t{device()} << 32U | device();
}

}  // namespace

Draws::Draws(std::optional<float> seed)
    : key_(Mix(seed ? uint64_t{std::bit_cast<uint32_t>(*seed)} + 1 : FreshSeed())) {}

double NormalDistribution::Draw(const Draws& draws, int64_t number, DType /*dtype*/) const {
  const auto [even, odd] = draws.NormalPair<double>(number / 2);
  return mean + scale * (number % 2 == 0 ? even : odd);
}

double UniformDistribution::Draw(const Draws& draws, int64_t number, DType dtype) const {
  const double value = low + (double{high} - low) * draws.Uniform(number);
  double rounded = static_cast<float>(value);
  if (dtype != DType::kFloat32) {
    uint64_t stored = 0;
    StoreElements(dtype, &value, 1, &stored);
    LoadElements(dtype, &stored, 1, 1, &rounded);
  }
  return rounded >= high && low < high ? low : value;
}

absl::Status Bernoulli::Infer(InferContext& c) const {
  const Type type{dtype == DType::kUndefined ? c.dtype(0) : dtype, c.dims(0)};
  return IsFloat(c.dtype(0)) && IsNumeric(type.dtype) ? c.Yield(type) : Invalid("it needs floats and gives numbers");
}

absl::Status Bernoulli::Evaluate(EvalContext& c) const {
  const Draws draws(seed);
  std::vector<double> values = c.tensor(0).ToDoubles();
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = draws.Uniform(i) < values[i] ? 1 : 0;
  return c.YieldDoubles(values);
}

absl::Status Multinomial::Infer(InferContext& c) const {
  if (!IsFloat(c.dtype(0)) || c.rank(0) != 2 || c.type(0).dim(1) == 0 || !IsInteger(dtype)) {
    return Invalid("it cannot draw ", Name(dtype), " from ", c.type(0).ToString());
  }
  return c.Yield(dtype, {c.type(0).dim(0), sample_size});
}

absl::Status Multinomial::Sample(const Draws& draws, int64_t row, absl::Span<double> elements, int64_t* samples) const {
  const double largest = *std::ranges::max_element(elements);
  double total = 0;
  for (double& element : elements) element = total += std::exp(element - largest);
  if (!std::isfinite(total)) return Invalid("a row has no finite probabilities");
  for (int64_t i = 0; i < sample_size; ++i) {
    const double drawn = draws.Uniform(row * sample_size + i) * total;
    samples[i] = std::upper_bound(elements.begin(), elements.end() - 1, drawn) - elements.begin();
  }
  return absl::OkStatus();
}

absl::Status Multinomial::Evaluate(EvalContext& c) const {
  const Draws draws(seed);
  std::vector<double> elements = c.tensor(0).ToDoubles();
  const int64_t classes = c.tensor(0).size(1);
  Sizes samples(*CountElements(c.result_sizes()));
  for (int64_t row = 0; row < c.tensor(0).size(0); ++row) {
    ABSL_RETURN_IF_ERROR(Sample(draws, row, absl::MakeSpan(elements).subspan(row * classes, classes),
                                samples.data() + row * sample_size));
  }
  return c.YieldInts(samples);
}

void RegisterRandomOps(OpRegistry& registry) {
  registry.Register<Bernoulli, Multinomial, Random<NormalDistribution, false>, Random<NormalDistribution, true>,
                    Random<UniformDistribution, false>, Random<UniformDistribution, true>>();
}

}  // namespace graphopt::ops
