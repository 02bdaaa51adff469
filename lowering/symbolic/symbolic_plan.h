// A graph whose dims may be symbols, ready to run at any sizes. A run walks its steps, and binds each to the sizes that
// its operands have by then; see walker.h.
#pragma once

#include <atomic>
#include <limits>
#include <memory>
#include <vector>

#include "graphopt/lowering/executable.h"
#include "ir/support/pool.h"
#include "ir/types/dim_formula.h"
#include "lowering/runtime/bodies.h"

namespace graphopt {

class Walker;

class SymbolicPlan {
 public:
  // All of these outlive the plan.
  struct Surroundings {
    const Backend* backend;
    const WeightCache* weights;
    const CompileOptions* options;
    // Gives a node a static plan of its own for each set of shapes.
    std::function<absl::StatusOr<GraphRunner>(const Node&)> isolate;
    // Gets the summary after the first run, which is when the kernels are known.
    std::function<void(const PlanSummary&)> report;
  };

  // Every value of `graph` is a tensor of known rank, and has its layout and transfers. Its bodies are compiled.
  static absl::StatusOr<std::unique_ptr<SymbolicPlan>> Build(std::unique_ptr<Graph> graph, Surroundings surroundings);
  SymbolicPlan();
  ~SymbolicPlan();
  SymbolicPlan(const SymbolicPlan&) = delete;
  SymbolicPlan& operator=(const SymbolicPlan&) = delete;

  // `inputs` are tensors of the graph's input types. For `outputs`, see Executable::RunInto.
  absl::Status Run(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, Profile* profile) const;
  // Binds the steps to such inputs, up to the first that fails or whose sizes depend on values.
  void Anticipate(absl::Span<const Datum> inputs) const;

 private:
  friend class SymbolicPlanBuilder;
  friend class Walker;
  static constexpr int kForever = std::numeric_limits<int>::max();
  static constexpr int kNone = -1;

  // Where a value with a strided layout lies in a Concat's result or a Split's operand.
  struct Part {
    int64_t axis;
    int64_t start;
    int64_t whole_length;
    // The slot of the Concat's result.
    int whole = kNone;
  };
  // There is one for each value.
  struct Slot {
    const Value* value;
    // The last step that reads it.
    int last_use = kNone;
    bool is_on_device = false;
    // Whether the sizes of the inputs decide its elements.
    bool follows_from_sizes = false;
    // The axes whose sizes become arguments of the formulas, with the positions of those.
    std::vector<std::pair<int, int>> binds;
    // Of a result of a step of kSizes.
    std::optional<std::vector<DimFormula>> contents;
    std::optional<Part> part;
    // The output whose memory it is computed in, and the sizes of that.
    int output = kNone;
    std::vector<DimFormula> output_sizes;
  };
  struct Step {
    // The results of a step of kSizes are worked out from formulas, and its operands are not needed.
    enum class Kind : uint8_t { kKernel, kSizes, kCache, kControlFlow };
    Kind kind;
    const Node* node;
    // Slots, of the captures too.
    std::vector<int> operands;
    int first_result;
    // OK, or why the backend will have no kernel for it at any size.
    absl::Status support;
    bool is_on_device = false;
    // An earlier step that is the same to inference at all sizes, as most of a model's layers are.
    int twin = kNone;
    // Whether a kernel that serves twins serves these two.
    bool may_share_kernel = false;
  };

  std::unique_ptr<Graph> graph_;
  Surroundings around_;
  // Those of the inputs come first, and then those of each node's results.
  std::vector<Slot> slots_;
  std::vector<Step> steps_;
  std::vector<int> outputs_;
  int num_arguments_ = 0;
  mutable Pool<std::unique_ptr<Walker>> walkers_;
  mutable std::atomic_flag is_reported_;
};

// Whether the op is defined in terms of others.
bool HasDecomposition(const Node& node);

}  // namespace graphopt
