// The ops from which models of text make their masks, positions and labels: Trilu, OneHot and running sums.
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/placement.h"

namespace graphopt::opencl {
namespace {

int64_t IntAttribute(const Node& node, std::string_view name) {
  return std::get<int64_t>(*FindAttribute(node.op().attributes(), name));
}

absl::Status SupportsTrilu(const Node& node) {
  if (node.operand(1) && node.operand(1)->type().dtype != DType::kInt64) return Unsupported("its k is not int64");
  return NeedsBitsType(node);
}

void CompileTrilu(const Node& node, KernelBuilder& builder) {
  const Sizes sizes = SizesOf(node.result());
  const int64_t count = CountOf(node.result());
  builder.Launch(
      Program("triangle.cl").Define("BITS", BitsType(node.result()->type().dtype)), "triangle", builder.Flat(count),
      {Operand{0}, Operand{1}, Result{}, count, sizes.end()[-2], sizes.back(), node.As<ops::Trilu>()->upper});
  builder.MayOverwrite(0);
}

absl::Status SupportsOneHot(const Node& node) {
  const DType dtype = node.operand(0)->type().dtype;
  if (dtype != DType::kInt32 && dtype != DType::kInt64) return Unsupported("its indices are ", Name(dtype));
  return NeedsBitsType(node);
}

void CompileOneHot(const Node& node, KernelBuilder& builder) {
  const Value* result = node.result();
  const int64_t axis = (IntAttribute(node, "axis") + result->type().rank()) % result->type().rank();
  builder.Launch(Program("one_hot.cl")
                     .Define("BITS", BitsType(result->type().dtype))
                     .Define("INDEX", node.operand(0)->type().dtype == DType::kInt64 ? "long" : "int"),
                 "one_hot", builder.Flat(CountOf(result)),
                 {Operand{0}, Operand{2}, Result{}, CountOf(result), SizesOf(result)[axis], Strides(*result)[axis]});
}

std::optional<Sizes> AccumulatedAxis(const Node& node) {
  return KnownAxes(node.operand(1), node.result()->type().rank());
}

absl::Status SupportsAccumulation(const Node& node) {
  if (!AccumulatedAxis(node)) return Unsupported("its axis is no constant");
  const DType dtype = node.result()->type().dtype;
  return IsInteger(dtype) && BitWidth(dtype) >= 32 ? absl::OkStatus() : NeedsFloat(node);
}

// Integers are taken as unsigned, so that they wrap around.
void CompileAccumulation(const Node& node, KernelBuilder& builder) {
  const DType dtype = node.result()->type().dtype;
  const auto [outer, length, inner] = FoldAround(node.result(), *AccumulatedAxis(node));
  builder.Launch(Program("accumulate.cl")
                     .Define("ELEMENT", IsFloat(dtype) ? "float" : BitsType(dtype))
                     .Define("IS_PRODUCT", int{node.op().name() == "CumProd"}),
                 "accumulate", builder.Flat(outer * inner),
                 {Operand{0}, Result{}, outer * inner, length, inner, IntAttribute(node, "exclusive"),
                  IntAttribute(node, "reverse")});
  builder.MayOverwrite(0);
}

}  // namespace

KernelFamily MaskKernels() {
  return {{Ops<ops::Trilu>(), SupportsTrilu, nullptr, CompileTrilu},
          {{OpNamed("OneHot")}, SupportsOneHot, nullptr, CompileOneHot},
          {{OpNamed("CumSum"), OpNamed("CumProd")}, SupportsAccumulation, LikeFirstOperand, CompileAccumulation}};
}

}  // namespace graphopt::opencl
