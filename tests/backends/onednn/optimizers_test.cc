#include "backends/onednn/training/optimizers.h"

#include <cstring>
#include <random>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/optimizers.h"
#include "graphopt/lowering/layouts.h"
#include "passes/checking/compare.h"
#include "tests/testing/testing.h"

namespace graphopt::onednn {
namespace {

using ops::UpdatePositions;
using testing::ValueOf;

Tensor Floats(int64_t count, double low, double high, std::mt19937_64& random) {
  std::vector<double> values(count);
  for (double& value : values) value = low + (high - low) * static_cast<double>(random() >> 40U) * 0x1p-24;
  return Tensor::FromDoubles(DType::kFloat32, {count}, values);
}

std::vector<Datum> RunKernel(const Node& node, const Kernel& kernel, const std::vector<Datum>& operands,
                             bool is_in_place) {
  std::vector<Datum> results;
  std::vector<void*> to;
  for (const Value* result : node.results())
    to.push_back(std::get<Tensor>(results.emplace_back(Tensor(DType::kFloat32, SizesOf(result)))).mutable_data());
  std::vector<const void*> from(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) from[i] = std::get<Tensor>(operands[i]).data();
  REQUIRE(std::ssize(kernel.may_overwrite) == node.num_results());
  for (const auto [operand, result] : kernel.may_overwrite) {
    if (is_in_place) from[operand] = std::memcpy(to[result], from[operand], CountOf(node.result(result)) * 4);
  }
  std::vector<char> scratch(kernel.scratch_bytes);
  testing::RequireOk(kernel.run({from.data(), to.data(), scratch.data()}));
  return results;
}

void CheckAgainstInterpreter(const Operator& op, const std::vector<Datum>& operands, double absolute_tolerance) {
  Graph graph;
  Values inputs;
  for (const Datum& operand : operands) inputs.push_back(graph.AddInput("", TypeOf(operand)));
  const int num_states = *ops::NumOptimizerStates(op);
  const UpdatePositions at = UpdatePositions::Of(static_cast<int>(inputs.size()), num_states);
  const Node& node = *ValueOf(graph.Insert({op, inputs, at.next_state(num_states, 0)}));
  const std::vector<Datum> expected = ValueOf(Evaluate(node, operands));
  for (const InstructionSet set : {InstructionSet::kPortable, InstructionSet::kAvx2, InstructionSet::kAvx512}) {
    for (int threads = 1; threads <= 3 && set <= BestInstructionSet(); ++threads) {
      const Kernel kernel = OptimizerKernel(node, threads, set);
      CHECK(kernel.implementation.starts_with("optimizer:jit") == (set != InstructionSet::kPortable));
      for (const bool is_in_place : {false, true}) {
        const std::vector<Datum> actual = RunKernel(node, kernel, operands, is_in_place);
        for (size_t i = 0; i < expected.size(); ++i) {
          INFO(op.name() << " on " << kernel.implementation << ", " << threads << " threads, result " << i);
          CHECK(Compare(actual[i], expected[i], {2e-5, absolute_tolerance}).mismatch.empty());
        }
      }
    }
  }
}

TEST_CASE("the optimizers' kernel agrees with the interpreter, in place or not", "[optimizers]") {
  const Sizes counts = {1, 9001, 7, 16, 67, 4099, 3};
  const ops::Adam unusual{.weight_decay = 0.1F, .beta1 = 0.7F, .beta2 = 0.9F, .epsilon = 0.01F};
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const Operator& op :
       std::vector<Operator>{ops::Sgd{}, ops::Sgd{0.1F}, ops::Momentum{}, ops::Momentum{0.1F, 0.5F}, ops::Adam{},
                             unusual, ops::AdamW{}, ops::AdamW{unusual}}) {
    std::vector<Datum> operands = {Tensor::Scalar(DType::kFloat32, 0.25), Tensor::Scalar(DType::kFloat32, 3)};
    for (int role = 0; role < 2 + *ops::NumOptimizerStates(op); ++role) {
      for (const int64_t count : counts) operands.emplace_back(Floats(count, role == 3 ? 0.01 : -1, 1, random));
    }
    CheckAgainstInterpreter(op, operands, 1e-5);
  }
}

TEST_CASE("an interpolated average of an infinite state is NaN", "[optimizers]") {
  const auto scalar = [](double value) { return Datum(Tensor::Scalar(DType::kFloat32, value)); };
  for (const bool of_mean : {false, true}) {
    for (const double state : {0.5, HUGE_VAL}) {
      CheckAgainstInterpreter(ops::Adam{.interpolates_mean = of_mean, .interpolates_squares = !of_mean},
                              {scalar(1), scalar(1), scalar(3), scalar(2), scalar(state), scalar(state)}, 1e-5);
    }
  }
}

TEST_CASE("Adam without an epsilon still divides by the root of a denormal number", "[optimizers]") {
  const auto scalar = [](double value) { return Datum(Tensor::Scalar(DType::kFloat32, value)); };
  CheckAgainstInterpreter(ops::Adam{.beta1 = 0.5F, .beta2 = 0.5F, .epsilon = 0},
                          {scalar(1), scalar(1), scalar(3), scalar(0x1p-66), scalar(0), scalar(0)}, 0);
}

}  // namespace
}  // namespace graphopt::onednn
