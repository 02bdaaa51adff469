#include "tests/fuzz/generator.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/onnx.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/types/symbols.h"
#include "tests/fuzz/site.h"

namespace graphopt::fuzz {
namespace {

constexpr int kMaxRank = 5;
// With each dynamic dim counted as 3.
constexpr int64_t kMaxElements = 1500;

bool IsSmallTensor(const Type& type) {
  if (!type.is_ranked() || type.rank() > kMaxRank) return false;
  int64_t elements = 1;
  for (const Dim& dim : type.dims()) elements *= dim.is_static() ? std::max<int64_t>(dim.value(), 1) : 3;
  return elements <= kMaxElements;
}

Type RandomType(Dice& dice, const GeneratorOptions& options) {
  using enum DType;
  Type type{kFloat32, Dims(dice.OneOf({0, 1, 2, 2, 3, 3, 4, 4, 4, 4}))};
  if (options.any_dtype && dice.Percent(25)) type.dtype = dice.OneOf({kFloat16, kFloat64, kInt32, kInt64, kUint8});
  const int dynamic_percent = dice.OneOf({0, 20, 50});
  for (Dim& dim : *type.shape) {
    dim = options.empty_dims && dice.Percent(2) ? 0 : dice.OneOf({1, 1, 2, 2, 3, 4, 4, 6});
    if (dice.Percent(dynamic_percent))
      dim = dice.Percent(20) ? Dim::Unknown() : Dim::Symbol(dice.OneOf({"n", "m", "k"}));
  }
  return type;
}

}  // namespace

Value* Site::Extend(Value* x) {
  static const std::vector<Motif> kFamilies[] = {ArithmeticMotifs(), ArithmeticMotifs(), ShapeMotifs(), ShapeMotifs(),
                                                 StructureMotifs()};
  for (int attempt = 0; attempt < 12; ++attempt) {
    b = Builder(graph);
    const size_t num_weights = weights.size();
    Value* result = dice.From(kFamilies[dice.Between(0, std::ssize(kFamilies) - 1)])(*this, x);
    const auto is_usable = [&](const Node* node) {
      return CheckExportable(*node, opset).ok() &&
             std::ranges::all_of(node->results(), [](const Value* value) { return IsSmallTensor(value->type()); });
    };
    if (!result || !b.status().ok() || !std::ranges::all_of(b.added(), is_usable)) {
      weights.resize(num_weights);
      b.Discard();
      continue;
    }
    for (const Node* node : b.added()) {
      if (node->num_operands() > 0) std::ranges::copy(node->results(), std::back_inserter(values));
    }
    return result;
  }
  return x;
}

Value* Site::Weight(const Value* x, const Sizes& sizes) {
  const DType dtype = x->type().dtype;
  for (Value* weight : weights) {
    if (weight->type().dtype == dtype && weight->type().sizes() == sizes && dice.Percent(30)) return weight;
  }
  const double reach = IsFloat(dtype) ? 1.5 : 4;
  Tensor tensor = dice.Uniform(dtype, sizes, IsUnsigned(dtype) ? 0 : -reach, reach);
  if (dice.Percent(25)) {
    const double value = dice.OneOf({0.0, 0.0, 1.0, 1.0, 2.0, 0.5, 3.0, IsUnsigned(dtype) ? 1.0 : -1.0});
    tensor = dice.Uniform(dtype, sizes, value, value);
  }
  if (IsFloat(dtype) && tensor.num_elements() > 0 && dice.Percent(2)) {
    std::vector<double> elements = tensor.ToDoubles();
    elements[dice.Between(0, std::ssize(elements) - 1)] = dice.OneOf<double>({HUGE_VAL, -HUGE_VAL, -0.0, NAN});
    tensor = Tensor::FromDoubles(dtype, sizes, elements);
  }
  return weights.emplace_back(b.Constant(tensor));
}

Sizes Site::BroadcastSizes(const Value* x) {
  const Type& type = x->type();
  Sizes sizes(dice.Percent(30) ? 0 : dice.Between(0, type.rank()), 1);
  const int64_t rank = std::ssize(sizes);
  const int64_t only = dice.Percent(50) ? dice.Between(0, rank) : -1;
  for (int64_t i = 0; i < rank; ++i) {
    const Dim& dim = type.dim(i - rank);
    if (dim.is_static() && (only < 0 ? dice.Percent(60) : i == only)) sizes[i] = dim.value();
    if (dim == 1 && dice.Percent(10)) sizes[i] = 2;
  }
  if (rank == type.rank() && dice.Percent(15)) sizes.insert(sizes.begin(), dice.OneOf({1, 2}));
  return sizes;
}

Value* Site::Earlier(absl::FunctionRef<bool(const Type&)> fits) {
  Values candidates;
  std::ranges::copy_if(values, std::back_inserter(candidates), [&](const Value* value) { return fits(value->type()); });
  return candidates.empty() ? nullptr : dice.From(candidates);
}

Sizes Site::Axes(int64_t rank) const {
  Sizes axes = dice.Permutation(rank);
  axes.resize(dice.Percent(50) ? 1 : dice.Between(1, rank));
  for (int64_t& axis : axes) axis -= dice.Percent(30) ? rank : 0;
  return axes;
}

Model RandomModel(uint64_t seed, const GeneratorOptions& options) {
  Dice dice(seed);
  Model model;
  model.opset = dice.OneOf({9, 10, 11, 12, 13, 13, 14, 17, 18, 18, 20, 21, 23, options.newest_opset});
  Graph& graph = *model.graph;
  Site site{dice, options, model.opset, 0, graph};
  for (int64_t i = dice.Between(1, 3); i > 0; --i) {
    const Type type = !site.values.empty() && dice.Percent(40) ? site.values[0]->type() : RandomType(dice, options);
    const std::string name = absl::StrCat("x", site.values.size());
    site.values.push_back(graph.AddInput(name, WithOwnSymbols(type, static_cast<int>(site.values.size()))));
    if (type.is_static() && dice.Percent(10)) model.defaults[name] = dice.Uniform(type.dtype, type.sizes(), 1, 1);
  }
  Values outputs;
  Value* x = site.values[0];
  for (int64_t i = dice.Between(2, options.max_motifs); i > 0; --i) {
    if (dice.Percent(15)) {
      outputs.push_back(x);
      x = dice.From(site.values);
    }
    x = site.Extend(x);
  }
  outputs.push_back(x);
  while (dice.Percent(25)) outputs.push_back(dice.From(site.values));
  std::vector<std::string> names(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) names[i] = absl::StrCat("y", i);
  graph.SetOutputs(std::move(outputs), std::move(names));
  return model;
}

Model FirstFailingPart(const Model& model, absl::FunctionRef<bool(const Model&)> fails) {
  for (int64_t count = 1; count <= model.graph->num_nodes(); ++count) {
    Model part = model.Clone();
    Graph& graph = *part.graph;
    const Node& last = *std::ranges::next(graph.nodes().begin(), count - 1);
    if (last.num_operands() == 0 || !last.result()->type().is_ranked()) continue;
    graph.SetOutputs({last.result()}, {"cut"});
    for (Node* node = graph.last(); node;) {
      Node& current = *std::exchange(node, node->previous());
      if (!current.is_used()) graph.Erase(current);
    }
    if (fails(part)) return part;
  }
  return model.Clone();
}

}  // namespace graphopt::fuzz
