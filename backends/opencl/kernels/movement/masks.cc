// The ops from which models of text make their masks, positions and labels: Trilu, OneHot and running sums.
#include <cmath>

#include "backends/opencl/kernels/kernels.h"
#include "backends/rounding.h"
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

// As many as fill the device. An item also goes through the totals of the parts before its own, so there are no more
// than a part has elements.
int64_t PartsOfLine(int64_t lines, int64_t length, const KernelBuilder& builder) {
  constexpr int64_t kShortestPart = 64;
  const int64_t wanted = 4 * builder.limits().compute_units * builder.Flat(1).group[0] / lines;
  const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  const int64_t parts = std::max<int64_t>(1, std::min({wanted, root, length / kShortestPart}));
  return CeilDiv(length, CeilDiv(length, parts));
}

// Integers are taken as unsigned, so that they wrap around.
void CompileAccumulation(const Node& node, KernelBuilder& builder) {
  const DType dtype = node.result()->type().dtype;
  const auto [outer, length, inner] = FoldAround(node.result(), *AccumulatedAxis(node));
  const bool is_product = node.op().name() == "CumProd";
  const Program program = Program("accumulate.cl")
                              .Define("ELEMENT", IsFloat(dtype) ? "float" : BitsType(dtype))
                              .Define("IS_PRODUCT", int{is_product});
  const int64_t lines = outer * inner;
  // A part's product could overflow where the running one has long been 0.
  const int64_t parts = is_product && IsFloat(dtype) ? 1 : PartsOfLine(lines, length, builder);
  std::vector<Argument> arguments = {
      Operand{0}, parts > 1 ? Argument(Scratch{}) : Null(), lines, length, inner, parts, IntAttribute(node, "reverse")};
  if (parts > 1) {
    builder.Describe("accumulate in parts");
    builder.NeedScratch(lines * parts * ElementSize(dtype));
    builder.Launch(program, "accumulate_totals", builder.Flat(lines * parts), arguments);
  }
  arguments.insert(arguments.end(), {Result{}, IntAttribute(node, "exclusive")});
  builder.Launch(program, "accumulate", builder.Flat(lines * parts), arguments);
  builder.MayOverwrite(0);
}

}  // namespace

KernelFamily MaskKernels() {
  return {{Ops<ops::Trilu>(), SupportsTrilu, nullptr, CompileTrilu},
          {{OpNamed("OneHot")}, SupportsOneHot, nullptr, CompileOneHot},
          {{OpNamed("CumSum"), OpNamed("CumProd")}, SupportsAccumulation, LikeFirstOperand, CompileAccumulation}};
}

}  // namespace graphopt::opencl
