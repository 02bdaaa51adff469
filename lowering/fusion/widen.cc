// Each node is rebuilt between Casts to float32 and back. A node that reads the result of such a Cast back takes its
// operand instead, so that only the Casts at the edges stay in use.
#include <algorithm>
#include <numeric>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/lowering/backend_passes.h"
#include "ir/support/hash_map.h"
#include "ir/types/float_limits.h"
#include "ir/types/numeric.h"

namespace graphopt {
namespace {

constexpr std::string_view kWidenName = "widen-floats";

bool IsNarrow(const Value* value) {
  return value && (value->type().dtype == DType::kFloat16 || value->type().dtype == DType::kBfloat16);
}

// Whether the node means the same on wider operands.
bool CanWiden(const Node& node) {
  const auto is_tensor = [](const Value* value) { return !value || value->type().is_tensor(); };
  const auto* cast = node.As<ops::Cast>();
  return node.num_bodies() == 0 && !node.op().Has(kQuantizes) && !node.Is<ops::CastLike>() &&
         node.op().name() != "BitCast" && (!cast || cast->to == DType::kFloat32 || cast->to == DType::kFloat64) &&
         std::ranges::all_of(node.operands(), is_tensor) && std::ranges::all_of(node.results(), is_tensor);
}

// For each narrow tensor, which is kept so that no other gets its identity, the wide one. Bodies share these.
using Weights = HashMap<const void*, std::pair<Tensor, Tensor>>;

// Of a 16-bit type, by their bits.
std::vector<float> AllValuesOf(DType dtype) {
  std::vector<uint16_t> bits(size_t{1} << 16U);
  std::iota(bits.begin(), bits.end(), 0);
  std::vector<double> values(bits.size());
  LoadElements(dtype, bits.data(), 1, std::ssize(bits), values.data());
  return {values.begin(), values.end()};
}

Tensor Widened(const Tensor& narrow, Weights& weights) {
  if (narrow.is_splat()) return Tensor::Splat(Tensor::Scalar(DType::kFloat32, narrow.DoubleAt(0)), narrow.sizes());
  if (narrow.num_elements() == 0) return {DType::kFloat32, narrow.sizes()};
  const auto [entry, is_new] = weights.try_emplace(narrow.identity());
  Tensor& wide = entry->second.second;
  if (is_new) {
    entry->second = {narrow, Tensor(DType::kFloat32, narrow.sizes())};
    static const std::vector<float> kFloat16 = AllValuesOf(DType::kFloat16), kBfloat16 = AllValuesOf(DType::kBfloat16);
    const std::vector<float>& values = narrow.dtype() == DType::kFloat16 ? kFloat16 : kBfloat16;
    const auto* bits = static_cast<const uint16_t*>(narrow.data());
    for (float& element : wide.mutable_values<float>()) element = values[*bits++];
  }
  return wide.Reshaped(narrow.sizes());
}

// What hides a key in the float16 mask of a standard Attention must hide it in `wide` too.
Value* WithSameKeysHidden(const Node& node, Value* wide, Builder& b) {
  if (!node.As<ops::Attention>()->is_standard() || node.operand(kMask)->type().dtype != DType::kFloat16) return wide;
  const auto limit = [&](DType dtype) { return b.ScalarLike(wide, ops::Attention::HidingLimit(dtype)); };
  return b.Add(ops::Where{}, b.Add(ops::Equal{}, wide, limit(DType::kFloat16)), limit(DType::kFloat32), wide);
}

class Widener {
 public:
  Widener(Graph& graph, Weights& weights) : graph_(&graph), weights_(&weights) {}

  bool Run() {
    bool changed = false;
    for (Node& node : graph_->nodes()) {
      for (int i = 0; i < node.num_bodies(); ++i) changed |= Widener(graph_->mutable_body(node, i), *weights_).Run();
      if (node.num_bodies() > 0) changed |= graph_->PruneCaptures(node);
      if (std::ranges::any_of(node.operands(), IsNarrow) && CanWiden(node) && Gains(node)) changed |= Widen(node);
    }
    for (Node* node = graph_->last(); node;) {
      Node& current = *std::exchange(node, node->previous());
      if (current.Is<ops::Cast, ops::Constant>() && !current.is_used()) {
        graph_->Erase(current);
        changed = true;
      }
    }
    return changed;
  }

 private:
  // An op that computes nothing is not worth a Cast of its own.
  bool Gains(const Node& node) const {
    return !node.Is<ops::Cast, ops::Identity, ops::Shape, ops::Size>() || wide_.contains(node.operand(0));
  }

  Value* AddCast(Value* value, DType to, Node& before) {
    Value* cast = Builder(*graph_, &before).Add(ops::Cast{to}, value);
    graph_->SetName(cast, value->name());
    graph_->mutable_origin(*cast->producer()).rule = kWidenName;
    return cast;
  }

  Value* Wide(Value* value, Node& before) {
    Value*& wide = wide_[value];
    if (!wide && value->constant()) {
      wide = Builder(*graph_, &before).Constant(Widened(*value->constant(), *weights_));
      graph_->SetName(wide, value->name());
    }
    if (!wide) wide = AddCast(value, DType::kFloat32, before);
    return wide;
  }

  bool Widen(Node& node) {
    Values operands;
    for (Value* operand : node.operands()) operands.push_back(IsNarrow(operand) ? Wide(operand, node) : operand);
    Builder b(*graph_, &node);
    if (node.Is<ops::Attention>() && node.operand(kMask))
      operands[kMask] = WithSameKeysHidden(node, operands[kMask], b);
    if (node.Is<ops::Clip>()) {
      // A bound that is left out is the end of the narrow type's range.
      const double largest = LargestFinite(node.result()->type().dtype);
      operands.resize(3);
      if (!operands[1]) operands[1] = b.ScalarLike(operands[0], -largest);
      if (!operands[2]) operands[2] = b.ScalarLike(operands[0], largest);
    }
    const bool is_redundant = node.Is<ops::Cast>() && node.result()->type().dtype == DType::kFloat32;
    const Values results = is_redundant ? operands : b.Copy(node, operands);
    // An attribute may tie a result to the narrow type.
    const auto follows = [&](const Value* old) {
      return results[old->index()]->type().dtype == (IsNarrow(old) ? DType::kFloat32 : old->type().dtype);
    };
    if (!b.status().ok() || !std::ranges::all_of(node.results(), follows)) {
      b.Discard();
      return false;
    }
    for (Value* old : node.results()) {
      Value* result = results[old->index()];
      if (!is_redundant) graph_->SetName(result, old->name());
      if (IsNarrow(old)) {
        Value* narrow = AddCast(result, old->type().dtype, node);
        wide_[narrow] = std::exchange(result, narrow);
      }
      graph_->ReplaceAllUses(old, result);
    }
    graph_->Erase(node);
    return true;
  }

  Graph* graph_;
  Weights* weights_;
  // For a narrow value, the same in float32.
  HashMap<const Value*, Value*> wide_;
};

absl::StatusOr<bool> WidenFloats(Graph& graph, PassManager& /*manager*/) {
  Weights weights;
  if (graph.is_body() || !Widener(graph, weights).Run()) return false;
  // A rebuilt node has new symbols for the sizes that depend on data.
  ABSL_RETURN_IF_ERROR(graph.ReinferAll().status());
  return true;
}

}  // namespace

Pass WidenFloatsPass() {
  return {.name = std::string(kWidenName),
          .description = "Computes float16 and bfloat16 ops in float32.",
          .run = WidenFloats,
          .is_required = true};
}

}  // namespace graphopt
