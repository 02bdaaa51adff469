// A static graph, ready to run: a flat list of steps, and a place for every value.
#pragma once

#include <memory>
#include <vector>

#include "graphopt/lowering/executable.h"
#include "ir/support/pool.h"
#include "lowering/runtime/arena.h"
#include "lowering/runtime/variable_store.h"

namespace graphopt {

class Plan {
 public:
  // Every node of `graph` is plannable, and has its layouts and transfers. The backend must outlive the plan.
  static absl::StatusOr<std::unique_ptr<Plan>> Build(std::unique_ptr<Graph> graph, const Backend& backend,
                                                     WeightCache& weights, int num_variables, bool allow_fallback);

  const PlanSummary& summary() const { return summary_; }
  // Of the arena and the outputs.
  int64_t HostBytes() const;
  // Gets the memory that a run needs.
  absl::Status Reserve(Arena& arena) const;
  // Runs the backend's kernels on zeros, on the host only for a short while, and reads the constants.
  absl::Status WarmUp(Arena& arena) const;
  void PrepareOutputs(absl::Span<const Datum> inputs, std::vector<Datum>& outputs) const;
  // `inputs` are tensors of the graph's input types. For `outputs`, see Executable::RunInto.
  absl::Status Run(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, VariableStore* variables, Arena& arena,
                   Profile* profile) const;

 private:
  friend class PlanBuilder;

  struct Place {
    // A block and an upload are on the device, and so is a variable if there is one.
    enum class Kind : uint8_t { kNowhere, kConstant, kArena, kInput, kOutput, kVariable, kBlock, kUpload };
    Kind kind = Kind::kNowhere;
    // A position in constants_ or uploads_, an offset into the arena, or the number of one of the others.
    int64_t index = 0;
    // Bytes from there.
    int64_t offset = 0;
  };
  struct Step {
    std::shared_ptr<const StepInfo> info;
    std::function<absl::Status(const Buffers&)> run;
    bool is_interpreted;
    // What Buffers has.
    int32_t fault_code;
    // Positions in places_. The results follow the operands, and the scratch memory follows those.
    size_t operands;
    size_t results;
    size_t scratch;

    // `pointers` has one for each of places_.
    absl::Status RunOn(void* const* pointers, bool are_new, void* fault) {
      return run({pointers + operands, pointers + results, pointers[scratch], are_new, fault, fault_code});
    }
  };
  // Of an output or a variable that no step writes in place. These follow the steps, in order.
  struct Copy {
    // Positions in places_.
    size_t from;
    size_t to;
    int64_t bytes;
    bool is_on_device;
  };
  struct Output {
    DType dtype;
    Sizes sizes;
  };
  // What one run at a time may use.
  struct Context {
    std::vector<Step> steps;
    // One for each of places_.
    std::vector<void*> pointers;
    // The generations of the arena and of the variables that they point into.
    std::pair<uint64_t, uint64_t> generations;
    // Whether every step has run since then.
    bool is_bound = false;
  };

  absl::StatusOr<Pool<Context>::Lease> TakeContext(Arena& arena, const VariableStore* variables) const;
  void PointAt(absl::Span<const Datum> inputs, const std::vector<Datum>& outputs, Context& context) const;
  absl::Status RunSteps(Context& context, Arena& arena, Profile* profile) const;
  absl::Status AwaitDevice(Arena& arena) const;

  std::unique_ptr<Graph> graph_;
  const Device* device_ = nullptr;
  int num_variables_ = 0;
  std::vector<Tensor> constants_;
  std::vector<Device::Buffer> uploads_;
  int64_t host_bytes_ = 0;
  Sizes block_bytes_;
  std::vector<Place> places_;
  // The positions in places_ that each run has to fill in.
  std::vector<size_t> external_;
  std::vector<Step> steps_;
  std::vector<Copy> copies_;
  std::vector<Output> outputs_;
  // By fault code, less 1.
  std::vector<std::string> faults_;
  // Whether the device may still be at work after the last step and copy.
  bool leaves_device_busy_ = false;
  PlanSummary summary_;
  mutable Pool<Context> contexts_;
};

// Whether `output` is a tensor of this type that may be written to.
bool CanHold(const Datum& output, DType dtype, const Sizes& sizes, absl::Span<const Datum> inputs);
// Makes it one, unless it is.
Tensor& PrepareOutput(DType dtype, const Sizes& sizes, absl::Span<const Datum> inputs, Datum& output);

}  // namespace graphopt
