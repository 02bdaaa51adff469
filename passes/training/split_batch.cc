// Follows the samples through a graph by the size of their axis, and sums across the ranks wherever that axis ends.
#include <algorithm>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/einsum.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/ir/ops/training.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/resolved.h"
#include "ir/ops/training/collectives.h"
#include "ir/support/hash_map.h"
#include "ir/types/symbols.h"
#include "passes/algebra/reshaping.h"
#include "passes/surgery/batch/lanes.h"
#include "passes/surgery/batch/mixing.h"
#include "passes/surgery/operation.h"
#include "passes/training/passes.h"

namespace graphopt {
namespace {

constexpr std::string_view kSplitBatch = "split-batch";

class BatchSplitter {
 public:
  BatchSplitter(Graph& graph, std::shared_ptr<Ranks> ranks, Value* marked, Value* first_sample, Value* has_samples)
      : graph_(graph),
        ranks_(std::move(ranks)),
        marked_(marked),
        first_sample_(first_sample),
        has_samples_(has_samples) {}

  absl::Status Run() {
    for (const Value* input : graph_.inputs()) {
      LearnSizes(input);
      if (!SampleAxes(input).empty()) roles_[input] = Role::kPart;
    }
    for (Node* node = graph_.first(); node;) {
      ABSL_ASSIGN_OR_RETURN(node, Visit(*node));
    }
    if (RoleOf(graph_.outputs().front()) == Role::kWhole) return absl::OkStatus();
    return Invalid("the batch cannot be shared among ranks, since the loss is no sum or mean over its samples");
  }

 private:
  enum class Role : uint8_t {
    // The same on all ranks as in one process.
    kWhole,
    // Follows from the number of this rank's samples.
    kSize,
    // Belongs to this rank's samples.
    kPart,
  };

  Role RoleOf(const Value* value) const {
    const auto found = roles_.find(value);
    return found == roles_.end() ? Role::kWhole : found->second;
  }

  bool Mentions(const Dim& dim) const { return std::ranges::count(SymbolsOf(dim), count_) > 0; }
  // Whether the sizes on all ranks add up to that of one process.
  bool AddsUp(const Dim& dim) const {
    const std::optional<Dim> each = DivideExactly(dim, count_);
    return each && !Mentions(*each);
  }

  void LearnSizes(const Value* value) {
    for (const Dim& dim : value->type().shape.value_or(Dims{})) {
      for (const Dim& symbol : SymbolsOf(dim)) {
        if (std::ranges::count(common_sizes_, symbol) == 0) common_sizes_.push_back(symbol);
      }
    }
  }

  // Those whose size follows from the number of samples, or else those whose size depends on the samples' values.
  Sizes SampleAxes(const Value* value) const {
    Sizes counted, unknown;
    for (int64_t axis = 0; const Dim& dim : value->type().shape.value_or(Dims{})) {
      const auto is_common = [&](const Dim& symbol) { return std::ranges::count(common_sizes_, symbol) > 0; };
      if (Mentions(dim)) counted.push_back(axis);
      if (!std::ranges::all_of(SymbolsOf(dim), is_common)) unknown.push_back(axis);
      ++axis;
    }
    return counted.empty() ? unknown : counted;
  }

  bool HoldsSamples(const Value* value) const {
    const Sizes axes = SampleAxes(value);
    if (axes.empty()) return false;
    const Dim& dim = value->type().dim(axes.front());
    return !Mentions(dim) || (axes.size() == 1 && AddsUp(dim));
  }

  // Returns the node to visit next.
  absl::StatusOr<Node*> Visit(Node& node) {
    Node* const next = node.next();
    Role role = Role::kWhole;
    for (const Value* operand : node.operands_and_captures()) role = std::max(role, RoleOf(operand));
    if (role == Role::kWhole) {
      for (const Value* result : node.results()) LearnSizes(result);
      return next;
    }
    Builder builder(graph_, &node);
    const bool is_about_sizes = role == Role::kSize || node.Is<ops::Shape, ops::Size>();
    if (!ComputesWithSize(node) && (is_about_sizes ? FollowSizes(node) : FollowSamples(node))) {
      if (node.Is<ops::KeyedDropout>()) KeyBySample(node, builder);
      ABSL_RETURN_IF_ERROR(Sign(node, builder));
      return next;
    }
    if (Value* total = OverAllRanks(node, builder).value()) {
      ABSL_RETURN_IF_ERROR(Sign(node, builder));
      ReplaceNode(graph_, node, {total});
      return next;
    }
    // The parts of a loss function can be followed.
    const absl::StatusOr<Values> results = Decompose(node, builder);
    if (!results.ok()) {
      return Invalid("the batch cannot be shared among ranks, since its samples meet in ", node.Describe(),
                     ", which is no sum or mean; train this model in one process");
    }
    for (Node* added : builder.added()) graph_.mutable_origin(*added) = node.origin();
    ReplaceNode(graph_, node, *results);
    return builder.added().empty() ? next : builder.added().front();
  }

  // Whether it takes for data a float that some rank's number of samples went into.
  bool ComputesWithSize(const Node& node) const {
    const auto is_size = [&](const Value* value) {
      return RoleOf(value) == Role::kSize && IsFloat(value->type().dtype);
    };
    const auto is_data = [&](const Value* value) {
      return value && RoleOf(value) != Role::kSize && !value->constant();
    };
    return node.op().Has(kElementwise) && std::ranges::any_of(node.operands(), is_size) &&
           std::ranges::any_of(node.operands(), is_data);
  }

  // The number of samples as a float, such as a mean is divided by.
  bool IsCount(const Node& node) const {
    if (!node.Is<ops::Cast, ops::CastLike>() || !IsFloat(node.result()->type().dtype)) return false;
    const std::optional<Dims>& contents = node.operand(0)->type().contents;
    return contents && contents->size() == 1 && AddsUp(contents->front());
  }

  bool FollowSizes(const Node& node) {
    if (IsCount(node)) return false;
    for (const Value* result : node.results()) {
      const std::optional<Dims>& contents = result->type().contents;
      const auto is_common = [&](const Dim& dim) {
        const auto is_known = [&](const Dim& symbol) {
          return symbol != count_ && std::ranges::count(common_sizes_, symbol) > 0;
        };
        return !dim.is_unknown() && std::ranges::all_of(SymbolsOf(dim), is_known);
      };
      if (contents && std::ranges::all_of(*contents, is_common)) continue;
      const bool has_samples = !SampleAxes(result).empty();
      if (has_samples && !HoldsSamples(result)) return false;
      roles_[result] = has_samples ? Role::kPart : Role::kSize;
    }
    return true;
  }

  // Whether the node keeps the size of that axis of its first operand, but not the samples along it apart.
  static bool Mixes(const Node& node, int64_t axis) {
    if (node.Is<ops::TrainingBatchNormalization>()) return axis == 1;
    if (const std::optional<ops::Reduction> reduction = ops::ResolveReduction(node))
      return Contains(reduction->axes, axis);
    if (node.Is<ops::Slice>() && node.operand(4) && Contains(batch::SlicedAxes(node).value_or(Sizes{axis}), axis))
      return std::ranges::any_of(KnownInts(node.operand(4)).value_or(Sizes{0}), [](int64_t step) { return step != 1; });
    // Indices along the samples count those of this rank.
    if (node.Is<ops::Concat, ops::Gather, ops::GatherElements, ops::ScatterElements, ops::Split>()) return false;
    return batch::WorkingAxis(node) == axis || WorksAlong(node, axis);
  }

  bool FollowSamples(const Node& node) {
    if (node.num_bodies() > 0) return false;
    // It only reads the element type of its second operand.
    if (node.Is<ops::CastLike>() && RoleOf(node.operand(0)) != Role::kPart)
      return RoleOf(node.operand(0)) == Role::kWhole || FollowSizes(node);
    const auto mixes = [&](int64_t axis) { return Mixes(node, axis); };
    if (RoleOf(node.operand(0)) == Role::kPart && std::ranges::any_of(SampleAxes(node.operand(0)), mixes)) return false;
    Values results = node.results();
    // Its statistics will be those of all ranks.
    if (node.Is<ops::TrainingBatchNormalization>()) results.resize(1);
    const auto is_fine = [&](const Value* result) { return result->num_uses() == 0 || HoldsSamples(result); };
    if (!std::ranges::all_of(results, is_fine)) return false;
    for (const Value* result : results) roles_[result] = Role::kPart;
    return true;
  }

  Expr Summed(Expr own) const {
    const Expr wide = IsFloat(own.dtype()) ? own.Widened() : own.CastTo(DType::kFloat64);
    return (wide * Expr(own.builder(), has_samples_).CastTo(wide.dtype()))
        .Apply(ops::AllReduce{ranks_})
        .CastTo(own.dtype());
  }

  // What the node gives for the whole batch, if it sums up the samples.
  Expr OverAllRanks(const Node& node, Builder& b) const {
    const Expr x(b, node.operand(0));
    const auto own = [&] { return Expr(b, b.Copy(node, node.operands_and_captures())[0]); };
    if (IsCount(node)) return Summed(own());
    if (node.Is<ops::MatMul, ops::Einsum>() || (node.Is<ops::Gemm>() && !node.operand(2))) {
      const auto is_part = [&](const Value* operand) { return RoleOf(operand) == Role::kPart; };
      return std::ranges::all_of(node.operands(), is_part) && node.result()->type().is_ranked() &&
                     SampleAxes(node.result()).empty()
                 ? Summed(own())
                 : Expr();
    }
    const std::optional<ops::Reduction> reduction = ops::ResolveReduction(node);
    const auto is_reduced = [&](int64_t axis) { return Contains(reduction->axes, axis); };
    if (!reduction || RoleOf(x.value()) != Role::kPart || !std::ranges::all_of(SampleAxes(x.value()), is_reduced))
      return {};
    if (node.Is<ops::ReduceSum, ops::ReduceSumSquare, ops::ReduceL1>()) return Summed(own());
    if (node.Is<ops::ReduceL2>())
      return Summed(x.Apply(ops::ReduceSumSquare{reduction->keepdims}, reduction->axes)).Apply(ops::Sqrt{});
    if (!node.Is<ops::ReduceMean>()) return {};
    const Expr sum = Summed(x.Sum(reduction->axes, reduction->keepdims));
    return sum / Summed(x.Count(reduction->axes));
  }

  // Positions then count from the start of the whole batch.
  void KeyBySample(Node& dropout, Builder& b) {
    const Expr elements = Expr(b, dropout.operand(0)).Apply(ops::Size{});
    const Expr each = elements / Expr(b, marked_).Shape({0});
    const Expr first = each * Expr(b, first_sample_);
    graph_.SetOperand(dropout, 1, Concatenate({Expr(b, dropout.operand(1)).Flattened(), first}).value());
  }

  absl::Status Sign(const Node& node, const Builder& builder) {
    for (Node* added : builder.added())
      graph_.mutable_origin(*added) = {.sources = node.origin().sources, .rule = std::string(kSplitBatch)};
    return builder.status().ok() ? absl::OkStatus() : WithContext(node.Describe(), builder.status());
  }

  Graph& graph_;
  std::shared_ptr<Ranks> ranks_;
  Value* marked_;
  Value* first_sample_;
  Value* has_samples_;
  // The number of this rank's samples.
  Dim count_ = marked_->type().dim(0);
  // It, and the symbols that are the same on all ranks.
  Dims common_sizes_;
  HashMap<const Value*, Role> roles_;
};

}  // namespace

absl::Status MarkSamples(Graph& graph, const std::vector<int>& inputs) {
  for (const Value* input : graph.inputs()) {
    Type type = input->type();
    if (std::ranges::count(inputs, input->index()) == 0) continue;
    type.shape->front() = AsPositive(InputSymbol("samples", inputs.front(), 0));
    graph.SetInputType(input->index(), std::move(type));
  }
  graph.AddInput(std::string(kFirstSample), {DType::kInt64, Dims{}});
  graph.AddInput(std::string(kHasSamples), {DType::kFloat32, Dims{}});
  return graph.ReinferAll().status();
}

Pass SplitBatchPass(std::shared_ptr<Ranks> ranks, int input) {
  return Required({std::string(kSplitBatch), "With several ranks, makes each sum over the samples one over all ranks.",
                   [ranks = std::move(ranks), input](Graph& graph, PassManager&) -> absl::StatusOr<bool> {
                     if (graph.is_body()) return false;
                     ABSL_ASSIGN_OR_RETURN(Value* const first_sample, FindInput(graph, kFirstSample));
                     ABSL_ASSIGN_OR_RETURN(Value* const has_samples, FindInput(graph, kHasSamples));
                     if (graph.inputs()[input]->type().dim(0).is_static())
                       return Invalid("the batch cannot be shared among ranks, since the model fixes its size");
                     ABSL_RETURN_IF_ERROR(
                         BatchSplitter(graph, ranks, graph.inputs()[input], first_sample, has_samples).Run());
                     return true;
                   }});
}

}  // namespace graphopt
