// A static graph, ready to run: a flat list of steps, and a place for every value.
#pragma once

#include <memory>
#include <vector>

#include "graphopt/lowering/executable.h"
#include "lowering/pool.h"

namespace graphopt {

// The memory of one run. It grows to the largest plan that it serves.
class Arena {
 public:
  char* Reserve(int64_t bytes);

 private:
  Tensor memory_;
};

class Plan {
 public:
  // Every node of `graph` is plannable and has its layouts.
  static absl::StatusOr<std::unique_ptr<Plan>> Build(std::unique_ptr<Graph> graph, const Backend& backend,
                                                     WeightCache& weights, bool allow_fallback);

  const PlanSummary& summary() const { return summary_; }
  // Does what the first run would otherwise have to.
  void WarmUp(Arena& arena) const;
  // `inputs` are tensors of the graph's input types. For `outputs`, see Executable::RunInto.
  absl::Status Run(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, Arena& arena, Profile* profile) const;

 private:
  friend class PlanBuilder;

  struct Place {
    enum class Kind : uint8_t { kNowhere, kConstant, kArena, kInput, kOutput };
    Kind kind = Kind::kNowhere;
    // A position in constants_, an offset into the arena, or the number of an input or output.
    int64_t index = 0;
    // Bytes from there.
    int64_t offset = 0;
  };
  struct Step {
    std::shared_ptr<const StepInfo> info;
    std::function<absl::Status(const Buffers&)> run;
    // Positions in places_. The results follow the operands, and the scratch memory follows those.
    size_t operands;
    size_t results;
    size_t scratch;
  };
  struct Output {
    DType dtype;
    Sizes sizes;
    // Where to copy it from, if no step writes it in place: a position in places_.
    std::optional<size_t> source;
  };
  // What one run at a time may use.
  struct Context {
    std::vector<Step> steps;
    // One for each of places_.
    std::vector<void*> pointers;
    const char* arena = nullptr;
  };

  Pool<Context>::Lease TakeContext(Arena& arena) const;

  std::unique_ptr<Graph> graph_;
  std::vector<Tensor> constants_;
  std::vector<Place> places_;
  // The positions in places_ that each run has to fill in.
  std::vector<size_t> external_;
  std::vector<Step> steps_;
  std::vector<Output> outputs_;
  PlanSummary summary_;
  mutable Pool<Context> contexts_;
};

// Makes `output` a tensor of this type that may be written to, unless it is one already.
Tensor& PrepareOutput(DType dtype, const Sizes& sizes, absl::Span<const Datum> inputs, Datum& output);

// Whether running `node` on the interpreter is what CompileOptions::allow_fallback forbids.
bool CountsAsFallback(const Node& node);

}  // namespace graphopt
