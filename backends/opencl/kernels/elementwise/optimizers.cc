// SGD, momentum, Adam and AdamW, with a launch for each parameter, and in place.
#include "graphopt/ir/ops/optimizers.h"

#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/codegen/scalar_code.h"
#include "backends/opencl/kernels/kernels.h"
#include "lowering/scalar/updates.h"

namespace graphopt::opencl {
namespace {

absl::Status SupportsUpdate(const Node& node) {
  const int states = *ops::NumOptimizerStates(node.op());
  const int parameters = ops::UpdatePositions::Of(node.num_operands(), states).num_parameters;
  return node.num_results() == (1 + states) * parameters ? NeedsFloat(node) : Unsupported("it lacks a result");
}

void CompileUpdate(const Node& node, KernelBuilder& builder) {
  const int states = *ops::NumOptimizerStates(node.op());
  const auto at = ops::UpdatePositions::Of(node.num_operands(), states);
  std::vector<std::string> next_values = {"next[0]", "next[1]", "next[2]"};
  next_values.resize(1 + states);
  const Program program =
      LaneProgram("update.cl", builder.limits())
          .Define("STATES", states)
          .Define("RATES", ScalarCode(scalar::RatesProgram(node.op()), {"(Floats)(*rate)", "(Floats)(*step)"},
                                      {"found[0]", "found[1]", "found[2]"}))
          .Define("UPDATE", ScalarCode(scalar::UpdateProgram(node.op()),
                                       {"(Floats)(rates[0])", "(Floats)(rates[1])", "(Floats)(rates[2])",
                                        "OWN(parameter)", "OWN(gradient)", "OWN(first)", "OWN(second)"},
                                       next_values));
  builder.Describe("update");
  builder.NeedScratch(scalar::kParameter * sizeof(float));
  builder.Launch(program, "find_rates", Grid{}, {Operand{at.kRate}, Operand{at.kStep}, Scratch{}});
  for (int i = 0; i < at.num_parameters; ++i) {
    const auto state = [&](int which) { return which < states ? Argument(Operand{at.state(which, i)}) : Null(); };
    const auto next = [&](int which) { return which < states ? Argument(Result{at.next_state(which, i)}) : Null(); };
    const int64_t count = CountOf(node.operand(at.parameter(i)));
    builder.Launch(program, "update", RunGrid(builder, 1, count),
                   {Scratch{}, Operand{at.parameter(i)}, Operand{at.gradient(i)}, state(0), state(1),
                    Result{at.next_parameter(i)}, next(0), next(1), count});
    builder.MayOverwrite(at.parameter(i), at.next_parameter(i));
    for (int which = 0; which < states; ++which) builder.MayOverwrite(at.state(which, i), at.next_state(which, i));
  }
}

}  // namespace

KernelFamily OptimizerKernels() {
  return {{Ops<ops::Sgd, ops::Momentum, ops::Adam, ops::AdamW>(), SupportsUpdate, nullptr, CompileUpdate}};
}

}  // namespace graphopt::opencl
