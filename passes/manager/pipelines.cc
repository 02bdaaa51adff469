#include "graphopt/passes/pipelines.h"

#include <algorithm>

#include "ir/support/guard.h"
#include "passes/autodiff/passes.h"
#include "passes/graph/builtin.h"
#include "passes/manager/selection.h"

namespace graphopt {

#define GRAPHOPT_RULE_TOPIC(Topic) Rules Topic##Rules();
#include "passes/rules/topics.def"

namespace {

Rules Join(std::initializer_list<Rules> topics) {
  Rules all;
  for (const Rules& rules : topics) all.insert(all.end(), rules.begin(), rules.end());
  return all;
}

// A backend fuses the forms that these passes would change.
Pass ForFiles(Pass pass) {
  pass.run = [run = std::move(pass.run)](Graph& graph, PassManager& manager) -> absl::StatusOr<bool> {
    return manager.options().target.is_file ? run(graph, manager) : false;
  };
  return pass;
}

}  // namespace

// Every rewrite lowers the number of nodes that compute at run time, or keeps it and either moves fewer elements or
// brings a node into its one normal form.
Pipeline DefaultPipeline() {
  const Pass simplify = RewritePass("simplify", "Folds constants and shapes, and removes what does nothing.",
                                    Join({
                                        ConstantRules(),
                                        ControlFlowRules(),
                                        NoOpRules(),
                                        ArithmeticRules(),
                                        ElementRules(),
                                        PadRules(),
                                        QuantizationRules(),
                                        SequenceRules(),
                                        SlicingRules(),
                                        BroadcastRules(),
                                        GradientRules(),
                                    }));
  // After simplify, whose pad fusion wants its reshapes as the exporter wrote them.
  const Pass reshape = RewritePass("reshape", "Brings transposes and reshapes into their shortest form.",
                                   Join({
                                       AxisRules(),
                                       ReshapeRules(),
                                       IndexRules(),
                                   }));
  const Pass recognize = RewritePass("recognize", "Replaces the nodes that spell out a function with its op.",
                                     Join({
                                         NormalizationRules(),
                                         ActivationRules(),
                                         RotaryRules(),
                                         InterleavedRotaryRules(),
                                         AttentionRules(),
                                         HeadsRules(),
                                         OptimizerRules(),
                                     }));
  const Pass fold_weights = RewritePass("fold-weights", "Moves what is beside a layer into its weights and attributes.",
                                        Join({
                                            WeightRules(),
                                            LinearRules(),
                                            WindowRules(),
                                        }));
  const std::vector<Pass> local = {
      DeadCodePass(), simplify,  CsePass(),    FoldSubgraphsPass(),  ShareShapesPass(),
      reshape,        recognize, fold_weights, FoldPartScalesPass(),
  };
  // These would change the forms that recognition looks for, so they wait until it has settled.
  std::vector<Pass> all = {
      RewritePass("reshape-computed", "Merges the reshapes whose targets stay computed.", ComputedReshapeRules()),
      MoveTransposesPass(), FormSplitsPass(), MergeUpdatesPass(), LearnInputSizesPass()};
  all.insert(all.end(), local.begin(), local.end());
  const Pass shrink_file = RewritePass("shrink-file", "Takes the forms that only a file is better off with.",
                                       Join({GatheringRules(), FileRules()}));
  all.insert(all.end(), {ForFiles(HoistFromBranchesPass()), ForFiles(MergeProductsPass()), ForFiles(shrink_file)});
  // It cancels what shrink-file has left, before move-transposes finds a worse way to.
  all.push_back(ForFiles(reshape));
  // These look for what the file has, before a rewrite changes it.
  const Phase first = {
      {ExpandGradientOpsPass(), DeadCodePass(), LearnInputSizesPass(), RecognizeGradientsPass(), SplitBatchNormPass()}};
  return {first, {.passes = local, .repeats = true}, {.passes = all, .repeats = true}};
}

absl::Status Optimize(Model& model, PassOptions options) try {
  return PassManager(model, std::move(options)).Run(DefaultPipeline());
} catch (...) {
  return Caught("optimize the model");
}

std::vector<Pass> PassesOf(const Pipeline& pipeline) {
  std::vector<Pass> passes;
  for (const Phase& phase : pipeline) {
    for (const Pass& pass : phase.passes) {
      if (std::ranges::count(passes, pass.name, &Pass::name) == 0) passes.push_back(pass);
    }
  }
  return passes;
}

absl::StatusOr<Pipeline> SelectPasses(const std::vector<Pass>& known, const std::vector<std::string>& names) try {
  Phase phase;
  for (const std::string& name : names) {
    if (const auto found = std::ranges::find(known, name, &Pass::name); found != known.end()) {
      phase.passes.push_back(*found);
      continue;
    }
    Rules rules;
    for (auto pass = known.begin(); pass != known.end() && rules.empty(); ++pass) {
      std::ranges::copy_if(pass->rules, std::back_inserter(rules), [&](const Rule& rule) { return rule.name == name; });
    }
    if (rules.empty()) return absl::NotFoundError(absl::StrCat("there is no pass or rule ", Quoted(name)));
    phase.passes.push_back(RewritePass(name, rules.front().description, rules));
  }
  return Pipeline{std::move(phase)};
} catch (...) {
  return Caught("select the passes");
}

}  // namespace graphopt
