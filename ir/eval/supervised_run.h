// The reference interpreter, for a caller that needs to see inside a run.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

using NodeVisitor = absl::FunctionRef<void(const Node&, absl::Span<const Datum> operands, std::vector<Datum>& results)>;

// Like Interpret, but `visit` sees each node of `graph` itself that runs, and may change its results.
absl::StatusOr<std::vector<Datum>> InterpretVisiting(const Graph& graph, absl::Span<const Datum> inputs,
                                                     NodeVisitor visit);

// Stands between a run and each of its nodes, those of bodies too.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  // In place of Evaluate, which it may call.
  virtual absl::StatusOr<std::vector<Datum>> Run(const Node& node, absl::Span<const Datum> operands) = 0;
  // Before each run of a body.
  virtual absl::Status Enter(const Node& /*owner*/, int /*body*/) { return absl::OkStatus(); }
};

absl::StatusOr<std::vector<Datum>> InterpretUnder(Supervisor& supervisor, const Graph& graph,
                                                  absl::Span<const Datum> inputs);

// Runs a body of `owner`, under the supervisor that is running that node, if one is.
absl::StatusOr<std::vector<Datum>> InterpretBody(const Node& owner, int body, absl::Span<const Datum> inputs);

}  // namespace graphopt
