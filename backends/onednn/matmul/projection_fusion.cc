// The Projections op, and the pass that finds its parts.
#include <algorithm>
#include <ranges>

#include "backends/onednn/algorithms.h"
#include "backends/onednn/matmul/projections.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/edit.h"
#include "ir/graph/only_user.h"
#include "ir/support/hash_map.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/attention.h"

namespace graphopt::onednn {
namespace {

using enum Projections::Operand;

constexpr std::string_view kFuseProjections = "fuse-projections";
// With their activations, so many stay in a node's WeightCache.

bool IsProjectionOf(const Node& node, const Value* x) {
  const bool is_packed = node.Is<FusedBlockMatMul>() || (node.Is<FusedMatMul>() && node.op().RunsOn<Panels>());
  if (!is_packed || node.operand(kInput) != x) return false;
  const Tensor* weights = node.operand(kWeights)->constant();
  const Value* bias = node.operand(kBias);
  return weights && weights->rank() == 2 && (!bias || bias->constant()) && !node.operand(kResidual);
}

// The RotaryEmbedding that is all that reads a product, as it is or split into heads. Null if there is none.
const Node* RotationOf(const Node& product) {
  const Dims& flat = product.result()->type().dims();
  const Value* heads = product.result();
  const Node* user = OnlyUser(heads);
  if (flat.size() == 3 && user && user->Is<ops::Reshape>()) {
    const Dims& split = user->result()->type().dims();
    user = OnlyUser(heads = user->result());
    if (split.size() != 4 || split[0] != flat[0] || !user) return nullptr;
    // One token needs no Transpose.
    if (flat[1] != 1 || split[2] != 1) {
      const auto* transpose = user->As<ops::Transpose>();
      if (split[1] != flat[1] || !transpose || transpose->perm != Sizes{0, 2, 1, 3}) return nullptr;
      user = OnlyUser(heads = user->result());
    }
  }
  if (flat.size() != 3 || !user || !user->Is<ops::RotaryEmbedding>() || user->operand(0) != heads ||
      !HasKernel(*user).ok())
    return nullptr;
  const Dim size = HeadDims(heads, user->As<ops::RotaryEmbedding>()->num_heads)[3];
  const Dims& table = user->operand(1)->type().dims();
  const bool fits =
      size.is_static() && table[2] * 2 == size && table[1] == flat[1] && (table[0] == 1 || table[0] == flat[0]);
  return fits && user->operand(2)->type().dims() == table ? user : nullptr;
}

// The products of one tensor. The fused node takes the place of the first.
class Group {
 public:
  // By the ids of the nodes that there were before any group was fused.
  using Positions = HashMap<uint64_t, size_t>;

  Group(Value* x, const Positions& positions) : positions_(&positions), operands_(kFirstPart) {
    for (const Use& use : x->uses()) {
      if (use.index() == kInput && IsProjectionOf(use.user(), x)) products_.push_back(&use.user());
    }
    std::ranges::sort(products_, {}, [&](const Node* node) { return positions.at(node->id()); });
    products_.resize(std::min(products_.size(), Projections::kMostParts));
    operands_[kRows] = x;
    TakeNormalization(x);
    for (const Node* product : products_) {
      if (const auto* op = product->As<FusedMatMul>()) op_.parts.push_back({op->transposes_weights, op->activation});
      if (const auto* op = product->As<FusedBlockMatMul>()) op_.parts.push_back({true, op->activation, 0, op->product});
      for (const int operand : {kWeights, kBias, kBlockScales, kBlockZeros})
        operands_.push_back(product->operand(operand));
      rotations_.push_back(TakeRotation(*product));
    }
    if (products_.size() == 2) TakeGate();
  }

  absl::StatusOr<bool> Fuse(Graph& graph, PassManager& manager) {
    if (products_.size() < 2 && !operands_[kScale]) return false;
    for (const Value* operand : operands_) {
      if (operand && operand->constant() && !ComesBefore(operand))
        graph.MoveBefore(*operand->producer(), graph.first());
    }
    Edit edit(manager, graph, products_.front(), kFuseProjections);
    const Values results = edit.builder().AddNode({op_, operands_, gate_ ? 1 : static_cast<int>(products_.size())});
    Edit::Replacements replacements;
    if (gate_) replacements.emplace_back(gate_->result(), results[0]);
    for (size_t i = 0; !gate_ && i < products_.size(); ++i) {
      replacements.emplace_back(
          rotations_[i] ? rotations_[i]->result() : products_[i]->result(),
          rotations_[i] ? AsHeads(results[i], rotations_[i]->result(), edit.builder()) : results[i]);
    }
    return edit.Commit(std::move(replacements));
  }

 private:
  // Whether it is known to be there before the first product.
  bool ComesBefore(const Value* value) const {
    if (!value->producer()) return true;
    const auto found = positions_->find(value->producer()->id());
    return found != positions_->end() && found->second < positions_->at(products_.front()->id());
  }

  static Value* AsHeads(Value* flat, const Value* like, Builder& b) {
    if (like->type().rank() == 3) return flat;
    const int64_t size = like->type().dim(3).value(), heads = flat->type().dim(2).value() / size;
    return b.Add(ops::Transpose{{0, 2, 1, 3}}, b.Add(ops::Reshape{}, flat, b.Ints({0, 0, heads, size})));
  }

  void TakeNormalization(const Value* x) {
    const Node* norm = x->producer();
    if (!norm || !norm->Is<ops::LayerNormalization, ops::RMSNormalization>() || x->index() != 0) return;
    const auto* layer = norm->As<ops::LayerNormalization>();
    const int64_t axis = layer ? layer->axis : norm->As<ops::RMSNormalization>()->axis;
    if (axis != x->type().rank() - 1 || x->num_uses() != std::ssize(products_) || !x->type().dim(-1).is_static())
      return;
    const auto is_static = [](const Value* operand) { return !operand || operand->type().is_static(); };
    if (!std::ranges::all_of(norm->operands().subspan(1), is_static) || !HasKernel(*norm).ok()) return;
    op_.epsilon = layer ? layer->epsilon : norm->As<ops::RMSNormalization>()->epsilon;
    op_.subtracts_mean = layer != nullptr;
    std::ranges::copy(norm->operands(), operands_.begin());
  }

  const Node* TakeRotation(const Node& product) {
    const Node* rotation = RotationOf(product);
    if (!rotation) return nullptr;
    const auto is_ready = [&](const Value* table) { return table->constant() || ComesBefore(table); };
    const absl::Span<Value* const> tables = rotation->operands().subspan(1);
    if (!std::ranges::all_of(tables, is_ready)) return nullptr;
    if (operands_[kCosines] && (operands_[kCosines] != tables[0] || operands_[kSines] != tables[1])) return nullptr;
    std::ranges::copy(tables, operands_.begin() + kCosines);
    op_.parts.back().head_size = 2 * tables[0]->type().dim(2).value();
    return rotation;
  }

  void TakeGate() {
    const Value *first = products_[0]->result(), *second = products_[1]->result();
    const Node* user = OnlyUser(first);
    // Both must cut their work into the same shares.
    const auto cut = [](const Projections::Part& part) {
      return part.blocks ? std::pair(part.blocks->format.block_size, part.blocks->rounds_rows) : std::pair(0L, false);
    };
    op_.gates = cut(op_.parts[0]) == cut(op_.parts[1]) && user && user == OnlyUser(second) && user->Is<ops::Mul>() &&
                first->type().dims() == second->type().dims();
    if (op_.gates) gate_ = user;
  }

  const Positions* positions_;
  std::vector<Node*> products_;
  // For each product; null if it is not rotated here.
  std::vector<const Node*> rotations_;
  const Node* gate_ = nullptr;
  Projections op_;
  Values operands_;
};

absl::StatusOr<bool> FuseProjections(Graph& graph, PassManager& manager) {
  Group::Positions positions;
  std::vector<Node*> firsts;
  HashSet<const Value*> seen;
  for (Node& node : graph.nodes()) {
    positions.emplace(node.id(), positions.size());
    if (IsProjectionOf(node, node.operand(0)) && seen.insert(node.operand(0)).second) firsts.push_back(&node);
  }
  bool changed = false;
  // From the end, so that what a group reads has not been replaced.
  for (const Node* first : firsts | std::views::reverse) {
    ABSL_ASSIGN_OR_RETURN(const bool fused, Group(first->operand(0), positions).Fuse(graph, manager));
    changed |= fused;
  }
  return changed;
}

}  // namespace

void Projections::Fields(FieldVisitor& f) {
  f("epsilon", epsilon), f("subtracts_mean", subtracts_mean), f("gates", gates);
  for (size_t i = 0; i < parts.size(); ++i) {
    f(absl::StrCat("transposes_weights_", i), parts[i].transposes_weights);
    parts[i].activation.Fields(f, absl::StrCat("activation_", i));
    f(absl::StrCat("head_size_", i), parts[i].head_size);
    if (std::optional<ops::BlockMatMul>& blocks = parts[i].blocks) blocks->Fields(f, absl::StrCat("_", i));
  }
}

absl::Status Projections::Infer(InferContext& c) const {
  for (int i = 0; i < c.num_results(); ++i) {
    const Dims& weights = c.dims(WeightsOf(i));
    const bool transposes = parts[i].transposes_weights;
    const std::optional<ops::BlockMatMul>& blocks = parts[i].blocks;
    if (c.type(kRows).dim(-1).Equals(blocks ? blocks->format.depth : weights[transposes ? 1 : 0]) == Answer::kNo) {
      return Invalid(c.type(kRows).ToString(), " cannot be multiplied by ", ToString(weights));
    }
    c.results()[i] = {c.dtype(kRows), c.dims(kRows)};
    c.results()[i].shape->back() = weights[transposes ? 0 : 1];
  }
  return absl::OkStatus();
}

void Projections::Cost(CostContext& c) const {
  for (size_t i = 0; i < parts.size(); ++i)
    c.AddProducts(c.dims(kRows), {c.dims(WeightsOf(i))[parts[i].transposes_weights ? 0 : 1]});
}

absl::StatusOr<Values> Projections::Decompose(const Node& node, Builder& b) const {
  Value* x = node.operand(kRows);
  if (node.operand(kScale)) {
    x = subtracts_mean
            ? b.Add(ops::LayerNormalization{.epsilon = epsilon}, x, node.operand(kScale), node.operand(kShift))
            : b.Add(ops::RMSNormalization{.epsilon = epsilon}, x, node.operand(kScale));
  }
  Values results;
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto& [transposes, activation, head_size, blocks] = parts[i];
    const auto operand = [&](int index) { return node.operand(WeightsOf(i) + index); };
    Value* weights = operand(0);
    Value*& result = results.emplace_back(
        blocks ? b.Add(FusedBlockMatMul{*blocks, activation}, x, weights, operand(1), nullptr, operand(2), operand(3))
               : b.Add(FusedMatMul{transposes, activation}, x, weights, operand(1)));
    if (head_size == 0) continue;
    const int64_t heads = weights->type().dim(transposes ? 0 : 1).value() / head_size;
    result = b.Add(ops::RotaryEmbedding{.num_heads = heads}, result, node.operand(kCosines), node.operand(kSines));
  }
  return gates ? Values{b.Add(ops::Mul{}, results[0], results[1])} : results;
}

Pass FuseProjectionsPass() {
  return {std::string(kFuseProjections),
          "Makes one step of a normalization, the products of its result, and their rotation or gate.",
          FuseProjections};
}

}  // namespace graphopt::onednn
