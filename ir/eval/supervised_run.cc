#include "ir/eval/supervised_run.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "graphopt/ir/interpreter.h"
#include "ir/support/hash_map.h"
#include "ir/support/interruption.h"

namespace graphopt {
namespace {

// The way from a supervisor to the bodies of a node leads through the op's kernel, which knows nothing of it.
struct Supervised {
  Supervisor* supervisor = nullptr;
  const Node* node = nullptr;
};

Supervised& Innermost() {
  static thread_local Supervised innermost;
  return innermost;
}

// What values hold, each until its last use.
class LiveValues {
 public:
  void Define(const Value* value, Datum datum) {
    if (value->num_uses() > 0) live_.emplace(value, Live{std::move(datum), value->num_uses()});
  }

  std::vector<Datum> Consume(absl::Span<Value* const> values) {
    std::vector<Datum> data(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]) continue;
      const auto found = live_.find(values[i]);
      data[i] = found->second.datum;
      if (--found->second.uses_left == 0) live_.erase(found);
    }
    return data;
  }

 private:
  struct Live {
    Datum datum;
    int uses_left;
  };

  HashMap<const Value*, Live> live_;
};

class Visiting final : public Supervisor {
 public:
  explicit Visiting(NodeVisitor visit) : visit_(visit) {}

  absl::StatusOr<std::vector<Datum>> Run(const Node& node, absl::Span<const Datum> operands) override {
    // The visitor does not follow into bodies.
    Innermost() = {};
    ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, Evaluate(node, operands));
    visit_(node, operands, results);
    return results;
  }

 private:
  NodeVisitor visit_;
};

}  // namespace

absl::StatusOr<std::vector<Datum>> InterpretVisiting(const Graph& graph, absl::Span<const Datum> inputs,
                                                     NodeVisitor visit) {
  Visiting visiting(visit);
  return InterpretUnder(visiting, graph, inputs);
}

absl::StatusOr<std::vector<Datum>> InterpretUnder(Supervisor& supervisor, const Graph& graph,
                                                  absl::Span<const Datum> inputs) {
  if (inputs.size() != graph.inputs().size()) {
    return Invalid("the graph has ", graph.inputs().size(), " inputs, but was given ", inputs.size());
  }
  const absl::Cleanup restore = [outer = Innermost()] { Innermost() = outer; };
  LiveValues live;
  for (const Value* input : graph.inputs()) live.Define(input, inputs[input->index()]);
  for (const Node& node : graph.nodes()) {
    const std::vector<Datum> operands = live.Consume(node.operands_and_captures());
    if (!node.is_used()) continue;
    ABSL_RETURN_IF_ERROR(Interruption::Check());
    Innermost() = {&supervisor, &node};
    ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, supervisor.Run(node, operands));
    for (int i = 0; i < node.num_results(); ++i) live.Define(node.result(i), std::move(results[i]));
  }
  return live.Consume(graph.outputs());
}

absl::StatusOr<std::vector<Datum>> InterpretBody(const Node& owner, int body, absl::Span<const Datum> inputs) {
  ABSL_RETURN_IF_ERROR(Interruption::Check());
  const auto [supervisor, node] = Innermost();
  if (node != &owner) return Interpret(owner.body(body), inputs);
  ABSL_RETURN_IF_ERROR(supervisor->Enter(owner, body));
  return InterpretUnder(*supervisor, owner.body(body), inputs);
}

}  // namespace graphopt
