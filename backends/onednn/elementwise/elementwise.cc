#include "backends/onednn/elementwise/elementwise.h"

#include <algorithm>

#include "backends/onednn/elementwise/computation.h"
#include "backends/onednn/elementwise/exact.h"
#include "backends/onednn/elementwise/sweep.h"
#include "backends/onednn/kernels.h"
#include "backends/onednn/simd/lanes.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/op_layouts.h"
#include "lowering/scalar/formulas.h"

namespace graphopt::onednn {
namespace {

simd::Element ElementOf(DType dtype) {
  // In the order of simd::Element.
  constexpr std::array kTypes = {DType::kBool,   DType::kFloat16, DType::kBfloat16, DType::kInt8,
                                 DType::kInt16,  DType::kInt32,   DType::kInt64,    DType::kUint8,
                                 DType::kUint16, DType::kUint32,  DType::kUint64};
  return static_cast<simd::Element>(std::ranges::find(kTypes, dtype) - kTypes.begin());
}

Conversion Reader(DType dtype) {
  if (dtype == DType::kFloat32) return {};
  return [element = ElementOf(dtype)](const void* from, int64_t count, void* to) {
    simd::ReadLanes(element, from, count, static_cast<float*>(to));
  };
}

Conversion Writer(DType dtype) {
  if (dtype == DType::kFloat32) return {};
  return [element = ElementOf(dtype)](const void* from, int64_t count, void* to) {
    simd::WriteLanes(element, static_cast<const float*>(from), count, to);
  };
}

bool IsProgram(const Node& node) { return node.Is<Cluster>() || scalar::HasFormula(node); }

absl::Status Supports(const Node& node) { return IsProgram(node) ? absl::OkStatus() : HasExactKernel(node); }

absl::StatusOr<Kernel> Compile(const Node& node, const CompileContext& context) {
  return ElementwiseKernel(node, context, BestInstructionSet());
}

}  // namespace

bool CanJoinCluster(const Node& node) {
  // A program holds no integers, so nothing in it could read one.
  return scalar::HasFormula(node) && !IsInteger(node.result()->type().dtype) && !IsEmpty(node.result());
}

Kernel ElementwiseKernel(const Node& node, const CompileContext& context, InstructionSet set) {
  if (!IsProgram(node)) return ExactKernel(node, context.threads);
  const auto program = context.weights.Once("program", [&] { return scalar::ProgramOf(node); });
  std::vector<bool> is_read(node.num_operands());
  for (const scalar::Instruction& instruction : program->instructions) {
    if (instruction.opcode == scalar::Opcode::kInput) is_read[instruction.immediate] = true;
  }
  const auto compile = [&](const std::vector<bool>& is_uniform) {
    std::string form = "code ";
    for (const bool is_one_number : is_uniform) form += is_one_number ? '1' : 'n';
    return *context.weights.Once(form, [&] { return FastestComputation(*program, is_uniform, set); });
  };
  return SweepKernel(node, {sizeof(float), Reader, Writer, true}, is_read, context.threads, compile);
}

KernelFamily ElementwiseKernels() {
  return {{Ops<Cluster>(), Supports, ElementwiseLayouts, ServingTwins<Compile>},
          {scalar::OpsWithFormulas(), Supports, ElementwiseLayouts, ServingTwins<Compile>},
          {OpsWithExactKernels(), Supports, ElementwiseLayouts, ServingTwins<Compile>}};
}

}  // namespace graphopt::onednn
