#include "tests/fuzz/oracle.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/resize.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/compare.h"
#include "ir/dim_algebra.h"
#include "tests/fuzz/dice.h"

namespace graphopt::fuzz {
namespace {

// Sees each value as it is made, and may change it.
using Hook = absl::FunctionRef<absl::Status(const Value*, Datum&)>;

absl::StatusOr<std::vector<Datum>> InterpretWith(const Graph& graph, absl::Span<const Datum> inputs, Hook hook) {
  std::map<const Value*, Datum> data = {{nullptr, {}}};
  const auto data_of = [&](absl::Span<Value* const> values) {
    std::vector<Datum> found;
    for (const Value* value : values) found.push_back(data.at(value));
    return found;
  };
  for (const Value* input : graph.inputs()) ABSL_RETURN_IF_ERROR(hook(input, data[input] = inputs[input->index()]));
  for (const Node& node : graph.nodes()) {
    if (!node.is_used()) continue;
    ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, Evaluate(node, data_of(node.operands_and_captures())));
    for (const Value* result : node.results()) {
      ABSL_RETURN_IF_ERROR(hook(result, data[result] = std::move(results[result->index()])));
    }
  }
  return data_of(graph.outputs());
}

// The sizes that symbols have turned out to have.
class Bindings {
 public:
  // A symbol that is new takes the size.
  bool Agrees(const Dim& dim, int64_t size) {
    if (dim.is_unknown()) return true;
    if (const std::optional<int64_t> value = ValueOf(dim)) return *value == size;
    const Atom* atom = DimAlgebra::AsAtom(dim);
    if (atom && atom->arguments.empty()) sizes_[KeyOf(*atom)] = size;
    return true;
  }

  std::optional<int64_t> ValueOf(const Dim& dim) const {
    int64_t sum = 0;
    for (const Term& term : DimAlgebra::Expand(dim)) {
      int64_t product = term.coefficient;
      for (const std::shared_ptr<const Atom>& factor : term.factors) {
        const std::optional<int64_t> value = ValueOf(*factor);
        if (!value || __builtin_mul_overflow(product, *value, &product)) return std::nullopt;
      }
      if (__builtin_add_overflow(sum, product, &sum)) return std::nullopt;
    }
    return sum;
  }

 private:
  using Key = std::tuple<std::string, uint64_t, int>;
  static Key KeyOf(const Atom& atom) { return {atom.name, atom.owner, atom.axis}; }

  std::optional<int64_t> ValueOf(const Atom& atom) const {
    if (atom.arguments.empty()) {
      const auto found = sizes_.find(KeyOf(atom));
      return found == sizes_.end() ? std::nullopt : std::optional(found->second);
    }
    std::optional<int64_t> result = ValueOf(atom.arguments[0]);
    for (size_t i = 1; result && i < atom.arguments.size(); ++i) {
      const std::optional<int64_t> next = ValueOf(atom.arguments[i]);
      result = next ? Apply(atom.kind, *result, *next) : std::nullopt;
    }
    return result;
  }

  static std::optional<int64_t> Apply(Atom::Kind kind, int64_t a, int64_t b) {
    if (kind == Atom::Kind::kMin) return std::min(a, b);
    if (kind == Atom::Kind::kMax) return std::max(a, b);
    if (kind == Atom::Kind::kBroadcast) return a == 1 ? b : a;
    if (b == 0) return std::nullopt;
    return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }

  std::map<Key, int64_t> sizes_;
};

bool HasType(const Tensor& tensor, const Type& type, Bindings& bindings) {
  const auto agrees = [&](const Dim& dim, int64_t size) { return bindings.Agrees(dim, size); };
  return !type.is_tensor() ||
         (tensor.dtype() == type.dtype && (!type.shape || std::ranges::equal(*type.shape, tensor.sizes(), agrees)) &&
          (!type.contents || std::ranges::equal(*type.contents, tensor.ToInts(), agrees)));
}

bool HasComputedZero(const Tensor& tensor, const Type& type) {
  const auto is_foreseen = [](const Dim& entry, int64_t size) { return size != 0 || entry == 0; };
  return type.contents && !std::ranges::equal(*type.contents, tensor.ToInts(), is_foreseen);
}

// ONNX does not say what the maximum of a window that holds only padding is.
bool IsAllPadding(const Value* value, const Bindings& bindings) {
  const Node* pad = value->ProducedBy<ops::MaxPool>() ? value->producer()->operand(0)->producer() : nullptr;
  if (!pad || !pad->Is<ops::Pad>() || !pad->operand(0)->type().is_ranked()) return false;
  return std::ranges::any_of(pad->operand(0)->type().dims(),
                             [&](const Dim& dim) { return bindings.ValueOf(dim) == 0; });
}

bool DecidesSizes(const Value* value) {
  return std::ranges::any_of(
      value->uses(), [&](const Use& use) { return use.user().Is<ops::Resize>() && use.user().operand(0) != value; });
}

// Where float16 overflows depends on where an engine rounds, and an infinity then turns into NaN or not.
bool OverflowsFloat16(const Graph& graph, absl::Span<const Datum> inputs) {
  const auto is_infinite = [](double element) { return std::isinf(element); };
  bool overflows = false;
  const auto look = [&](const Value* /*value*/, Datum& datum) {
    const auto* tensor = std::get_if<Tensor>(&datum);
    overflows |= tensor && tensor->dtype() == DType::kFloat16 && std::ranges::any_of(tensor->ToDoubles(), is_infinite);
    return absl::OkStatus();
  };
  return InterpretWith(graph, inputs, look).ok() && overflows;
}

// `actual`, but with the `expected` element wherever that is not finite.
Datum WhereFinite(const Datum& actual, const Datum& expected) {
  const auto *given = std::get_if<Tensor>(&actual), *right = std::get_if<Tensor>(&expected);
  if (!given || !right || !IsFloat(right->dtype()) || !given->type().IsSpelledLike(right->type())) return actual;
  std::vector<double> elements = given->ToDoubles();
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    if (!std::isfinite(right->DoubleAt(i))) elements[i] = right->DoubleAt(i);
  }
  return Tensor::FromDoubles(right->dtype(), right->sizes(), elements);
}

// A few units in the last place.
double RoundingOf(DType dtype) {
  return BitWidth(dtype) <= 16 ? (dtype == DType::kFloat16 ? 0x1p-9 : 0x1p-6) : 0x1p-20;
}

}  // namespace

std::vector<Datum> RandomInputs(const Graph& graph, uint64_t seed, int64_t smallest_size) {
  Dice dice(seed);
  // Dims without a name must often agree for the graph to run.
  const int64_t common = dice.Between(2, 4);
  std::map<std::string, int64_t> symbols;
  std::vector<Datum> inputs;
  for (const Value* input : graph.inputs()) {
    Sizes sizes;
    for (const Dim& dim : input->type().dims()) {
      int64_t size = std::max(smallest_size, dice.OneOf<int64_t>({0, 1, 1, 2, 3, 5, 6, common, common, common}));
      if (dim.is_named()) size = symbols.try_emplace(dim.ToString(), size).first->second;
      sizes.push_back(dim.is_static() ? dim.value() : size);
    }
    const DType dtype = input->type().dtype;
    const double reach = IsFloat(dtype) ? 2 : dice.OneOf({2, 5});
    inputs.emplace_back(dice.Uniform(dtype, sizes, IsUnsigned(dtype) ? 0 : -reach, reach));
  }
  return inputs;
}

absl::StatusOr<std::vector<Datum>> InterpretCheckingTypes(const Graph& graph, absl::Span<const Datum> inputs) {
  Bindings bindings;
  std::set<const Value*> with_computed_zero;
  return InterpretWith(graph, inputs, [&](const Value* value, Datum& datum) {
    const auto* tensor = std::get_if<Tensor>(&datum);
    const Type& type = value->type();
    if (tensor && IsAllPadding(value, bindings)) return absl::FailedPreconditionError("it pools an empty image");
    if (tensor && HasComputedZero(*tensor, type)) with_computed_zero.insert(value);
    if (!tensor || HasType(*tensor, type, bindings)) return absl::OkStatus();
    const auto* reshape = value->ProducedBy<ops::Reshape>();
    if (reshape && !reshape->allowzero && with_computed_zero.contains(value->producer()->operand(1))) {
      return absl::FailedPreconditionError("a Reshape read a computed size of 0 as a size to copy");
    }
    return absl::InternalError(absl::StrCat(
        Quoted(value->name()), " was inferred as ", type.ToString(), type.contents ? ToString(*type.contents) : "",
        " but is ", tensor->type().ToString(), type.contents ? ToString(tensor->ToInts()) : ""));
  });
}

std::string Disagreement(const Graph& graph, absl::Span<const Datum> inputs, absl::Span<const Datum> expected,
                         absl::Span<const Datum> actual) {
  constexpr int kTrials = 24;
  constexpr double kMargin = 4;
  if (actual.size() != expected.size()) return absl::StrCat("there are ", actual.size(), " outputs");
  for (size_t i = 0; i < actual.size(); ++i) {
    Comparison comparison = Compare(actual[i], expected[i], {1e-4, 1e-5});
    if (!comparison.mismatch.empty() && OverflowsFloat16(graph, inputs)) {
      comparison = Compare(WhereFinite(actual[i], expected[i]), expected[i], {1e-4, 1e-5});
    }
    if (comparison.mismatch.empty()) continue;
    Dice dice(i);
    const auto disturb = [&](const Value* value, Datum& datum) {
      auto* tensor = std::get_if<Tensor>(&datum);
      if (!tensor || !IsFloat(tensor->dtype()) || DecidesSizes(value)) return absl::OkStatus();
      std::vector<double> elements = tensor->ToDoubles();
      for (double& element : elements) element *= 1 + (RoundingOf(tensor->dtype()) * dice.Real(-1, 1));
      *tensor = Tensor::FromDoubles(tensor->dtype(), tensor->sizes(), elements);
      return absl::OkStatus();
    };
    bool is_noise = false;
    for (int trial = 0; trial < kTrials && !is_noise; ++trial) {
      const absl::StatusOr<std::vector<Datum>> disturbed = InterpretWith(graph, inputs, disturb);
      // Noise may flip a branch, and so change a shape, but then it must be able to give the same one.
      is_noise = disturbed.ok() && TypeOf((*disturbed)[i]).IsSpelledLike(TypeOf(actual[i])) &&
                 comparison.largest_error <= kMargin * Compare((*disturbed)[i], expected[i]).largest_error;
    }
    if (!is_noise) return absl::StrCat("output ", i, ": ", comparison.mismatch);
  }
  return "";
}

}  // namespace graphopt::fuzz
