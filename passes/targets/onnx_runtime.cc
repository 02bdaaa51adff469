// ONNX Runtime's own ops, for those that the model's opset does not have yet.
#include <algorithm>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/contrib/contrib.h"
#include "passes/targets/forms.h"

namespace graphopt::targets {
namespace {

// Of queries, keys or values.
struct HeadSizes {
  int64_t count;
  int64_t size;
};

std::optional<HeadSizes> HeadsOf(const Node& attention, int operand) {
  const Type& type = attention.operand(operand)->type();
  const auto& op = *attention.As<ops::Attention>();
  if (!type.is_ranked() || !type.dim(-1).is_static()) return std::nullopt;
  if (type.rank() == 4)
    return type.dim(1).is_static() ? std::optional(HeadSizes{type.dim(1).value(), type.dim(3).value()}) : std::nullopt;
  const int64_t count = (operand == kQueries ? op.q_num_heads : op.kv_num_heads).value_or(1);
  return HeadSizes{count, type.dim(2).value() / count};
}

bool SuitsMultiHeadAttention(const Node& node, const ops::Attention& op) {
  const auto queries = HeadsOf(node, kQueries), keys = HeadsOf(node, kKeys), values = HeadsOf(node, kValues);
  const Value* mask = node.operand(kMask);
  if (!queries || !keys || !values || keys->size != values->size || op.softcap > 0 || op.is_causal) return false;
  if (mask && (!mask->type().is_ranked() || mask->type().dtype != DType::kFloat32)) return false;
  // The queries of a group become more rows of one head, which a mask for each head would not fit.
  const bool has_heads = mask && mask->type().rank() > 2 && mask->type().dim(-3) != 1;
  return queries->count == keys->count || (!has_heads && node.operand(kQueries)->type().rank() == 4);
}

// The result of a query that sees no key is NaN, as it was before the node was recognised.
Expr AsMultiHeadAttention(const Site& s) {
  const auto [count, size] = *HeadsOf(*s.node, kKeys);
  const int64_t group = HeadsOf(*s.node, kQueries)->count / count;
  Attributes attributes = {{"num_heads", count}};
  if (const std::optional<float> scale = s.node->As<ops::Attention>()->scale) attributes.push_back({"scale", *scale});
  const Operator op = ops::MicrosoftOp("MultiHeadAttention", attributes);
  Expr mask = s[kMask] ? s[kMask].Unsqueezed(AllAxes(4 - s[kMask].rank())) : Expr();
  const auto attend = [&](Expr queries) { return queries.Apply(op, s[kKeys], s[kValues], Expr(), Expr(), mask); };
  if (s[kQueries].rank() == 3) return attend(s[kQueries]);
  if (mask && group > 1) mask = mask.Apply(ops::Tile{}, Sizes{1, 1, group, 1});
  const ops::Transpose swap{{0, 2, 1, 3}};
  const Expr grouped = group > 1 ? s[kQueries].Apply(ops::Reshape{}, Sizes{0, count, -1, size}) : s[kQueries];
  const Expr y = attend(grouped.Apply(swap).Apply(ops::Reshape{}, Sizes{0, 0, count * size}))
                     .Apply(ops::Reshape{}, Sizes{0, 0, count, size})
                     .Apply(swap);
  return group > 1 ? y.Apply(ops::Reshape{}, Sizes{0, count * group, -1, size}) : y;
}

// Its tables have a row for each position, so each token gets a position of its own.
Expr AsPositionalRotation(const Site& s) {
  const auto& op = *s.node->As<ops::RotaryEmbedding>();
  const Sizes rows = {-1, s[1].dims()[2].value()};
  const Expr cosines = s[1].Apply(ops::Reshape{}, rows);
  const Expr positions = cosines.Places(0).Apply(ops::Reshape{}, s[1].Shape({0, 1}));
  return s[0].Apply(ops::MicrosoftOp("RotaryEmbedding", {{"interleaved", int64_t{op.interleaved}}}), positions, cosines,
                    s[2].Apply(ops::Reshape{}, rows));
}

// These two are in the default domain there.
Expr AsEarlyNormalization(const Site& s) {
  const char* name = s.node->Is<ops::LayerNormalization>() ? "LayerNormalization" : "SimplifiedLayerNormalization";
  const ops::Opaque op{.name = name, .version = s.opset, .attributes = s.node->op().attributes(), .traits = 0};
  return {*s.b, s.b->Add(op, s.node->CopyOperands())};
}

Expr AsBiasedGelu(const Site& s) {
  const bool is_exact = s.node->As<ops::Gelu>()->approximate == ops::Gelu::Approximation::kNone;
  const Node* sum =
      s[0].value()->ProducedBy<ops::Add>() && s[0].value()->num_uses() == 1 ? s[0].value()->producer() : nullptr;
  for (int i = 0; sum && s[0].rank() > 0 && i < 2; ++i) {
    const Expr x(*s.b, sum->operand(i)), bias(*s.b, sum->operand(1 - i));
    if (x.value()->type().shape == s[0].dims() && bias.value()->type().shape == Dims{s[0].dims().back()})
      return x.Apply(ops::MicrosoftOp(is_exact ? "BiasGelu" : "FastGelu"), bias);
  }
  return s[0].Apply(ops::MicrosoftOp(is_exact ? "Gelu" : "FastGelu"));
}

Expr InOnnxRuntimeOps(const Site& s) {
  const Node& node = *s.node;
  if (!s.target->spellings.has_onnx_runtime_ops || !HasOnnxRuntimeForm(node)) return {};
  if (node.Is<ops::Gelu>()) return AsBiasedGelu(s);
  if (const auto* swish = node.As<ops::Swish>())
    return s[0].Apply(ops::MicrosoftOp("QuickGelu", {{"alpha", swish->alpha}}));
  if (node.Is<ops::RotaryEmbedding>()) return AsPositionalRotation(s);
  return node.Is<ops::Attention>() ? AsMultiHeadAttention(s) : AsEarlyNormalization(s);
}

}  // namespace

bool HasOnnxRuntimeForm(const Node& node) {
  if (node.num_results() != 1 || !node.result()->type().is_ranked() || node.result()->type().dtype != DType::kFloat32)
    return false;
  if (const auto* attention = node.As<ops::Attention>()) {
    // Only one that a rule has recognised may give NaN where the standard's op gives zeros.
    const bool is_recognised = !node.origin().rule.empty() || node.origin().sources.empty();
    const auto is_absent = [](const Value* operand) { return !operand; };
    return is_recognised && attention->is_standard() && attention->left_window_size < 0 &&
           attention->right_window_size < 0 && SuitsMultiHeadAttention(node, *attention) &&
           std::ranges::all_of(node.operands().subspan(std::min<int>(kPastKeys, node.num_operands())), is_absent);
  }
  if (const auto* rotation = node.As<ops::RotaryEmbedding>()) {
    const Type &x = node.operand(0)->type(), &table = node.operand(1)->type();
    return !node.operand(3) && rotation->rotary_embedding_dim == 0 && x.rank() == 4 && table.is_ranked() &&
           table.rank() == 3 && table.dim(2).is_static();
  }
  if (node.Is<ops::LayerNormalization, ops::RMSNormalization>()) {
    const Type& x = node.operand(0)->type();
    const auto spans_row = [&](const Value* operand) { return !operand || operand->type().shape == Dims{x.dim(-1)}; };
    const int64_t axis = node.Is<ops::LayerNormalization>() ? node.As<ops::LayerNormalization>()->axis
                                                            : node.As<ops::RMSNormalization>()->axis;
    return axis == x.rank() - 1 && x.dtype == DType::kFloat32 &&
           std::ranges::all_of(node.operands().subspan(1), spans_row);
  }
  return node.Is<ops::Gelu, ops::Swish>();
}

Forms OnnxRuntimeForms() { return {FormOf({}, InOnnxRuntimeOps)}; }

}  // namespace graphopt::targets
