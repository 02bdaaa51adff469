// One run at a time of a symbolic plan.
//
// A walker has its own copy of the graph, whose types are the static ones of its last run. A step whose operands have
// the types that they had then only runs its kernel. Any other is bound first: its node is inferred again, which also
// checks the sizes, and the backend makes a kernel for it from what the node's WeightCache still holds.
#pragma once

#include <vector>

#include "lowering/runtime/arena.h"
#include "lowering/symbolic/blocks.h"
#include "lowering/symbolic/symbolic_plan.h"

namespace graphopt {

class Walker {
 public:
  explicit Walker(const SymbolicPlan& plan);

  absl::Status Run(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, Profile* profile);
  void Anticipate(absl::Span<const Datum> inputs);
  // Of the last run.
  PlanSummary Summary();

 private:
  using Kind = SymbolicPlan::Step::Kind;
  static constexpr int kNone = SymbolicPlan::kNone;

  struct Slot {
    const SymbolicPlan::Slot* planned;
    Value* value;
    // Rises whenever its type or its strides change.
    uint64_t version = 1;
    Sizes sizes;
    int64_t bytes = 0;
    // Of the output that it is computed in, and the version of the arguments that they are for.
    std::optional<Sizes> output_sizes;
    uint64_t output_version = 0;
    // Its elements, if they are a whole tensor: an input's, or `own`.
    const Tensor* tensor = nullptr;
    // A constant, or else the elements that a step has given in this run.
    Tensor own;
    // Whether `own` is the same for as long as `version` is, and so may be copied to the device.
    bool is_known = false;
    // An address or a device's handle. For a `tensor` it is null until that is read.
    void* memory = nullptr;
    // What holds `memory`, if the walker does, and the run in which it last got that.
    Block* block = nullptr;
    uint64_t placed_in = 0;
  };

  struct Step {
    // How it runs at its present sizes.
    enum class Way : uint8_t { kNotAtAll, kView, kKernel, kOwnResults, kOwnPlan, kInterpreter };

    const SymbolicPlan::Step* planned;
    Node* node;
    WeightCache weights;
    // The sum of the versions of its operands when it was bound, or 0.
    uint64_t bound_to = 0;
    Way way = Way::kNotAtAll;
    // Its own, or its twin's.
    const Kernel* kernel = nullptr;
    Kernel own_kernel;
    std::string fallback;
    // Whether its results have the sizes that it gives them, and not inferred ones.
    bool finds_sizes = false;
    // What Buffers points into, and the operands for which each run fills that in.
    std::vector<void*> pointers;
    std::vector<int> read;
    std::vector<std::shared_ptr<const void>> constants;
    bool are_buffers_new = true;
    uint64_t bound_blocks = 0;
    // The operands whose elements decide its sizes. In `node`, constants stand for them.
    std::vector<int> pinned;
    GraphRunner own_plan;
    std::shared_ptr<const StepInfo> info;
  };

  Slot& OperandOf(const Step& step, int index) { return slots_[step.planned->operands[index]]; }
  absl::Span<Slot> ResultsOf(const Step& step) {
    return absl::MakeSpan(slots_).subspan(step.planned->first_result, step.node->num_results());
  }

  // walker.cc
  absl::Status RunSteps();
  absl::Status RunStep(Step& step);
  absl::Status RunKernel(Step& step);
  absl::Status RunOnTensors(Step& step);
  absl::Status AppendToCache(Step& step);
  absl::Status AmendCache(Step& step);
  absl::Status AwaitDevice();
  const std::shared_ptr<const StepInfo>& InfoOf(Step& step);

  // walker_binding.cc
  void Retype(Slot& slot, Type type);
  void NoteNewType(Slot& slot);
  absl::Status WorkOutSizes(Step& step);
  absl::Status BindIfStale(Step& step);
  absl::StatusOr<bool> Repin(Step& step);
  absl::Status InferCluster(Step& step);
  absl::Status Infer(Step& step);
  absl::Status ChooseWay(Step& step);
  absl::Status Compile(Step& step);
  absl::Status UseKernel(Step& step, const Kernel& kernel);
  absl::Status FallBack(Step& step, const absl::Status& reason);

  // walker_memory.cc
  static void* MemoryOf(Slot& slot);
  absl::Status Place(Slot& slot, bool is_on_device);
  absl::Status Allocate(Slot& slot, int64_t bytes, bool is_on_device);
  void TakeOverOperands(const Step& step);
  absl::StatusOr<Tensor> Read(Slot& slot);
  absl::Status Write(Slot& slot, Tensor tensor, bool is_new);
  void Keep(Slot& slot, Tensor tensor);
  absl::Status DeliverOutputs();

  const SymbolicPlan* plan_;
  const Backend* backend_;
  const Device* device_;
  std::unique_ptr<Graph> graph_;
  std::vector<Slot> slots_;
  std::vector<Step> steps_;
  // Of the plan's formulas, and a number that rises whenever one changes.
  Sizes arguments_;
  uint64_t arguments_version_ = 1;
  Blocks on_host_;
  Blocks on_device_;
  // For the word in which a device reports a fault.
  Arena arena_;

  // Of the present run.
  uint64_t run_ = 0;
  int now_ = 0;
  absl::Span<const Datum> inputs_;
  std::vector<Datum>* outputs_ = nullptr;
  Profile* profile_ = nullptr;
  bool may_have_faulted_ = false;
  // The tensors that steps have given, each with the slot that it is the `own` of.
  std::deque<std::pair<Slot*, Block>> kept_;
};

}  // namespace graphopt
