#include "ir/ops/contrib/contrib.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "ir/ops/contrib/definition.h"
#include "ir/types/symbols.h"

namespace graphopt::ops {
namespace {

const std::vector<ContribOp>& AllContribOps() {
  static const std::vector<ContribOp> kAll = [] {
    std::vector<ContribOp> all;
    for (const auto family : {AttentionContribOps, DecoderContribOps, EnsembleContribOps, FeatureContribOps,
                              HyperplaneContribOps, LayerContribOps, LinearCodeContribOps, WeightContribOps}) {
      std::ranges::copy(family(), std::back_inserter(all));
    }
    return all;
  }();
  return kAll;
}

bool Fits(std::string_view letters, const std::vector<bool>& has_operand) {
  for (size_t i = 0; i < std::max(letters.size(), has_operand.size()); ++i) {
    const char letter = i < letters.size() ? letters[i] : '-';
    if (letter == '*') return true;
    if (letter == (i < has_operand.size() && has_operand[i] ? '-' : 'r')) return false;
  }
  return true;
}

// ONNX has had a LayerNormalization of its own since this opset.
constexpr int kFirstOpsetWithLayerNormalization = 17;
constexpr int kLatestClassicalVersion = 5;

}  // namespace

const ContribOp* FindContribOp(const Opaque& op, const std::vector<bool>& has_operand, int num_results) {
  const bool is_other_version = op.domain.empty()
                                    ? op.name == "LayerNormalization" && op.version >= kFirstOpsetWithLayerNormalization
                                    : op.version > (op.domain == kClassicalDomain ? kLatestClassicalVersion : 1);
  if (is_other_version || !op.body_names.empty()) return nullptr;
  for (const ContribOp& definition : AllContribOps()) {
    if (definition.name != op.name || definition.domain != op.domain) continue;
    const bool is_known =
        Fits(definition.operands, has_operand) && num_results <= definition.results && definition.knows(op.attributes);
    return is_known ? &definition : nullptr;
  }
  return nullptr;
}

const ContribOp* FindContribOp(const Node& node) {
  if (!node.Is<Opaque>()) return nullptr;
  return FindContribOp(*node.As<Opaque>(), std::vector<bool>(node.operands().begin(), node.operands().end()),
                       node.num_results());
}

const ContribOp* FindContribOp(const Opaque& op, const InferContext& c) {
  std::vector<bool> has_operand(c.num_operands());
  for (int i = 0; i < c.num_operands(); ++i) has_operand[i] = c.has(i);
  return FindContribOp(op, has_operand, c.num_results());
}

Traits TraitsOf(const ContribOp& definition) { return definition.traits; }

absl::StatusOr<Values> ExpandContribOp(const ContribOp& definition, const Opaque& op, absl::Span<Value* const> operands,
                                       int num_results, Builder& b) {
  const auto is_ranked = [](const Value* operand) { return !operand || operand->type().is_ranked(); };
  if (!std::ranges::all_of(operands, is_ranked)) return Unsupported("the rank of an operand is unknown");
  ABSL_ASSIGN_OR_RETURN(const Exprs results, definition.build(op.attributes, {&b, operands, num_results}));
  ABSL_RETURN_IF_ERROR(b.status());
  Values values(num_results);
  for (int i = 0; i < num_results; ++i) values[i] = results.at(i).value();
  return values;
}

void InferByExpanding(const ContribOp& definition, const Opaque& op, InferContext& c) {
  if (definition.infer) return c.YieldAll(definition.infer(op.attributes, c.type(0))).IgnoreError();
  Graph graph;
  Builder b(graph);
  Values operands(c.num_operands());
  Dims given;
  for (int i = 0; i < c.num_operands(); ++i) {
    if (!c.has(i)) continue;
    operands[i] = c.constant(i) ? b.Constant(*c.constant(i)) : graph.AddInput("", c.type(i));
    for (const std::optional<Dims>& dims : {c.type(i).shape, c.type(i).contents}) {
      for (const Dim& dim : dims.value_or(Dims{})) std::ranges::move(SymbolsOf(dim), std::back_inserter(given));
    }
  }
  const absl::StatusOr<Values> results = ExpandContribOp(definition, op, operands, c.num_results(), b);
  // The other symbols belong to nodes of `graph`.
  const auto is_foreign = [&](const Dim& dim) {
    return std::ranges::any_of(SymbolsOf(dim), [&](const Dim& one) { return std::ranges::count(given, one) == 0; });
  };
  for (int i = 0; results.ok() && i < c.num_results(); ++i) {
    Type& type = c.results()[i] = {(*results)[i]->type().dtype, (*results)[i]->type().shape};
    if (type.shape) std::ranges::replace_if(*type.shape, is_foreign, Dim::Unknown());
  }
}

Opaque MicrosoftOp(std::string name, Attributes attributes) {
  return {.domain = std::string(kMicrosoftDomain),
          .name = std::move(name),
          .attributes = std::move(attributes),
          .traits = 0};
}

std::vector<std::pair<std::string_view, std::string_view>> ContribOpNames() {
  std::vector<std::pair<std::string_view, std::string_view>> names;
  for (const ContribOp& definition : AllContribOps()) names.emplace_back(definition.domain, definition.name);
  std::ranges::sort(names);
  return names;
}

Exprs Call::Several(Operator op, const Exprs& arguments, int count) const {
  NodeSpec spec{.op = std::move(op), .num_results = count};
  for (const Expr& argument : arguments) spec.operands.push_back(argument.value());
  Exprs results;
  for (Value* result : builder->AddNode(std::move(spec))) results.emplace_back(*builder, result);
  return results;
}

absl::Status Call::CheckRank(int index, std::string_view role, std::initializer_list<int> ranks) const {
  const Expr operand = (*this)[index];
  if (!operand || std::ranges::count(ranks, operand.rank()) > 0) return absl::OkStatus();
  return Invalid("the ", role, " must have rank ", absl::StrJoin(ranks, " or "), ", not ", operand.rank());
}

}  // namespace graphopt::ops
