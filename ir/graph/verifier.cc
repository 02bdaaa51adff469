#include "graphopt/ir/verifier.h"

#include "ir/graph/inference.h"
#include "ir/support/guard.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

// For each value defined so far, the operand slots seen to hold it.
using UseCounts = HashMap<const Value*, int>;

absl::Status CountUses(absl::Span<Value* const> operands, UseCounts& counts) {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i]) continue;
    const auto found = counts.find(operands[i]);
    if (found == counts.end()) return Invalid("operand ", i, " is not defined earlier in the same graph");
    ++found->second;
  }
  return absl::OkStatus();
}

std::string Spell(const Type& type) {
  return type.contents ? absl::StrCat(type.ToString(), " holding ", ToString(*type.contents)) : type.ToString();
}

absl::Status VerifyTypes(const Node& node) {
  InferContext context = ContextOf(node);
  if (const absl::StatusOr<Operator> normal = InferTypes(node.op(), context); !normal.ok()) {
    return node.graph().is_body() ? absl::OkStatus() : normal.status();
  }
  for (int i = 0; i < node.num_results(); ++i) {
    const Type& stored = node.result(i)->type();
    if (Contradict(stored, context.results()[i])) {
      return Invalid("result ", i, " has type ", Spell(stored), ", but its operands give ",
                     Spell(context.results()[i]));
    }
  }
  return absl::OkStatus();
}

absl::Status VerifyNode(const Node& node, UseCounts& counts) {
  ABSL_RETURN_IF_ERROR(CountUses(node.operands_and_captures(), counts));
  for (int i = 0; i < node.num_bodies(); ++i) {
    const Graph& body = node.body(i);
    if (body.inputs().size() < node.captures().size()) {
      return Invalid("it has ", node.captures().size(), " captures, but a body with ", body.inputs().size(), " inputs");
    }
    for (const Value* input : body.inputs()) {
      if (input->captured() && Contradict(input->type(), input->captured()->type())) {
        return Invalid("it captures ", Spell(input->captured()->type()), " as ", Spell(input->type()));
      }
    }
    ABSL_RETURN_IF_ERROR(Verify(body));
  }
  ABSL_RETURN_IF_ERROR(VerifyTypes(node));
  for (const Operator* op : {&node.op(), node.op().kernel()}) {
    if (op && op->def().verify) ABSL_RETURN_IF_ERROR(op->def().verify(op->erased(), node));
  }
  return absl::OkStatus();
}

absl::Status VerifyUseCount(const Value* value, const UseCounts& counts) {
  if (value->num_uses() == counts.at(value)) return absl::OkStatus();
  return Invalid("value ", Quoted(value->name()), " lists ", value->num_uses(), " uses, but its graph has ",
                 counts.at(value));
}

}  // namespace

absl::Status Verify(const Graph& graph) try {
  UseCounts counts;
  counts.reserve(graph.num_nodes());
  for (const Value* input : graph.inputs()) counts[input] = 0;
  for (const Node& node : graph.nodes()) {
    if (const absl::Status status = VerifyNode(node, counts); !status.ok()) return WithContext(node.Describe(), status);
    for (int i = 0; i < node.num_results(); ++i) counts[node.result(i)] = 0;
  }
  ABSL_RETURN_IF_ERROR(WithContext("the outputs", CountUses(graph.outputs(), counts)));
  for (const Value* input : graph.inputs()) ABSL_RETURN_IF_ERROR(VerifyUseCount(input, counts));
  for (const Node& node : graph.nodes()) {
    for (int i = 0; i < node.num_results(); ++i) ABSL_RETURN_IF_ERROR(VerifyUseCount(node.result(i), counts));
  }
  return absl::OkStatus();
} catch (...) {
  return Caught("verify the graph");
}

}  // namespace graphopt
