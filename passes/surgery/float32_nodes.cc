// Two analyses. Forward, a value that float16 would spoil keeps its readers in float32, until one brings it back to the
// scale of an activation. Backward, a node that needs exact operands keeps what computes them, up to the nearest layer.
#include "passes/surgery/float32_nodes.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/shape.h"

namespace graphopt {
namespace {

// From here on float16 skips whole numbers, and below the second it loses digits.
constexpr float kLargeMagnitude = 2048;
constexpr float kSmallestNormal = 6.1e-5F;

// Why a value is better left in float32, from the weakest reason to the strongest.
enum class Need : uint8_t {
  kNone,
  // It fits float16, so a layer may take it as that: a mean, or what the model itself widens.
  kPrecise,
  // A square, a sum, a position or a scale. This lasts until the value is combined with an activation.
  kDelicate,
  // An epsilon, which makes whatever it is combined with delicate.
  kTiny,
  // A mask or an offset, which is still as large after it is combined with an activation.
  kLarge,
};

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return node.op().domain().empty() && std::ranges::count(ops, node.op().name()) > 0;
}

bool HoldsFloat32(const Value* value) { return value && value->type().dtype == DType::kFloat32; }

bool Moves(const Node& node) { return node.op().Has(kReshapes | kMovesFirstOperand | kMovesAllOperands); }

bool IsMatrixProduct(const Node& node) { return IsOneOf(node, {"MatMul", "Gemm", "Einsum"}); }

// The ops with the weights and the work, which float16 is for, and those of which nothing is known.
bool IsLayer(const Node& node) {
  return IsMatrixProduct(node) || !node.op().domain().empty() ||
         IsOneOf(node, {"Conv", "ConvTranspose", "DeformConv", "CausalConvWithState", "RNN", "GRU", "LSTM", "Attention",
                        "LinearAttention"});
}

// What a layer adds to its product. Null if it has nothing of the kind.
const Value* AddendOf(const Node& node) {
  return IsOneOf(node, {"Gemm", "Conv", "ConvTranspose"}) ? node.operand(2) : nullptr;
}

// Whether it is a sum that was merged into a layer.
bool HasComputedAddend(const Node& node) { return AddendOf(node) && !AddendOf(node)->constant(); }

// Not every runtime heeds `stash_type`, and most of these ops have none.
bool Normalizes(const Node& node) { return node.op().name().ends_with("Normalization") || IsOneOf(node, {"LRN"}); }

// Whether its results are of a moderate size, whatever its operands are.
bool IsBounded(const Node& node) {
  return Normalizes(node) || IsOneOf(node, {"Softmax", "Hardmax", "Sigmoid", "HardSigmoid", "Tanh", "Softsign", "Erf",
                                            "Sign", "Sin", "Cos", "Atan", "Log", "ReduceLogSum", "DequantizeLinear"});
}

Need NeedOf(const Tensor& constant) {
  if (constant.dtype() != DType::kFloat32 || constant.num_elements() == 0) return Need::kNone;
  const Tensor distinct = constant.is_splat() ? Tensor::Scalar(DType::kFloat32, constant.DoubleAt(0)) : constant;
  float largest = 0;
  for (const float element : distinct.values<float>()) largest = std::max(largest, std::abs(element));
  if (largest >= kLargeMagnitude) return Need::kLarge;
  // A weight may lose its tiniest elements, but not all.
  return largest > 0 && largest < kSmallestNormal ? Need::kTiny : Need::kNone;
}

// What its results need whatever its operands do.
Need OwnNeed(const Node& node) {
  if (const auto* constant = node.As<ops::Constant>()) return NeedOf(constant->value);
  if (const auto* filled = node.As<ops::ConstantOfShape>()) return NeedOf(filled->value);
  if (node.Is<ops::Cast, ops::CastLike>()) {
    const DType from = node.operand(0)->type().dtype;
    if (from == DType::kFloat16) return Need::kPrecise;
    return from == DType::kFloat32 || (from != DType::kString && BitWidth(from) <= 8) ? Need::kNone : Need::kDelicate;
  }
  const bool squares = node.Is<ops::Mul>() && node.operand(0) == node.operand(1);
  if (squares || IsOneOf(node, {"Pow", "Exp", "Range", "CumSum", "CumProd", "ReduceSum", "ReduceSumSquare", "ReduceL1",
                                "ReduceL2", "ReduceProd", "LpPool", "GlobalLpPool", "DynamicQuantizeLinear"})) {
    return Need::kDelicate;
  }
  return IsOneOf(node, {"ReduceMean", "ReduceLogSum", "ReduceLogSumExp"}) ? Need::kPrecise : Need::kNone;
}

// Whether a large operand in this place leaves the result no larger than it was.
bool IsBoundOrDivisor(const Node& node, int operand) {
  if (node.Is<ops::Max, ops::Min>()) return node.operand(operand)->constant() != nullptr;
  return operand > 0 && node.Is<ops::Clip, ops::Div, ops::Mod>();
}

// The values that become `value` as they enter a body, go round it or leave it.
Values SourcesAcrossBodies(const Value& value) {
  if (value.captured()) return {value.captured()};
  const Node* owner = value.producer() ? value.producer() : value.graph().parent();
  if (!owner || !owner->Is<ops::If, ops::Loop, ops::Scan>()) return {};
  // A Loop's body takes the trip's number and a condition first, and gives a condition first.
  const int skipped = owner->Is<ops::Loop>() ? 1 : 0;
  Values sources;
  const auto add_output = [&](const Graph& body, int index) {
    if (index >= 0 && index < std::ssize(body.outputs())) sources.push_back(body.outputs()[index]);
  };
  if (value.producer()) {
    for (int i = 0; i < owner->num_bodies(); ++i) add_output(owner->body(i), value.index() + skipped);
    return sources;
  }
  sources.push_back(owner->operand(value.index()));
  const auto* scan = owner->As<ops::Scan>();
  if (!scan || value.index() < owner->num_operands() - scan->num_scan_inputs) {
    add_output(value.graph(), value.index() - skipped);
  }
  return sources;
}

// Whether something is added to these scores or put in their place, which may be a mask that comes as an input.
bool MayBeMasked(const Value* scores) {
  while (scores->producer() && Moves(*scores->producer())) scores = scores->producer()->operand(0);
  const Node* node = scores->producer();
  return node && (node->Is<ops::Add, ops::Sub, ops::Sum, ops::Where, ops::Max>() || HasComputedAddend(*node));
}

class Analysis {
 public:
  explicit Analysis(HashSet<const Node*> named) : kept_(std::move(named)) {}

  HashSet<const Node*> Run(const Graph& graph) && {
    Forward(graph);
    Walk(graph, [&](const Node& node) { Backward(node); });
    Walk(graph, [&](const Node& node) { Follow(node); });
    return std::move(kept_);
  }

 private:
  Need NeedAt(const Value* value) const {
    const auto found = needs_.find(value);
    return found == needs_.end() ? Need::kNone : found->second;
  }

  // Returns whether that is news.
  bool Raise(const Value* value, Need need) {
    if (!HoldsFloat32(value) || need <= NeedAt(value)) return false;
    needs_[value] = need;
    return true;
  }

  bool Inherit(absl::Span<Value* const> values) {
    bool raised = false;
    for (const Value* value : values) {
      if (fixed_.contains(value->captured())) fixed_.insert(value);
      for (const Value* source : SourcesAcrossBodies(*value)) raised |= Raise(value, NeedAt(source));
    }
    return raised;
  }

  void Forward(const Graph& graph) {
    Inherit(graph.inputs());
    do {
      for (const Node& node : graph.nodes()) {
        for (int i = 0; i < node.num_bodies(); ++i) Forward(node.body(i));
        if (node.num_bodies() == 0) Forward(node);
        Inherit(node.results());
      }
    } while (Inherit(graph.inputs()));
  }

  void Forward(const Node& node) {
    Need read = Need::kNone, handed_on = Need::kNone;
    bool reads_activation = false, reads_only_fixed = true;
    for (int i = 0; i < node.num_operands(); ++i) {
      const Value* operand = node.operand(i);
      if (!HoldsFloat32(operand) || IsCoordinate(node, i)) continue;
      const Need need = NeedAt(operand);
      read = std::max(read, need);
      handed_on = std::max(handed_on, need == Need::kLarge && IsBoundOrDivisor(node, i) ? Need::kDelicate : need);
      reads_activation |= need == Need::kNone && !fixed_.contains(operand);
      reads_only_fixed &= fixed_.contains(operand);
    }
    if (reads_activation && handed_on <= Need::kDelicate) handed_on = Need::kNone;
    if (handed_on == Need::kTiny && !Moves(node)) handed_on = Need::kDelicate;

    if (IsLayer(node)) {
      const bool grows = read == Need::kLarge && !node.Is<ops::Attention>();
      handed_on = NeedAt(AddendOf(node)) == Need::kLarge ? Need::kLarge : (grows ? Need::kDelicate : Need::kNone);
    }

    const Need own = OwnNeed(node);
    if (own != Need::kNone || Normalizes(node) || read >= (IsLayer(node) ? Need::kDelicate : Need::kPrecise)) {
      kept_.insert(&node);
    }
    // What is looked up in a table is an activation.
    const bool is_fixed = reads_only_fixed && !IsLayer(node) && !node.op().name().starts_with("Gather") &&
                          !node.op().Has(kQuantizes | kNondeterministic);
    for (const Value* result : node.results()) {
      if (is_fixed) fixed_.insert(result);
      if (!IsBounded(node)) Raise(result, std::max(own, handed_on));
    }
  }

  void Backward(const Node& node) {
    const auto* cast = node.As<ops::Cast>();
    // Angles and places in an image may come from a product, of positions and frequencies or of boxes and a transform.
    if (IsOneOf(node, {"Sin", "Cos", "Tan", "NonMaxSuppression", "AffineGrid"})) KeepWithOperands(node, 0, true);
    if (IsOneOf(node, {"GridSample", "RoiAlign", "MaxRoiPool"})) KeepWithOperands(node, 1, true);
    if (node.op().Has(kQuantizes) || node.op().name().starts_with("QLinear")) KeepWithOperands(node, 1);
    if ((cast && IsInteger(cast->to)) || IsOneOf(node, {"Floor", "Ceil", "Round", "Mod", "Range", "OneHot"}) ||
        (IsOneOf(node, {"Softmax", "LogSoftmax"}) && MayBeMasked(node.operand(0)))) {
      KeepWithOperands(node, 0);
    }
    if (node.Is<ops::Attention>() && HoldsFloat32(node.operand(kMask)) && !node.operand(kMask)->constant()) {
      kept_.insert(&node);
      KeepSources(node.operand(kMask));
    }
    // The terms of an inner product.
    if (const Node* terms = IsOneOf(node, {"ReduceSum", "ReduceMean"}) ? node.operand(0)->producer() : nullptr) {
      if (terms->Is<ops::Mul>()) kept_.insert(terms);
    }
    for (int i = 0; i < node.num_operands(); ++i) {
      const bool is_weight = kept_.contains(&node) && fixed_.contains(node.operand(i));
      if (is_weight || IsCoordinate(node, i)) KeepSources(node.operand(i));
    }
  }

  void KeepWithOperands(const Node& node, int first, bool with_products = false) {
    kept_.insert(&node);
    for (int i = first; i < node.num_operands(); ++i) KeepSources(node.operand(i), with_products);
  }

  // Keeps what computes `value` from the nearest layers. `with_products` keeps those too, if they are matrix products.
  void KeepSources(const Value* value, bool with_products = false) {
    std::vector<std::pair<const Value*, bool>> pending = {{value, with_products}};
    while (!pending.empty()) {
      const auto [next, takes_product] = pending.back();
      pending.pop_back();
      if (!HoldsFloat32(next) || !traced_.emplace(next, takes_product).second) continue;
      for (const Value* source : SourcesAcrossBodies(*next)) pending.emplace_back(source, takes_product);
      const Node* node = next->producer();
      if (!node || node->num_bodies() > 0 || Normalizes(*node)) continue;
      if (IsLayer(*node) && !(takes_product && IsMatrixProduct(*node)) && !HasComputedAddend(*node)) continue;
      kept_.insert(node);
      for (const Value* operand : node->operands()) pending.emplace_back(operand, takes_product && !IsLayer(*node));
    }
  }

  // Nothing is gained by narrowing a value only to move it, or just before the op that would shrink it.
  void Follow(const Node& node) {
    if (!Moves(node) && !IsOneOf(node, {"Sqrt", "Log", "Reciprocal"})) return;
    const auto is_wide = [&](const Value* x) {
      return !HoldsFloat32(x) || (!x->constant() && kept_.contains(x->producer()));
    };
    if (std::ranges::all_of(node.operands(), is_wide)) kept_.insert(&node);
  }

  HashSet<const Node*> kept_;
  HashMap<const Value*, Need> needs_;
  // The values that come from no activation: constants, and what is made of them and of integers.
  HashSet<const Value*> fixed_;
  HashSet<std::pair<const Value*, bool>> traced_;
};

}  // namespace

absl::StatusOr<HashSet<const Node*>> FindFloat32Nodes(const Graph& graph, const std::vector<std::string>& names) {
  HashSet<const Node*> named;
  for (const std::string& name : names) {
    bool is_found = false;
    Walk(graph, [&](const Node& node) {
      const Origin& origin = node.origin();
      if (name.empty() ||
          (node.op().name() != name && origin.name != name && std::ranges::count(origin.sources, name) == 0))
        return;
      named.insert(&node);
      is_found = true;
    });
    if (!is_found) {
      return Invalid("there is no op or node ", Quoted(name), " to keep in float32; rewrites may have replaced it");
    }
  }
  return Analysis(std::move(named)).Run(graph);
}

bool IsCoordinate(const Node& node, int operand) { return operand > 0 && IsOneOf(node, {"Resize", "Upsample"}); }

}  // namespace graphopt
