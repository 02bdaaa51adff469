// The default pipeline on random models. tests/fuzz/README.md says how to run it for longer.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <ranges>

#include "absl/strings/str_join.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/passes/pipelines.h"
#include "graphopt/passes/surgery.h"
#include "ir/onnx/export/weight_file.h"
#include "passes/manager/selection.h"
#include "tests/fuzz/generator.h"
#include "tests/fuzz/oracle.h"
#include "tests/fuzz/seeds.h"
#include "tests/passes/rules/rule_case.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

constexpr uint64_t kRunsPerModel = 4;

class Campaign final : PassObserver {
 public:
  void Check(const Model& model, uint64_t seed) {
    ++num_models_;
    trusts_names_ = seed % 3 == 0;
    const absl::StatusOr<bool> ran = Examine(model, seed);
    num_run_ += ran.value_or(true);
    if (ran.ok()) return;
    const Model reduced = Reduce(model, seed);
    const absl::Status status = Examine(reduced, seed).status();
    const auto text = [](const Model& one) { return DumpText(one, nullptr).value_or("no text"); };
    // Catch2 would wrap the lines.
    std::cout << "seed " << seed << ": " << status.message() << "\nrules: " << absl::StrJoin(fired_now_, " ") << "\n"
              << text(reduced) << "became\n"
              << (result_ ? text(*result_) : "");
    FAIL_CHECK("the model of seed " << seed << " is printed above");
  }

  // Most models must have run, or the comparisons say nothing.
  void Conclude() const {
    std::set<std::string> idle;
    for (const Pass& pass : PassesOf(pipeline_)) {
      for (const Rule& rule : pass.rules) {
        if (!fired_.contains(rule.name)) idle.insert(rule.name);
      }
    }
    std::cout << num_run_ << " of " << num_models_ << " models ran; " << fired_.size()
              << " rules fired; never: " << (idle.empty() ? "none" : absl::StrJoin(idle, " ")) << "\n";
    CHECK(2 * num_run_ >= num_models_);
  }

 private:
  void OnRewrite(const RewriteEvent& event) override {
    fired_.emplace(event.rule);
    fired_now_.emplace(event.rule);
  }

  absl::StatusOr<Model> Read(const std::string& bytes, const OpRegistry& ops) const {
    ABSL_ASSIGN_OR_RETURN(Model model, ModelFromBytes(bytes, ops));
    if (trusts_names_) ABSL_RETURN_IF_ERROR(TrustDimNames(model));
    return model;
  }

  absl::StatusOr<std::string> Optimized(const std::string& bytes) {
    ABSL_ASSIGN_OR_RETURN(Model model, Read(bytes, OpRegistry::Builtin()));
    ABSL_RETURN_IF_ERROR(PassManager(model, {.observers = {this}}).Run(pipeline_));
    return ModelToBytes(model);
  }

  struct Run {
    std::vector<Datum> inputs;
    std::vector<Datum> outputs;
  };

  static absl::Status CheckResults(const Model& original, const std::vector<Run>& runs, const Model& changed) {
    for (const Run& run : runs) {
      std::string sizes = "on";
      for (const Datum& input : run.inputs) absl::StrAppend(&sizes, " ", TypeOf(input).ToString());
      absl::StatusOr<std::vector<Datum>> actual = fuzz::InterpretCheckingTypes(*changed.graph, run.inputs);
      // Rounding may take a float out of the range of a cast. The results must still agree.
      if (absl::IsOutOfRange(actual.status())) actual = Interpret(*changed.graph, run.inputs);
      ABSL_RETURN_IF_ERROR(WithContext(sizes, actual.status()));
      const std::string difference = fuzz::Disagreement(*original.graph, run.inputs, run.outputs, *actual);
      if (!difference.empty()) return Invalid(sizes, ": ", difference);
    }
    return absl::OkStatus();
  }

  // Cuts a model that fails at the earliest output, and then at the latest inputs, at which it still does.
  Model Reduce(const Model& model, uint64_t seed) {
    absl::StatusOr<Model> read = ModelFromBytes(ModelToBytes(model).value_or(""), fuzz::OpsWithMystery());
    if (!read.ok() || Examine(*read, seed).ok()) return model.Clone();
    std::vector<std::string> names;
    for (const Node& node : read->graph->nodes()) {
      if (node.num_operands() > 0 && node.result()->type().is_ranked()) names.push_back(node.result()->name());
    }
    const auto cut = [&](const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
      Model part = read->Clone();
      const bool fails = ExtractSubgraph(part, inputs, outputs).ok() && !Examine(part, seed).ok();
      if (fails) read = std::move(part);
      return fails;
    };
    for (auto name = names.begin(); name != names.end() && !cut({}, {*name});) ++name;
    for (const std::string& name : std::views::reverse(names)) cut({name}, {});
    return *std::move(read);
  }

  // Returns whether the model ran at any size.
  absl::StatusOr<bool> Examine(const Model& model, uint64_t seed) {
    fired_now_.clear();
    result_.reset();
    ABSL_ASSIGN_OR_RETURN(const std::string file, ModelToBytes(model));
    ABSL_ASSIGN_OR_RETURN(const Model original, Read(file, fuzz::OpsWithMystery()));
    std::vector<Run> runs;
    for (uint64_t i = 0; i < kRunsPerModel; ++i) {
      std::vector<Datum> inputs = fuzz::VariedInputs(*original.graph, (seed * kRunsPerModel) + i);
      absl::StatusOr<std::vector<Datum>> outputs = fuzz::InterpretCheckingTypes(*original.graph, inputs);
      if (!outputs.ok() && !fuzz::IsRefusal(outputs.status())) return outputs.status();
      if (outputs.ok()) runs.push_back({std::move(inputs), *std::move(outputs)});
    }
    if (runs.empty()) return false;
    ABSL_RETURN_IF_ERROR(CheckPipeline(file, original, runs));
    ABSL_RETURN_IF_ERROR(CheckInOpset(7 + static_cast<int>(seed % (kLatestOpset - 6)), original, runs));
    return true;
  }

  absl::Status CheckPipeline(const std::string& file, const Model& original, const std::vector<Run>& runs) {
    ABSL_ASSIGN_OR_RETURN(const std::string once, Optimized(file));
    ABSL_ASSIGN_OR_RETURN(result_, ModelFromBytes(once, fuzz::OpsWithMystery()));
    ABSL_RETURN_IF_ERROR(CheckResults(original, runs, *result_));
    if (Optimized(file).value_or("") != once) return Invalid("the same input gave other bytes");
    fired_now_.clear();
    ABSL_ASSIGN_OR_RETURN(const std::string twice, Optimized(once));
    if (twice != once)
      return Invalid("optimizing again changed it to\n", ModelToText(*ModelFromBytes(twice)).value_or(""));

    // A backend's pipeline may use any op.
    result_ = original.Clone();
    ABSL_RETURN_IF_ERROR(PassManager(*result_, {.target = Target::Backend("any"), .observers = {this}}).Run(pipeline_));
    return WithContext("with any op", CheckResults(original, runs, *result_));
  }

  absl::Status CheckInOpset(int opset, const Model& original, std::vector<Run> runs) {
    // Before allowzero, there is no way to say what ONNX Runtime does with such a target.
    std::erase_if(runs,
                  [&](const Run& run) { return opset < 14 && fuzz::HasForbiddenTarget(*original.graph, run.inputs); });
    result_ = original.Clone();
    if (const absl::Status moved = SetOpset(*result_, opset); !moved.ok()) {
      return absl::IsUnimplemented(moved) && opset < original.opset ? absl::OkStatus() : moved;
    }
    ABSL_ASSIGN_OR_RETURN(const std::string moved, ModelToBytes(*result_));
    ABSL_ASSIGN_OR_RETURN(result_, ModelFromBytes(moved, fuzz::OpsWithMystery()));
    return WithContext(absl::StrCat("in opset ", opset), CheckResults(original, runs, *result_));
  }

  Pipeline pipeline_ = DefaultPipeline();
  std::set<std::string> fired_;
  std::set<std::string> fired_now_;
  std::optional<Model> result_;
  bool trusts_names_ = false;
  int64_t num_models_ = 0;
  int64_t num_run_ = 0;
};

// The models of the rules' text cases that take any numbers, and end however they are changed.
std::vector<Model> RuleModels() {
  std::vector<Model> models;
  for (const RuleCase& test : ReadAllRuleCases()) {
    if (test.settings.contains("numeric")) continue;
    Model model = ModelBefore(test);
    bool suits = std::ranges::all_of(model.graph->inputs(), [](const Value* x) { return x->type().is_ranked(); });
    Walk(*model.graph, [&](const Node& node) { suits &= !node.Is<ops::Loop>(); });
    if (suits) models.push_back(std::move(model));
  }
  return models;
}

TEST_CASE("the default pipeline keeps the results of random models", "[fuzz]") {
  Campaign campaign;
  for (auto [seed, end] = fuzz::Seeds(); seed < end; ++seed) campaign.Check(fuzz::RandomModel(seed), seed);
  campaign.Conclude();
}

TEST_CASE("the default pipeline keeps the results of mutated rule cases", "[fuzz]") {
  const std::vector<Model> models = RuleModels();
  Campaign campaign;
  for (auto [seed, end] = fuzz::Seeds(); seed < end; ++seed) {
    for (uint64_t attempt = 0; attempt < 8; ++attempt) {
      const absl::StatusOr<Model> mutant = fuzz::Mutate(models[seed % models.size()], (8 * seed) + attempt);
      if (!mutant.ok()) continue;
      campaign.Check(*mutant, seed);
      break;
    }
  }
  campaign.Conclude();
}

TEST_CASE("a negative size from a mutation is refused", "[fuzz]") {
  const std::string_view text = "g () => (y) <int64[1] s = {-1}> { y = ConstantOfShape <value = int64[1] {1}> (s) }";
  CheckFails(TryParse(text).status(), "impossible type int64[-1]");
}

TEST_CASE("the oracle tells a wrong result from rounding", "[fuzz]") {
  const Model model = Parse("g (float[8] x) => (float[8] y) <float big = {4096}> { s = Add(x, big) y = Sub(s, big) }");
  const std::vector<Datum> inputs = fuzz::RandomInputs(*model.graph, 1);
  const std::vector<Datum> expected = ValueOf(fuzz::InterpretCheckingTypes(*model.graph, inputs));
  CHECK(fuzz::Disagreement(*model.graph, inputs, expected, inputs).empty());
  CHECK_FALSE(fuzz::Disagreement(*model.graph, inputs, expected, fuzz::RandomInputs(*model.graph, 2)).empty());
}

TEST_CASE("the noise of one element does not excuse another", "[fuzz]") {
  const Model model = Parse("g (float[2] x) => (y) <float[2] big = {1e6, 0}> { s = Add(x, big) y = Sub(s, big) }");
  const std::vector<Datum> inputs = {Tensor::Of<float>({2}, {1, 1})};
  const auto disagreement = [&](float first, float second) {
    return fuzz::Disagreement(*model.graph, inputs, inputs, {Tensor::Of<float>({2}, {first, second})});
  };
  CHECK(disagreement(1.1F, 1).empty());
  CHECK_FALSE(disagreement(1, 1.1F).empty());
  CHECK_FALSE(disagreement(NAN, 1).empty());
}

TEST_CASE("the oracle notices a type that does not hold", "[fuzz]") {
  Model model = Parse("g (float[n] x) => (y) { y = Concat <axis = 0> (x, x) }");
  const std::vector<Datum> inputs = {Tensor(DType::kFloat32, {3})};
  Value* x = model.graph->inputs()[0];
  Node& concat = *model.graph->last();
  model.graph->SetOperand(concat, 1, Builder(*model.graph, &concat).Add(ops::Neg{}, x));
  RequireOk(fuzz::InterpretCheckingTypes(*model.graph, inputs).status());
  model.graph->SetOperand(concat, 1, Builder(*model.graph, &concat).Constant(Tensor(DType::kFloat32, {1})));
  CheckFails(fuzz::InterpretCheckingTypes(*model.graph, inputs).status(), "inferred as float[2*n] but is float[4]");
}

}  // namespace
}  // namespace graphopt::testing
