#include "graphopt/ir/builder.h"

#include "graphopt/ir/ops/core.h"
#include "ir/graph/schemas.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

// Stands in for a node that could not be built.
struct Placeholder {
  static constexpr OpInfo kInfo{.name = "Placeholder", .traits = kNondeterministic, .domain = "graphopt"};
};

}  // namespace

Values Builder::AddNode(NodeSpec spec) {
  const int num_results = spec.num_results;
  // Discard must know of every node, so nothing may fail between making one and listing it.
  if (added_.size() == added_.capacity()) added_.reserve(2 * added_.size() + 4);
  absl::StatusOr<Node*> node = graph_->Insert(std::move(spec), before_);
  if (!node.ok()) {
    status_.Update(node.status());
    node = graph_->Insert({Placeholder{}, {}, num_results}, before_);
  }
  return added_.emplace_back(*node)->results();
}

Value* Builder::Constant(const Tensor& tensor) { return Add(ops::Constant{tensor}); }

Value* Builder::ScalarLike(const Value* like, double value) {
  const DType dtype = like->type().dtype;
  if (IsFloat(dtype) || IsInteger(dtype) || dtype == DType::kBool) return Constant(Tensor::Scalar(dtype, value));
  status_.Update(Unsupported("a number cannot be made of type ", Name(dtype)));
  return Add(Placeholder{});
}

Values Builder::Copy(const Node& node, absl::Span<Value* const> operands_and_captures) {
  const auto* first_capture = operands_and_captures.end() - node.captures().size();
  NodeSpec spec{.op = node.op(),
                .operands = {operands_and_captures.begin(), first_capture},
                .num_results = node.num_results(),
                .captures = {first_capture, operands_and_captures.end()},
                .origin = node.origin()};
  for (int i = 0; i < node.num_bodies(); ++i) spec.bodies.push_back(node.body(i).Clone());
  return AddNode(std::move(spec));
}

Values Builder::Inline(const Graph& graph, absl::Span<Value* const> inputs) {
  HashMap<const Value*, Value*> copies = {{nullptr, nullptr}};
  const auto copies_of = [&](absl::Span<Value* const> originals) {
    Values values;
    for (const Value* original : originals) values.push_back(copies.at(original));
    return values;
  };
  for (const Value* input : graph.inputs()) copies[input] = inputs.at(input->index());
  for (const Node& node : graph.nodes()) {
    for (Value* copy : Copy(node, copies_of(node.operands_and_captures()))) {
      const Value* original = node.result(copy->index());
      graph_->SetName(copy, original->name());
      copies[original] = copy;
    }
  }
  return copies_of(graph.outputs());
}

void Builder::Discard() {
  for (; !added_.empty(); added_.pop_back()) graph_->Erase(*added_.back());
  status_ = absl::OkStatus();
}

absl::StatusOr<Values> Decompose(const Node& node, Builder& builder) {
  const OpDef& def = node.op().def();
  ABSL_ASSIGN_OR_RETURN(Values results, def.decompose ? def.decompose(node.op().erased(), node, builder)
                                                      : ExpandSchemaFunction(node, builder));
  ABSL_RETURN_IF_ERROR(builder.status());
  results.resize(node.num_results());
  // The types of an opaque op may be no more than what the file says.
  for (const Value* expected : node.results()) {
    const Value* given = results[expected->index()];
    if (given && Contradict(expected->type(), given->type())) {
      return Invalid("its result should be ", expected->type().ToString(), ", but is ", given->type().ToString());
    }
  }
  return results;
}

}  // namespace graphopt
