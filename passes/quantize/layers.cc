#include "passes/quantize/layers.h"

#include <algorithm>

#include "graphopt/ir/ops/convolution.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/graph/only_user.h"
#include "ir/onnx/opsets/unknown_ops.h"
#include "ir/types/finite.h"

namespace graphopt::quantize {
namespace {

Value* EndOf(const Node& node) {
  const Node* user = OnlyUser(node.result());
  const auto is_fixed = [](const Value* bound) { return !bound || bound->constant(); };
  const bool clips =
      user && user->Is<ops::Relu, ops::Clip>() && std::ranges::all_of(user->operands().subspan(1), is_fixed);
  return clips ? user->result() : node.result();
}

bool IsJoint(const Node& node) {
  const bool pools = node.Is<ops::MaxPool, ops::AveragePool, ops::GlobalAveragePool>() && node.num_results() == 1;
  return (pools || node.Is<ops::Add, ops::Concat>()) && node.result()->type().dtype == DType::kFloat32;
}

class Finder {
 public:
  explicit Finder(Anatomy& anatomy) : anatomy_(&anatomy) {}

  void Visit(Graph& graph) {
    anatomy_->mutable_graphs[&graph] = &graph;
    for (Node& node : graph.nodes()) {
      if (node.Is<ops::Conv, ops::MatMul, ops::Gemm, ops::Gather>()) AddLayer(node);
      if (IsJoint(node) &&
          std::ranges::all_of(node.operands(), [&](const Value* x) { return may_be_codes_.contains(x); })) {
        Watch(anatomy_->joints.emplace_back(&node, EndOf(node)).end);
        may_be_codes_.insert(EndOf(node));
      }
      for (int i = 0; i < node.num_bodies() && !IsUnknown(node.op()); ++i) Visit(graph.mutable_body(node, i));
    }
  }

 private:
  void Watch(Value* value) {
    if (!value || value->constant()) return;
    if (anatomy_->watch_numbers.emplace(value, anatomy_->watched.size()).second) anatomy_->watched.push_back(value);
  }

  void AddLayer(Node& node) {
    // A smaller table or matrix saves less than its new nodes take.
    constexpr int64_t kFewestWeights = 256;
    Layer layer{&node, node.Is<ops::Conv>() ? EndOf(node) : node.result()};
    const Value* given = node.operand(layer.weights_operand());
    const auto* transpose = given->ProducedBy<ops::Transpose>();
    layer.transposes = transpose && transpose->perm == Sizes{1, 0} && !layer.is_table();
    const Tensor* weights = (layer.transposes ? given->producer()->operand(0) : given)->constant();
    if (!weights || weights->dtype() != DType::kFloat32 || layer.input()->constant()) return;
    if (!layer.is_conv() && (weights->rank() != 2 || weights->num_elements() < kFewestWeights)) return;
    if (layer.is_table() && node.As<ops::Gather>()->axis != 0) return;
    if (weights->num_elements() == 0 || !IsAllFinite(*weights)) return;

    const bool has_rows = !node.Is<ops::MatMul, ops::Gemm>() || (node.Is<ops::Gemm>() && node.As<ops::Gemm>()->trans_b);
    const int64_t axis = has_rows != layer.transposes ? 0 : 1;
    const auto [found, is_new] = units_.emplace(std::tuple(weights->identity(), weights->sizes(), axis), units_.size());
    if (is_new) anatomy_->units.push_back({*weights, axis});
    layer.unit = found->second;
    anatomy_->units[layer.unit].layers.push_back(static_cast<int>(anatomy_->layers.size()));
    anatomy_->layers.push_back(layer);
    for (Value* value : {layer.input(), node.operand(2), layer.end}) Watch(value);
    if (layer.is_conv()) may_be_codes_.insert(layer.end);
  }

  Anatomy* anatomy_;
  HashMap<std::tuple<const void*, Sizes, int64_t>, int> units_;
  HashSet<const Value*> may_be_codes_;
};

}  // namespace

bool Layer::is_table() const { return node->Is<ops::Gather>(); }
bool Layer::is_conv() const { return node->Is<ops::Conv>(); }

Anatomy::Anatomy(Graph& graph) { Finder(*this).Visit(graph); }

}  // namespace graphopt::quantize
