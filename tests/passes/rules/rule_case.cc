#include "tests/passes/rules/rule_case.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/pipelines.h"
#include "graphopt/passes/surgery.h"
#include "ir/onnx/export/weight_file.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "passes/manager/selection.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

struct Recorder final : PassObserver {
  void OnRewrite(const RewriteEvent& event) override { fired.emplace(event.rule); }
  bool WantsMisses(std::string_view rule) const override { return rule == watched; }
  void OnMiss(std::string_view /*rule*/, const Node& /*node*/, std::string_view reason) override {
    absl::StrAppend(&misses, reason, "\n");
  }

  std::string watched;
  std::set<std::string> fired;
  std::string misses;
};

std::string Setting(const RuleCase& test, const std::string& key, const std::string& otherwise) {
  return test.settings.contains(key) ? test.settings.at(key) : otherwise;
}

bool SameOutputs(const Graph& a, const Graph& b);

bool SameComputation(const Value* a, const Value* b) {
  if (!a || !b) return a == b;
  if (a->constant() && b->constant()) return Compare(*a->constant(), *b->constant(), {1e-5, 0}).mismatch.empty();
  if (a->captured() || b->captured()) return SameComputation(a->captured(), b->captured());
  if (a->index() != b->index() || !a->producer() != !b->producer()) return false;
  if (!a->producer()) return true;
  const Node& x = *a->producer();
  const Node& y = *b->producer();
  if (x.op() != y.op()) return false;
  for (int i = 0; i < x.num_bodies(); ++i) {
    if (!SameOutputs(x.body(i), y.body(i))) return false;
  }
  return std::ranges::equal(x.operands(), y.operands(), SameComputation) ||
         (x.op().Has(kCommutative) && x.num_operands() == 2 && y.num_operands() == 2 &&
          SameComputation(x.operand(0), y.operand(1)) && SameComputation(x.operand(1), y.operand(0)));
}

bool SameOutputs(const Graph& a, const Graph& b) {
  return std::ranges::count(OpNames(a), ' ') == std::ranges::count(OpNames(b), ' ') &&
         std::ranges::equal(a.outputs(), b.outputs(), SameComputation);
}

void CheckSameResults(const Model& before, const Model& after) {
  for (const SampleOptions& options : {SampleOptions{1, 1, 6}, SampleOptions{2, 3, 8}}) {
    const std::vector<Datum> inputs = ValueOf(SampleInputs(before, options));
    const std::vector<Datum> expected = ValueOf(Interpret(*before.graph, inputs));
    const std::vector<Datum> actual = ValueOf(Interpret(*after.graph, inputs));
    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      // Reordered arithmetic in 16 bits cancels to errors of about this size.
      const bool is_narrow = BitWidth(TypeOf(expected[i]).dtype) <= 16;
      const std::string mismatch = Compare(actual[i], expected[i], {1e-4, is_narrow ? 2e-2 : 1e-4}).mismatch;
      INFO(mismatch);
      CHECK(mismatch.empty());
    }
  }
}

}  // namespace

std::vector<RuleCase> ReadRuleCases(const std::filesystem::path& file) {
  std::vector<RuleCase> cases;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with("=== ")) cases.push_back({absl::StrCat(file.filename().string(), ": ", line.substr(4))});
    if (cases.empty() || line.starts_with("=== ") || line.starts_with("#")) continue;
    RuleCase& test = cases.back();
    const std::pair<std::string, std::string> parts = absl::StrSplit(line, absl::MaxSplits(": ", 1));
    if (line.starts_with("--- ")) {
      test.expectation = parts.first.substr(4);
      test.expected = parts.second;
    } else if (test.before.empty() && !parts.second.empty() && std::ranges::all_of(parts.first, absl::ascii_islower)) {
      test.settings.insert(parts);
    } else {
      absl::StrAppend(test.expectation.empty() ? &test.before : &test.expected, line, "\n");
    }
  }
  return cases;
}

std::vector<RuleCase> ReadAllRuleCases() {
  const std::filesystem::recursive_directory_iterator folder(SourceRoot() / "tests/passes/rules");
  std::vector<RuleCase> cases;
  for (const std::filesystem::path& file : std::set<std::filesystem::path>(begin(folder), end(folder))) {
    if (file.extension() == ".txt") std::ranges::move(ReadRuleCases(file), std::back_inserter(cases));
  }
  return cases;
}

Model ModelBefore(const RuleCase& test) {
  Model model = ParseWithConstants(test.before, std::stoi(Setting(test, "opset", std::to_string(kLatestOpset))));
  if (Setting(test, "names", "trusted") == "trusted") RequireOk(TrustDimNames(model));
  return model;
}

std::set<std::string> CheckRuleCase(const RuleCase& test) {
  const bool portable = Setting(test, "portable", "yes") == "yes";
  const std::vector<std::string> names = absl::StrSplit(Setting(test, "run", ""), ", ", absl::SkipEmpty());
  static const Pipeline kDefault = DefaultPipeline();
  const Model before = ModelBefore(test);
  Model after = before.Clone();
  Recorder recorder;
  if (!names.empty()) recorder.watched = names.back();
  const Target& for_file =
      Setting(test, "target", "") == "onnxruntime" ? Target::OnnxRuntimeOnly() : Target::OnnxRuntime();
  PassManager manager(after, {.target = portable ? for_file : Target::Backend("any"), .observers = {&recorder}});
  RequireOk(manager.Run(names.empty() ? kDefault : ValueOf(SelectPasses(PassesOf(kDefault), names))));

  INFO("the result is\n" << ValueOf(DumpText(after, nullptr)) << "and the misses are\n" << recorder.misses);
  const std::string expected(absl::StripAsciiWhitespace(test.expected));
  if (test.expectation == "becomes") {
    CHECK(SameOutputs(*after.graph, *ParseWithConstants(expected, portable ? before.opset : kLatestOpset).graph));
  } else if (test.expectation == "ops") {
    CHECK(OpNames(*after.graph) == expected);
  } else {
    REQUIRE(test.expectation == "refuses");
    CHECK_FALSE(recorder.fired.contains(recorder.watched));
    CHECK((!expected.empty() && recorder.misses.find(expected) != std::string::npos));
  }
  if (portable) after = ValueOf(ModelFromBytes(ValueOf(ModelToBytes(after))));
  if (Setting(test, "numeric", "yes") == "yes") CheckSameResults(before, after);
  return recorder.fired;
}

}  // namespace graphopt::testing
