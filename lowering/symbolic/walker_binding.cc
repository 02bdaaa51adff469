// Binding the steps of a walker to new sizes.
#include <algorithm>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/eval/limit_checks.h"
#include "ir/graph/disputes.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/strided.h"
#include "ir/support/fork_gate.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/op_layouts.h"
#include "lowering/layout/reordering.h"
#include "lowering/passes.h"
#include "lowering/placement/transfers.h"
#include "lowering/runtime/collective_kernels.h"
#include "lowering/symbolic/walker.h"

namespace graphopt {
namespace {

bool HasStaticResults(const Node& node) {
  for (int i = 0; i < node.num_results(); ++i) {
    if (!node.result(i)->type().is_static()) return false;
  }
  return true;
}

// Such as the target of a Reshape or the scales of a Resize.
bool MayDecideSizes(const Value* operand) {
  return operand && operand->type().is_static() && CountOf(operand) <= Type::kMaxContents;
}

}  // namespace

void Walker::Retype(Slot& slot, Type type) {
  if (graph_->AssumeType(slot.value, std::move(type))) NoteNewType(slot);
}

void Walker::NoteNewType(Slot& slot) {
  const Type& type = slot.value->type();
  ++slot.version;
  if (!type.is_static()) return;
  slot.sizes.clear();
  slot.bytes = ElementSize(type.dtype);
  for (const Dim& dim : type.dims()) slot.bytes *= slot.sizes.emplace_back(dim.value());
  for (const auto& [axis, argument] : slot.planned->binds) {
    if (std::exchange(arguments_[argument], type.dim(axis).value()) != type.dim(axis).value()) ++arguments_version_;
  }
  if (const std::optional<SymbolicPlan::Part>& part = slot.planned->part) {
    Sizes whole = slot.sizes;
    whole[part->axis] = part->whole_length;
    const Sizes strides = StridesOf(whole, slot.value->layout());
    graph_->SetStridedLayout(slot.value, {ToDims(strides), part->start * strides[part->axis]});
  }
}

void Walker::Anticipate(absl::Span<const Datum> inputs) {
  const SettledDisputes settled;
  for (size_t i = 0; i < inputs.size(); ++i) Retype(slots_[i], TypeOf(inputs[i]));
  for (Step& step : steps_) {
    if (!(step.planned->kind == Kind::kSizes ? WorkOutSizes(step) : BindIfStale(step)).ok() || step.finds_sizes) return;
  }
}

absl::Status Walker::WorkOutSizes(Step& step) {
  if (step.bound_to == arguments_version_) return absl::OkStatus();
  for (Slot& slot : ResultsOf(step)) {
    const std::optional<Sizes> elements = EvaluateAll(*slot.planned->contents, arguments_);
    if (!elements) return Invalid(step.node->Describe(), ": a size overflows, or is divided by 0");
    Type type = slot.value->type();
    type.contents = ToDims(*elements);
    if (!graph_->AssumeType(slot.value, type) && step.bound_to != 0) continue;
    slot.own = Tensor::FromInts(type.dtype, type.sizes(), *elements);
    slot.memory = nullptr;
    ++slot.version;
  }
  step.bound_to = arguments_version_;
  return absl::OkStatus();
}

absl::Status Walker::BindIfStale(Step& step) {
  uint64_t versions = 1;
  for (const int operand : step.planned->operands) versions += operand == kNone ? 0 : slots_[operand].version;
  if (!step.pinned.empty()) {
    ABSL_ASSIGN_OR_RETURN(const bool has_changed, Repin(step));
    if (has_changed) step.bound_to = 0;
  }
  if (step.bound_to == versions) return absl::OkStatus();
  step.bound_to = 0;
  if (step.planned->kind == Kind::kControlFlow) {
    step.finds_sizes = true;
    step.way = Step::Way::kInterpreter;
    step.kernel = &(step.own_kernel = {"control flow"});
  } else {
    ABSL_RETURN_IF_ERROR(Infer(step));
    ABSL_RETURN_IF_ERROR(ChooseWay(step));
  }
  step.bound_to = versions;
  return absl::OkStatus();
}

absl::StatusOr<bool> Walker::Repin(Step& step) {
  bool has_changed = false;
  for (const int index : step.pinned) {
    ABSL_ASSIGN_OR_RETURN(const Tensor elements, Read(OperandOf(step, index)));
    Value* const last = step.node->operand(index);
    if (last->constant() && *last->constant() == elements) continue;
    step.bound_to = 0;
    has_changed = true;
    Builder builder(*graph_, step.node);
    graph_->SetOperand(*step.node, index, builder.Constant(Duplicate(elements)));
    // The operand keeps a use, or its producer might not compute it.
    last->constant() ? graph_->Erase(*last->producer()) : static_cast<void>(builder.Add(ops::Identity{}, last));
  }
  return has_changed;
}

// All nodes in a cluster have one shape, so none of them needs to be inferred.
absl::Status Walker::InferCluster(Step& step) {
  Dims dims(step.node->result()->type().rank(), 1);
  for (const Value* operand : step.node->operands()) {
    absl::StatusOr<Dims> both = BroadcastDims(dims, operand->type().dims());
    if (!both.ok()) return WithContext(step.node->Describe(), both.status());
    dims = *std::move(both);
  }
  for (Slot& result : ResultsOf(step)) Retype(result, {result.value->type().dtype, dims});
  return absl::OkStatus();
}

absl::Status Walker::Infer(Step& step) {
  if (const Step* twin = step.planned->twin == kNone ? nullptr : &steps_[step.planned->twin];
      twin && !twin->finds_sizes && twin->pinned.empty()) {
    const bool has_changed = graph_->InferLike(*step.node, *twin->node);
    for (Slot& result : ResultsOf(step)) {
      if (has_changed) NoteNewType(result);
    }
    return absl::OkStatus();
  }
  if (step.node->Is<Cluster>()) return InferCluster(step);
  const auto infer = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const bool has_changed, graph_->Reinfer(*step.node));
    for (Slot& result : ResultsOf(step)) {
      if (has_changed) NoteNewType(result);
    }
    step.finds_sizes = !HasStaticResults(*step.node);
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(infer());
  if (step.finds_sizes && step.pinned.empty()) {
    if (run_ == 0) return Unsupported("no values have been computed");
    for (int i = 0; i < step.node->num_operands(); ++i) {
      const Value* operand = step.planned->node->operand(i);
      if (MayDecideSizes(operand) && !ConstantOf(operand) && operand->layout().empty()) step.pinned.push_back(i);
    }
    ABSL_ASSIGN_OR_RETURN(const bool has_pinned, Repin(step));
    if (has_pinned) ABSL_RETURN_IF_ERROR(infer());
  }
  // For the other ops, the blocks' own limit is the first to be met.
  return step.node->op().def().cost ? CheckLimits(*step.node, plan_->around_.options->limits) : absl::OkStatus();
}

absl::Status Walker::ChooseWay(Step& step) {
  step.fallback.clear();
  // The layouts make these views at all sizes.
  const bool stays_view = std::exchange(step.way, Step::Way::kNotAtAll) == Step::Way::kView &&
                          !OperandOf(step, 0).is_known &&
                          (step.node->op().Has(kReshapes) || step.node->Is<ops::Transpose>());
  const auto is_empty = [](const Slot& slot) { return slot.bytes == 0; };
  if (!step.finds_sizes && std::ranges::all_of(ResultsOf(step), is_empty)) return absl::OkStatus();
  if (stays_view && !step.finds_sizes) {
    step.way = Step::Way::kView;
    return absl::OkStatus();
  }
  if (step.planned->kind == Kind::kCache) {
    step.way = Step::Way::kKernel;
    step.kernel = &(step.own_kernel = {"cache"});
    return absl::OkStatus();
  }
  if (step.planned->may_share_kernel) {
    const Step& twin = steps_[step.planned->twin];
    const bool has_kernel = twin.way == Step::Way::kKernel || twin.way == Step::Way::kView;
    if (has_kernel && twin.kernel->serves_twins && twin.pinned.empty()) return UseKernel(step, *twin.kernel);
  }
  absl::Status status = step.planned->support;
  if (status.ok() && !step.node->Is<ToDevice, ToHost>()) status = backend_->Supports(*step.node);
  if (!status.ok()) return FallBack(step, status);
  status = Compile(step);
  if (absl::IsUnimplemented(status)) return FallBack(step, status);
  return status.ok() ? status : WithContext(step.node->Describe(), status);
}

absl::Status Walker::Compile(Step& step) {
  const Node& node = *step.node;
  if (node.Is<ToDevice, ToHost>()) {
    step.own_kernel = TransferKernel(node, *device_);
  } else {
    ABSL_ASSIGN_OR_RETURN(step.own_kernel, backend_->Compile(node, step.weights));
  }
  if (!step.own_kernel.run) step.own_kernel.view_offsets.resize(node.num_results());
  return UseKernel(step, step.own_kernel);
}

absl::Status Walker::UseKernel(Step& step, const Kernel& kernel) {
  const Node& node = *step.node;
  step.kernel = &kernel;
  if (step.finds_sizes != static_cast<bool>(kernel.make_results)) return Unsupported("its sizes depend on values");
  step.way = kernel.run ? Step::Way::kKernel : (kernel.make_results ? Step::Way::kOwnResults : Step::Way::kView);
  step.pointers.assign(node.num_operands() + node.num_results() + 1, nullptr);
  step.are_buffers_new = true;
  step.read.clear();
  step.constants.clear();
  for (int i = 0; i < (step.way == Step::Way::kView ? 1 : node.num_operands()); ++i) {
    if (!node.operand(i) || std::ranges::count(kernel.unread, i) > 0) continue;
    Slot& operand = OperandOf(step, i);
    const Layout& layout = operand.value->layout();
    const auto in_layout = [&] { return Reordered(operand.own, {}, layout); };
    if (operand.bytes == 0) {
      step.pointers[i] = step.planned->is_on_device ? nullptr : &operand;
    } else if (!operand.is_known) {
      step.read.push_back(i);
    } else if (step.planned->is_on_device && !node.Is<ToDevice>()) {
      ABSL_ASSIGN_OR_RETURN(Device::Buffer buffer,
                            step.weights.Upload(*device_, operand.own, ToString(layout), in_layout));
      step.pointers[i] = buffer.get();
      step.constants.push_back(std::move(buffer));
    } else if (layout.empty()) {
      step.pointers[i] = MemoryOf(operand);
    } else {
      auto reordered = std::make_shared<Tensor>(step.weights.Get(operand.own, ToString(layout), in_layout));
      step.pointers[i] = reordered->mutable_data();
      step.constants.push_back(std::move(reordered));
    }
  }
  return absl::OkStatus();
}

absl::Status Walker::FallBack(Step& step, const absl::Status& reason) {
  const Node& node = *step.node;
  const bool has_empty =
      std::ranges::any_of(node.operands(), [](const Value* value) { return value && IsEmpty(value); });
  // A static node has had its chance to be taken apart, but at these sizes any other may find kernels.
  const bool may_find_kernels = !HasKnownSizes(*step.planned->node) && !has_empty &&
                                (HasDecomposition(node) || (!step.finds_sizes && !step.planned->support.ok() &&
                                                            !device_ && backend_->Supports(node).ok()));
  if (may_find_kernels) {
    if (!step.own_plan) {
      ABSL_ASSIGN_OR_RETURN(step.own_plan, plan_->around_.isolate(*step.planned->node));
    }
    step.way = Step::Way::kOwnPlan;
    step.kernel = &(step.own_kernel = {"a plan for each size"});
    return absl::OkStatus();
  }
  step.way = Step::Way::kInterpreter;
  step.kernel = &(step.own_kernel = {"interpreter"});
  // A static plan would have folded it.
  if (ResultsOf(step)[0].planned->follows_from_sizes || has_empty || IsCollective(node)) return absl::OkStatus();
  step.fallback = reason.message();
  if (plan_->around_.options->allow_fallback || !CountsAsFallback(node)) return absl::OkStatus();
  return FallbackRefusal(*backend_, absl::StrCat(node.Describe(), " (", reason.message(), ")"));
}

}  // namespace graphopt
