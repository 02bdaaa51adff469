// ONNX Runtime judges random models: what it gives for the original must be what it gives for our optimized file, and
// what our backends give. tests/fuzz/README.md says how to run it for longer.
#include <iostream>
#include <map>

#include "graphopt/backends/onednn.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/lowering/executable.h"
#include "graphopt/passes/pipelines.h"
#include "ir/onnx/export/weight_file.h"
#include "tests/backends/onnxruntime/client.h"
#include "tests/backends/onnxruntime/deviations.h"
#include "tests/fuzz/generator.h"
#include "tests/fuzz/oracle.h"
#include "tests/fuzz/seeds.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

using Data = OnnxRuntime::Data;

constexpr uint64_t kRunsPerModel = 4;
// The newest that it reads.
constexpr int kItsOpset = 26;

class Court {
 public:
  struct Verdict {
    bool is_judged = false;
    // The first mismatch of ours.
    std::string fault;
    // For each mismatch of its own, the reason.
    std::vector<std::string_view> deviations;
  };

  Verdict Judge(const Model& model, uint64_t seed) {
    const std::string file = ValueOf(ModelToBytes(model));
    const Model original = ValueOf(ModelFromBytes(file));
    std::vector<Data> runs(kRunsPerModel);
    for (uint64_t i = 0; i < kRunsPerModel; ++i) {
      runs[i] = fuzz::VariedInputs(*original.graph, (seed * kRunsPerModel) + i);
    }
    const auto expected = peer_.Run(file, runs);
    Verdict verdict;
    if (std::ranges::none_of(expected, [](const auto& one) { return one.ok(); })) return verdict;

    Model optimized = original.Clone();
    const absl::Status status = Optimize(optimized);
    if (!status.ok()) return {.fault = status.ToString()};
    const auto after = peer_.Run(ValueOf(ModelToBytes(optimized)), runs);
    const absl::StatusOr<Executable> executable = Executable::Compile(original, backend_, {.warms_up = false});
    for (size_t i = 0; i < runs.size() && verdict.fault.empty(); ++i) {
      const absl::StatusOr<Data> interpreted = fuzz::InterpretCheckingTypes(*original.graph, runs[i]);
      if (!expected[i].ok() || absl::IsOutOfRange(interpreted.status())) continue;
      verdict.is_judged = true;
      const auto hear = [&](std::string_view who, const absl::StatusOr<Data>& actual, const Model* run_by_peer) {
        const std::string difference = actual.ok() ? fuzz::Disagreement(*original.graph, runs[i], *expected[i], *actual)
                                                   : actual.status().ToString();
        if (difference.empty()) return true;
        std::optional<std::string_view> deviation;
        if (!actual.ok()) {
          deviation = ExplainRefusal(actual.status(), original, runs[i]);
        } else {
          deviation = FindDeviation(*original.graph, runs[i]);
          if (!deviation && run_by_peer) deviation = FindDeviation(*run_by_peer->graph, runs[i]);
        }
        if (deviation) {
          verdict.deviations.push_back(*deviation);
        } else {
          verdict.fault = absl::StrCat(who, ", run ", i, ": ", difference, "\non", Describe(runs[i]));
          if (run_by_peer)
            absl::StrAppend(&verdict.fault, "\n", DumpText(optimized, nullptr).value_or(""), "came from");
        }
        return false;
      };
      if (hear("the interpreter", interpreted, nullptr) && hear("the optimized file", after[i], &optimized)) {
        hear("the CPU backend", executable.ok() ? executable->Run(runs[i]) : executable.status(), nullptr);
      }
    }
    return verdict;
  }

  const std::string& version() const { return peer_.version(); }

 private:
  static std::string Describe(const Data& inputs) {
    constexpr int64_t kMostShown = 12;
    std::string text;
    for (const Datum& input : inputs) {
      const auto& tensor = std::get<Tensor>(input);
      absl::StrAppend(&text, " ", tensor.type().ToString());
      for (int64_t i = 0; tensor.num_elements() <= kMostShown && i < tensor.num_elements(); ++i) {
        absl::StrAppend(&text, " ", tensor.DoubleAt(i));
      }
    }
    return text;
  }

  OnnxRuntime peer_;
  std::shared_ptr<const Backend> backend_ = OnednnBackend({1});
};

TEST_CASE("ONNX Runtime agrees on random models", "[onnxruntime]") {
  Court court;
  uint64_t num_judged = 0;
  std::map<std::string_view, int> deviations;
  const auto [first, end] = fuzz::Seeds();
  for (uint64_t seed = first; seed < end; ++seed) {
    const fuzz::GeneratorOptions options{.mystery_op = false, .any_dtype = seed % 3 == 0, .newest_opset = kItsOpset};
    const Model model = fuzz::RandomModel(seed, options);
    const Court::Verdict verdict = court.Judge(model, seed);
    num_judged += verdict.is_judged;
    for (const std::string_view reason : verdict.deviations) ++deviations[reason];
    if (verdict.fault.empty()) continue;
    const Model reduced =
        fuzz::FirstFailingPart(model, [&](const Model& part) { return !court.Judge(part, seed).fault.empty(); });
    // Catch2 would wrap the lines.
    std::cout << "seed " << seed << ": " << court.Judge(reduced, seed).fault << "\n"
              << DumpText(reduced, nullptr).value_or("");
    FAIL_CHECK("the model of seed " << seed << " is printed above");
  }
  std::cout << "ONNX Runtime " << court.version() << " judged " << num_judged << " of " << end - first << " models\n";
  for (const auto& [reason, count] : deviations) std::cout << count << " runs differ since " << reason << "\n";
  CHECK(2 * num_judged >= end - first);
}

}  // namespace
}  // namespace graphopt::testing
