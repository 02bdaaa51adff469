#include "lowering/symbolic/input_guard.h"

#include <algorithm>
#include <ranges>

#include "absl/container/inlined_vector.h"
#include "ir/graph/inference.h"
#include "ir/types/symbols.h"

namespace graphopt {
namespace {

bool IsPlainTensor(const Value& input, const InputShape& shape) {
  return shape.dtype != DType::kUndefined && input.type().container == Container::kTensor;
}

}  // namespace

class Generalizer {
 public:
  Generalizer(Graph& graph, absl::Span<const CallShapes> calls) : graph_(&graph) {
    const auto is_alike = [](const InputShape& a, const InputShape& b) {
      return a.dtype == b.dtype && a.sizes.size() == b.sizes.size();
    };
    for (const CallShapes& call : calls) {
      if (std::ranges::equal(call, calls.back(), is_alike)) calls_.push_back(&call);
    }
    guard_.shapes_ = calls.back();
  }

  absl::StatusOr<InputGuard> Run(bool& retyped) && {
    for (size_t input = 0; input < guard_.shapes_.size(); ++input) {
      if (IsPlainTensor(*graph_->inputs()[input], guard_.shapes_[input])) Retype(input);
    }
    ABSL_ASSIGN_OR_RETURN(retyped, graph_->ReinferAll());
    // Each round infers the whole graph, and real models need one or two.
    constexpr int kMostRounds = 8;
    for (int round = 0; round < kMostRounds && UnifyOnce(); ++round) {
      retyped = true;
      ABSL_RETURN_IF_ERROR(graph_->ReinferAll().status());
    }
    for (auto& [at, formula] : guard_.formulas_) {
      const std::optional<DimFormula> found = scope_.FormulaOf(graph_->inputs()[at.input]->type().dims()[at.axis]);
      if (!found) return absl::InternalError("a dim of an input has no formula");
      formula = *found;
    }
    return std::move(guard_);
  }

 private:
  using Axis = InputGuard::Axis;
  struct Symbol {
    Dim declared;
    std::string label;
    // In each call.
    Sizes sizes;
    Dim dim;
  };

  void Retype(size_t input) {
    InputShape& shape = guard_.shapes_[input];
    const int index = static_cast<int>(input);
    const Type declared = graph_->inputs()[input]->type();
    const bool has_rank = declared.is_ranked() && declared.rank() == std::ssize(shape.sizes);
    // The graph puts symbols that nothing else has in place of these.
    graph_->SetInputType(index, {shape.dtype, Dims(shape.sizes.size(), Dim::Unknown())});
    Dims dims = graph_->inputs()[input]->type().dims();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      Sizes sizes;
      for (const CallShapes* call : calls_) sizes.push_back((*call)[input].sizes[axis]);
      const Dim& dim = has_rank ? declared.dims()[axis] : dims[axis];
      if (dim == sizes.back()) {
        dims[axis] = dim;
        continue;
      }
      dims[axis] = SymbolFor({input, axis}, dim, dims[axis], std::move(sizes));
      shape.sizes[axis] = InputGuard::kAnySize;
      guard_.formulas_.emplace_back(Axis{input, axis}, DimFormula());
    }
    graph_->SetInputType(index, {shape.dtype, std::move(dims)});
  }

  Dim SymbolFor(Axis at, const Dim& declared, const Dim& unused, Sizes sizes) {
    std::string label = declared.is_named() ? declared.ToString() : absl::StrCat("?", at.axis);
    for (const Symbol& known : symbols_) {
      if ((known.declared == declared || known.label == label) && known.sizes == sizes) return known.dim;
    }
    const bool is_positive = std::ranges::min(sizes) > 0;
    const auto as_known = [&](const Dim& symbol) { return is_positive ? AsPositive(symbol) : symbol; };
    const auto is_free = [&](const Dim& dim) { return IsSymbol(dim) && !scope_.FormulaOf(as_known(dim)); };
    const bool overstates = !is_positive && declared.AtLeast(1) == Answer::kYes;
    Dim dim = as_known(is_free(declared) && !overstates ? declared : unused);
    scope_.Declare(dim);
    guard_.arguments_.push_back({at, is_positive ? 1 : 0});
    return symbols_.emplace_back(declared, std::move(label), std::move(sizes), std::move(dim)).dim;
  }

  bool HasAlwaysBeen(const Dim& dim, const Sizes& sizes) const {
    const std::optional<DimFormula> formula = scope_.FormulaOf(dim);
    for (size_t call = 0; formula && call < sizes.size(); ++call) {
      Sizes arguments;
      for (const Symbol& symbol : symbols_) arguments.push_back(symbol.sizes[call]);
      if ((*formula)(arguments) != sizes[call]) return false;
    }
    return formula.has_value();
  }

  // Where a symbol meets another dim in a broadcast, a minimum or a maximum and has always equalled it, puts that dim
  // in its place.
  bool Unify(const Dims& choices) {
    for (const Symbol& symbol : symbols_ | std::views::reverse) {
      if (std::ranges::count(choices, symbol.dim) == 0) continue;
      const auto other = std::ranges::find_if(choices, [&](const Dim& dim) {
        return !dim.is_static() && dim != symbol.dim && HasAlwaysBeen(dim, symbol.sizes);
      });
      if (other != choices.end() && Replace(symbol.dim, *other)) return true;
    }
    return false;
  }

  bool Replace(const Dim& symbol, const Dim& replacement) {
    std::vector<Type> types = TypesOf(graph_->inputs().first(guard_.shapes_.size()));
    for (const auto& [at, formula] : guard_.formulas_) {
      Dim& dim = (*types[at.input].shape)[at.axis];
      dim =
          Substitute(dim, [&](const Dim& part) { return part == symbol ? std::optional(replacement) : std::nullopt; });
      if (dim.is_unknown()) return false;
    }
    for (int input = 0; input < std::ssize(types); ++input) graph_->SetInputType(input, std::move(types[input]));
    return true;
  }

  bool UnifyOnce() {
    for (const Node& node : graph_->nodes()) {
      for (const Value* result : node.results()) {
        for (const Dim& dim : result->type().shape.value_or(Dims{})) {
          if (std::ranges::any_of(ChoicesIn(dim), [&](const Dims& choices) { return Unify(choices); })) return true;
        }
      }
    }
    return false;
  }

  Graph* graph_;
  std::vector<const CallShapes*> calls_;
  // In the order of the scope's arguments.
  std::vector<Symbol> symbols_;
  DimScope scope_;
  InputGuard guard_;
};

CallShapes ShapesOf(absl::Span<const Datum> inputs) {
  CallShapes shapes;
  for (const Datum& input : inputs) {
    const auto* tensor = std::get_if<Tensor>(&input);
    shapes.push_back(tensor ? InputShape{tensor->dtype(), tensor->sizes()} : InputShape{});
  }
  return shapes;
}

absl::StatusOr<InputGuard> InputGuard::Specialize(Graph& graph, const CallShapes& call, bool& retyped) {
  for (int i = 0; i < std::ssize(call); ++i) {
    if (IsPlainTensor(*graph.inputs()[i], call[i])) graph.SetInputType(i, {call[i].dtype, ToDims(call[i].sizes)});
  }
  ABSL_ASSIGN_OR_RETURN(retyped, graph.ReinferAll());
  InputGuard guard;
  guard.shapes_ = call;
  return guard;
}

absl::StatusOr<InputGuard> InputGuard::Generalize(Graph& graph, absl::Span<const CallShapes> calls, bool& retyped) {
  return Generalizer(graph, calls).Run(retyped);
}

bool InputGuard::Admits(absl::Span<const Datum> inputs) const {
  const auto fits = [](const Datum& input, const InputShape& shape) {
    const auto* tensor = std::get_if<Tensor>(&input);
    if (!tensor) return shape.dtype == DType::kUndefined;
    const auto allows = [](int64_t size, int64_t wanted) { return size == wanted || wanted == kAnySize; };
    return tensor->dtype() == shape.dtype && std::ranges::equal(tensor->sizes(), shape.sizes, allows);
  };
  if (!std::ranges::equal(inputs, shapes_, fits)) return false;
  const auto size_at = [&](Axis at) { return std::get<Tensor>(inputs[at.input]).sizes()[at.axis]; };
  absl::InlinedVector<int64_t, 8> arguments;
  for (const auto& [from, least] : arguments_) {
    if (arguments.emplace_back(size_at(from)) < least) return false;
  }
  return std::ranges::all_of(formulas_,
                             [&](const auto& check) { return check.second(arguments) == size_at(check.first); });
}

}  // namespace graphopt
