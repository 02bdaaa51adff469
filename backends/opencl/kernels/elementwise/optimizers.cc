// SGD, momentum, Adam and AdamW, with a launch for each parameter, and in place.
#include "graphopt/ir/ops/optimizers.h"

#include <cmath>

#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/kernels/kernels.h"

namespace graphopt::opencl {
namespace {

// As update.cl names them.
struct Settings {
  float decay = 0;
  float shrinkage = 0;
  float beta1 = 0;
  float beta2 = 0;
  float epsilon = 0;
  bool interpolates_mean = false;
  bool interpolates_squares = false;
};

Settings SettingsOf(const Node& node) {
  if (const auto* op = node.As<ops::Sgd>()) return {op->weight_decay};
  if (const auto* op = node.As<ops::Momentum>()) return {op->weight_decay, 0, op->momentum};
  const bool is_decoupled = node.Is<ops::AdamW>();
  const ops::Adam& adam = is_decoupled ? node.As<ops::AdamW>()->adam : *node.As<ops::Adam>();
  return {is_decoupled ? 0 : adam.weight_decay,
          is_decoupled ? adam.weight_decay : 0,
          adam.beta1,
          adam.beta2,
          adam.epsilon,
          adam.interpolates_mean,
          adam.interpolates_squares};
}

absl::Status SupportsUpdate(const Node& node) {
  const int states = *ops::NumOptimizerStates(node.op());
  const int parameters = ops::UpdatePositions::Of(node.num_operands(), states).num_parameters;
  return node.num_results() == (1 + states) * parameters ? NeedsFloat(node) : Unsupported("it lacks a result");
}

void CompileUpdate(const Node& node, KernelBuilder& builder) {
  const int states = *ops::NumOptimizerStates(node.op());
  const auto at = ops::UpdatePositions::Of(node.num_operands(), states);
  const Settings settings = SettingsOf(node);
  const Program program = LaneProgram("update.cl", builder.limits())
                              .Define("STATES", states)
                              .Define("INTERPOLATES_MEAN", settings.interpolates_mean)
                              .Define("INTERPOLATES_SQUARES", settings.interpolates_squares);
  const bool is_adam = states == ops::Adam::kNumStates;
  builder.Describe("update");
  if (is_adam) {
    builder.NeedScratch(2 * sizeof(float));
    builder.Launch(program, "correct_bias", Grid{},
                   {Operand{at.kStep}, Scratch{}, std::log(settings.beta1), std::log(settings.beta2)});
  }
  for (int i = 0; i < at.num_parameters; ++i) {
    const auto state = [&](int which) { return which < states ? Argument(Operand{at.state(which, i)}) : Null(); };
    const auto next = [&](int which) { return which < states ? Argument(Result{at.next_state(which, i)}) : Null(); };
    const int64_t count = CountOf(node.operand(at.parameter(i)));
    builder.Launch(program, "update", RunGrid(builder, 1, count),
                   {Operand{at.kRate}, is_adam ? Argument(Scratch{}) : Null(), Operand{at.parameter(i)},
                    Operand{at.gradient(i)}, state(0), state(1), Result{at.next_parameter(i)}, next(0), next(1), count,
                    settings.decay, settings.shrinkage, settings.beta1, settings.beta2, settings.epsilon});
    builder.MayOverwrite(at.parameter(i), at.next_parameter(i));
    for (int which = 0; which < states; ++which) builder.MayOverwrite(at.state(which, i), at.next_state(which, i));
  }
}

}  // namespace

Lowerings OptimizerLowerings() {
  return {{Ops<ops::Sgd, ops::Momentum, ops::Adam, ops::AdamW>(), SupportsUpdate, nullptr, CompileUpdate}};
}

}  // namespace graphopt::opencl
