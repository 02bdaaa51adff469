#include "tests/fuzz/oracle.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/axes.h"
#include "ir/types/dim_algebra.h"
#include "tests/fuzz/dice.h"
#include "tests/fuzz/stepping.h"

namespace graphopt::fuzz {
namespace {

// The sizes that symbols have turned out to have.
class Bindings {
 public:
  // A symbol that is new takes the size.
  bool Agrees(const Dim& dim, int64_t size) {
    if (dim.is_unknown()) return true;
    if (const std::optional<int64_t> value = ValueOf(dim)) return *value == size;
    const Atom* atom = DimAlgebra::AsAtom(dim);
    if (atom && atom->arguments.empty()) sizes_[KeyOf(*atom)] = size;
    return dim.Equals(size) != Answer::kNo;
  }

 private:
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

// The symbols in the body of a Loop stand for other sizes on each trip.
bool IsInLoop(const Graph& graph) {
  return graph.parent() && (!graph.parent()->Is<ops::If>() || IsInLoop(graph.parent()->graph()));
}

bool IsUndefinedCast(const Value* value, const Tensor& result, absl::Span<const Datum> operands) {
  if (!value->producer() || !value->producer()->Is<ops::Cast, ops::CastLike>() || !IsInteger(result.dtype()))
    return false;
  const auto& source = std::get<Tensor>(operands[0]);
  const auto is_kept = [](double before, double after) { return std::trunc(before) == after; };
  return IsFloat(source.dtype()) && !std::ranges::equal(source.ToDoubles(), result.ToDoubles(), is_kept);
}

Tensor Spiced(const Tensor& tensor, Spice spice, Dice& dice) {
  if (!IsFloat(tensor.dtype()) || spice == Spice::kNone) return tensor;
  const double huge = BitWidth(tensor.dtype()) == 16 ? 1e4 : 1e30;
  const int percent = dice.OneOf({3, 10, 40});
  std::vector<double> elements = tensor.ToDoubles();
  for (double& element : elements) {
    if (!dice.Percent(percent)) continue;
    if (spice == Spice::kZeros) element = dice.OneOf({0.0, -0.0});
    if (spice == Spice::kNonFinite) element = dice.OneOf<double>({NAN, HUGE_VAL, -HUGE_VAL, -0.0});
    if (spice == Spice::kHuge) element *= huge;
  }
  return Tensor::FromDoubles(tensor.dtype(), tensor.sizes(), elements);
}

}  // namespace

std::vector<Datum> RandomInputs(const Graph& graph, uint64_t seed, int64_t smallest_size, Spice spice) {
  Dice dice(seed);
  // Dims without a name must often agree for the graph to run.
  const int64_t common = dice.Between(2, 4);
  const bool names_lie = dice.Percent(35);
  std::vector<std::pair<Dim, int64_t>> drawn;
  std::vector<Datum> inputs;
  for (const Value* input : graph.inputs()) {
    Sizes sizes;
    for (const Dim& dim : input->type().dims()) {
      int64_t size = std::max(smallest_size, dice.OneOf<int64_t>({0, 1, 1, 2, 3, 5, 6, common, common, common}));
      const bool follows_name = dim.is_named() && !(names_lie && dice.Percent(50));
      const auto twin = std::ranges::find_if(drawn, [&](const auto& other) {
        return other.first == dim || (follows_name && other.first.ToString() == dim.ToString());
      });
      if (twin != drawn.end()) size = twin->second;
      sizes.push_back(drawn.emplace_back(dim, dim.is_static() ? dim.value() : size).second);
    }
    const DType dtype = input->type().dtype;
    const double reach = IsFloat(dtype) ? 2 : dice.OneOf({2, 5});
    inputs.emplace_back(Spiced(dice.Uniform(dtype, sizes, IsUnsigned(dtype) ? 0 : -reach, reach), spice, dice));
  }
  return inputs;
}

std::vector<Datum> VariedInputs(const Graph& graph, uint64_t seed) {
  return RandomInputs(graph, seed, Dice(~seed).Between(0, 1), static_cast<Spice>(seed % 4));
}

absl::StatusOr<std::vector<Datum>> InterpretCheckingTypes(const Graph& graph, absl::Span<const Datum> inputs) {
  Bindings bindings;
  return InterpretWith(graph, inputs, [&](const Value* value, Datum& datum, absl::Span<const Datum> operands) {
    const auto* tensor = std::get_if<Tensor>(&datum);
    const Type& type = value->type();
    if (tensor && IsUndefinedCast(value, *tensor, operands)) return absl::OutOfRangeError("a cast is undefined");
    if (!tensor || IsInLoop(value->graph()) || HasType(*tensor, type, bindings)) return absl::OkStatus();
    return absl::InternalError(absl::StrCat(
        Quoted(value->name()), " was inferred as ", type.ToString(), type.contents ? ToString(*type.contents) : "",
        " but is ", tensor->type().ToString(), type.contents ? ToString(tensor->ToInts()) : ""));
  });
}

bool HasForbiddenTarget(const Graph& graph, absl::Span<const Datum> inputs) {
  const auto look = [](const Value* value, Datum& /*datum*/, absl::Span<const Datum> operands) {
    const auto* reshape = value->ProducedBy<ops::Reshape>();
    const Sizes target = reshape && reshape->allowzero ? std::get<Tensor>(operands[1]).ToInts() : Sizes{};
    return Contains(target, 0) && Contains(target, -1) ? absl::CancelledError() : absl::OkStatus();
  };
  return absl::IsCancelled(InterpretWith(graph, inputs, look).status());
}

bool IsRefusal(const absl::Status& status) { return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status); }

}  // namespace graphopt::fuzz
