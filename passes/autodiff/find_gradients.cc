// Finds the ops that spell-out-gradients wrote out. A pattern only guesses an op and its operands; the guess holds if
// its decomposition is, node for node, what the graph has.
#include <algorithm>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/ir/ops/training.h"
#include "graphopt/passes/edit.h"
#include "ir/onnx/opsets/op_spelling.h"
#include "ir/ops/images/sliding_window.h"
#include "ir/ops/training/adjoints.h"
#include "ir/support/hash_map.h"
#include "passes/autodiff/passes.h"
#include "passes/rewrite/matcher.h"
#include "passes/rules/arithmetic.h"

namespace graphopt {
namespace {

using ops::Div, ops::Mul, ops::Reshape, ops::Sub, ops::Transpose, ops::Unsqueeze;

constexpr std::string_view kName = "recognize-gradients";

struct Guess {
  Operator op;
  Values operands;
  int num_results = 1;
  // The result that the root of the pattern is. The others are looked for among the nodes that compute it.
  int root = 0;
};

using Guesses = std::vector<Guess>;

struct Spelling {
  Pattern pattern;
  std::function<Guesses(const Match&)> guess;
};

Spelling BroadcastGrad() {
  const Pattern dy = Any(), shape = Any();
  return {Op<Reshape>(Op<ops::ReduceSum>(Op<Reshape>(dy)), shape),
          [=](const Match& m) -> Guesses { return {{ops::BroadcastGrad{}, {m[dy], m[shape]}}}; }};
}

Spelling GatherGrad() {
  const Pattern dy = Any(), indices = Any(), shape = Any();
  const Pattern places = Op<ops::Expand>(Maybe<Unsqueeze>(Op<Reshape>(indices)));
  const Pattern sums = Op<ops::ScatterElements>(Op<ops::ConstantOfShape>(shape), places, Op<Reshape>(dy));
  return {sums, [=](const Match& m) -> Guesses {
            return {{ops::GatherGrad{m.attrs<ops::ScatterElements>(sums).axis}, {m[dy], m[indices], m[shape]}}};
          }};
}

Spelling ConvWeightGrad() {
  const Pattern x = Any(), dy = Any();
  const Pattern image = OneOf({Op<Transpose>(x), Op<Reshape>(Op<Transpose>(Op<Reshape>(x)))});
  const Pattern taps = Op<ops::Conv>(image, Op<Transpose>(dy)),
                weights = Op<Transpose>(Maybe<ops::Slice>(taps)).Ranked();
  return {weights, [=](const Match& m) -> Guesses {
            ops::Conv conv = m.attrs<ops::Conv>(taps);
            std::swap(conv.window.strides, conv.window.dilations);
            conv.window.kernel_shape = ToSizes(ops::Spatial(m.type(weights).dims())).value_or(Sizes{});
            return {{ops::ConvWeightGrad{conv}, {m[x], m[dy]}}};
          }};
}

Spelling MaxPoolGrad() {
  const Pattern x = Any(), dy = Any(), positions = Pattern::OfOps(Ops<ops::MaxPool>(), {x});
  return {
      Op<Reshape>(Op<ops::ScatterElements>(Any(), Op<Reshape>(positions), Op<Reshape>(dy))),
      [=](const Match& m) -> Guesses { return {{ops::MaxPoolGrad{m.attrs<ops::MaxPool>(positions)}, {m[dy], m[x]}}}; }};
}

// The spelling need not read the image, so the guesses are the pools before it.
Spelling AveragePoolGrad() {
  const Pattern dy = Any().Ranked(), sums = Op<ops::ConvTranspose>(Op<Div>(dy), Number(1));
  return {OneOf({sums, Op<Reshape>(Op<ops::Slice>(sums))}), [=](const Match& m) {
            Guesses guesses;
            for (const Node* node = &m.root(); node; node = node->previous()) {
              if (!node->Is<ops::AveragePool>() || node->result()->type().shape != m.type(dy).shape) continue;
              guesses.push_back({ops::AveragePoolGrad{*node->As<ops::AveragePool>()}, {m[dy], node->operand(0)}});
            }
            return guesses;
          }};
}

Spelling ChannelMoments() {
  const Pattern x = Any(), centered = Op<Sub>(x);
  return {Op<ops::ReduceMean>(Op<Mul>(centered, centered)),
          [=](const Match& m) -> Guesses { return {{ops::ChannelMoments{}, {m[x]}, 2, 1}}; }};
}

Spelling BatchNormalizationGrad() {
  const Pattern dy = Any(), x = Any(), scale = Any(), mean = Any(), variance = Any(), epsilon = Uniform();
  const Pattern z = Op<Div>(Op<Sub>(x, Maybe<Unsqueeze>(mean)));
  const Pattern factor = Op<Div>(scale, Op<ops::Sqrt>(Op<ops::Add>(variance, epsilon)));
  return {Op<Mul>(Op<Sub>(Op<Sub>(dy), Op<Mul>(z, Any())), Maybe<Unsqueeze>(factor)), [=](const Match& m) -> Guesses {
            const ops::BatchNormalizationGrad op{static_cast<float>(m.constant(epsilon).DoubleAt(0))};
            return {{op, {m[dy], m[x], m[scale], m[mean], m[variance]}, 3}};
          }};
}

// For each value that `builder` made, the pattern of the values that compute the same.
HashMap<const Value*, Pattern> PatternsOf(const Builder& builder) {
  HashMap<const Value*, Pattern> patterns;
  const auto pattern_of = [&](const Value* value) {
    const Pattern itself = Any().Where([value](const Value& other) { return &other == value; }, "be the operand");
    return patterns.try_emplace(value, value ? itself : itself.OrAbsent()).first->second;
  };
  for (const Node* node : builder.added()) {
    std::vector<Pattern> operands;
    std::ranges::transform(node->operands(), std::back_inserter(operands), pattern_of);
    for (const Value* result : node->results()) {
      const auto is_alike = [node, result](const Value& other) {
        if (result->constant()) return *other.constant() == *result->constant();
        // Import spells out the attributes that have defaults.
        return other.index() == result->index() && other.producer()->num_operands() == node->num_operands() &&
               AttributesWithDefaults(other.producer()->op()) == AttributesWithDefaults(node->op());
      };
      patterns.emplace(result, Pattern::OfOps({node->op().id()}, operands).Where(is_alike, "be alike"));
    }
  }
  return patterns;
}

// For each result of the guess, the value that spells it, or null. Empty if the guess is wrong.
Values FindResults(Graph& graph, Node& root, const Guess& guess) {
  Builder builder(graph, &root);
  const Node& node = *builder.AddNode({guess.op, guess.operands, guess.num_results}).front()->producer();
  Values found;
  if (const absl::StatusOr<Values> results = builder.status().ok() ? Decompose(node, builder) : builder.status();
      results.ok()) {
    const HashMap<const Value*, Pattern> patterns = PatternsOf(builder);
    Matcher(root).Search(patterns.at((*results)[guess.root]), [&](const Match& match) {
      for (const Value* result : *results)
        found.push_back(patterns.contains(result) ? match[patterns.at(result)] : nullptr);
      return true;
    });
  }
  builder.Discard();
  return found;
}

absl::StatusOr<bool> Try(Graph& graph, PassManager& manager, Node& root, const Guess& guess) {
  Values found = FindResults(graph, root, guess);
  if (found.empty() || !found[guess.root]) return false;
  // The new node must come before the results that it replaces, and after its operands.
  const auto is_from = [](const Node* node, const Values& values) {
    return std::ranges::any_of(values, [&](const Value* value) { return value && value->producer() == node; });
  };
  Node* first = &root;
  for (auto left = std::ssize(found) - std::ranges::count(found, nullptr) - 1; left > 0;) {
    first = first->previous();
    if (is_from(first, guess.operands)) return false;
    if (is_from(first, found)) --left;
  }
  Edit edit(manager, graph, first, kName);
  Edit::Replacements replacements;
  for (Value* result : edit.builder().AddNode({guess.op, guess.operands, guess.num_results})) {
    if (found[result->index()]) replacements.emplace_back(found[result->index()], result);
  }
  return edit.Commit(std::move(replacements));
}

absl::StatusOr<bool> RecognizeAll(Graph& graph, PassManager& manager) {
  if (manager.options().target.is_file || graph.is_body()) return false;
  static const Spelling kSpellings[] = {BroadcastGrad(),   GatherGrad(),     ConvWeightGrad(),        MaxPoolGrad(),
                                        AveragePoolGrad(), ChannelMoments(), BatchNormalizationGrad()};
  bool changed = false;
  for (Node& node : graph.nodes()) {
    if (node.num_results() != 1 || !node.is_used()) continue;
    Guesses guesses;
    for (const Spelling& spelling : kSpellings) {
      Matcher(node).Search(spelling.pattern, [&](const Match& match) {
        std::ranges::move(spelling.guess(match), std::back_inserter(guesses));
        return false;
      });
    }
    for (const Guess& guess : guesses) {
      ABSL_ASSIGN_OR_RETURN(const bool applied, Try(graph, manager, node, guess));
      changed |= applied;
      if (applied) break;
    }
  }
  return changed;
}

}  // namespace

Pass RecognizeGradientsPass() {
  return {std::string(kName), "Finds the ops that a gradient file spells out, if the model is only going to run.",
          RecognizeAll};
}

}  // namespace graphopt
