// Reductions over any axes in any layout: a tree within each work-group, and a second launch if several groups share
// a result. Nothing is atomic, so every run gives the same bits.
#include <algorithm>
#include <bit>

#include "backends/opencl/codegen/slice_sizes.h"
#include "backends/opencl/kernels/kernels.h"
#include "backends/rounding.h"
#include "graphopt/ir/ops/pooling.h"
#include "ir/ops/common/axes.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::opencl {
namespace {

// The most terms that one item adds in a row, which bounds the rounding error, and the fewest that are worth an item.
constexpr int64_t kMostTerms = 256;
constexpr int64_t kFewestTerms = 8;

int64_t PowerOfTwoFor(int64_t count) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))); }

absl::Status SupportsFold(const Node& node) {
  if (!ReductionOf(node)) return Unsupported("its axes are only known at run time");
  const DType dtype = node.operand(0)->type().dtype;
  const bool is_exact = node.Is<ops::ReduceSum, ops::ReduceProd, ops::ReduceMax, ops::ReduceMin>();
  if (is_exact && (dtype == DType::kInt32 || dtype == DType::kInt64)) return absl::OkStatus();
  return NeedsFloat(node);
}

Tables FoldTables(const Node& node) {
  if (const auto* sum = node.As<OclBatchedReduceAdd>()) return SliceSizes(*node.operand(0), sum->axes, sum->any_batch);
  return SliceSizes(*node.operand(0), ReductionOf(node)->axes, /*any_batch=*/false);
}

Program FoldProgram(std::string_view file, const Node& node) {
  const DType dtype = node.operand(0)->type().dtype;
  const bool is_float = dtype == DType::kFloat32;
  const bool is_wide = dtype == DType::kInt64;
  Program program(file);
  const auto define = [&](std::string_view type, std::string_view neutral, std::string_view combine) {
    program.Define("T", is_float ? "float" : type).Define("NEUTRAL", neutral).Define("COMBINE(a, b)", combine);
  };
  // Sums and products of integers wrap around, which only unsigned ones may.
  if (node.Is<ops::GlobalMaxPool>()) {
    define("float", CountOf(node.operand(0)) > 0 ? "NAN" : "-INFINITY", "fmax(a, b)");
  } else if (node.Is<ops::ReduceMax>()) {
    define(is_wide ? "long" : "int", is_float ? "-INFINITY" : (is_wide ? "LONG_MIN" : "INT_MIN"),
           "(a > b || a != a ? a : b)");
  } else if (node.Is<ops::ReduceMin>()) {
    define(is_wide ? "long" : "int", is_float ? "INFINITY" : (is_wide ? "LONG_MAX" : "INT_MAX"),
           "(a < b || a != a ? a : b)");
  } else if (node.Is<ops::ReduceProd>()) {
    define(BitsType(dtype), "1", "(a * b)");
  } else {
    define(BitsType(dtype), "0", "(a + b)");
  }
  std::string_view prepare = node.Is<ops::ReduceL1>() ? "fabs(x)" : "x";
  if (node.Is<ops::ReduceL2, ops::ReduceSumSquare>()) prepare = "(x * x)";
  std::string_view finish = node.Is<ops::ReduceMean, ops::GlobalAveragePool>() ? "(x / max(count, 1))" : "x";
  if (node.Is<ops::ReduceL2, ops::ReduceLogSum>()) finish = node.Is<ops::ReduceL2>() ? "sqrt(x)" : "log(x)";
  return program.Define("PREPARE(x)", prepare).Define("FINISH(x, count)", finish);
}

void CompileFold(const Node& node, KernelBuilder& b) {
  const Tables tables = FoldTables(node);
  const Sizes& axis_slice_sizes = tables[2].values;
  const int64_t results = CountOf(node.result());
  const int64_t terms = CountOf(node.operand(0)) / results;
  const int64_t group = b.Flat(1).group[0];
  // Neighbouring items read neighbouring elements, which are terms of one result or else belong to several.
  const bool terms_are_inner = !axis_slice_sizes.empty() && axis_slice_sizes.back() == 1;
  const int64_t most_lanes = terms_are_inner ? group : group / std::min({PowerOfTwoFor(results), group, int64_t{32}});
  const int64_t lanes = std::min(PowerOfTwoFor(CeilDiv(terms, kFewestTerms)), most_lanes);
  const int64_t groups = CeilDiv(results, group / lanes);
  const int64_t parts_to_fill_device =
      std::min(CeilDiv(4 * b.limits().compute_units, groups), terms / (lanes * 4 * kFewestTerms));
  const int64_t parts = std::max({CeilDiv(terms, lanes * kMostTerms), parts_to_fill_device, int64_t{1}});
  const int64_t element_bytes = ElementSize(node.result()->type().dtype);
  const LocalMemory tree{group * element_bytes};
  b.Describe(parts > 1 ? "reduce in two stages" : "reduce");
  b.Launch(FoldProgram("reduce.cl", node), "reduce", {{groups * group, parts, 1}, {group, 1, 1}},
           {Operand{0}, parts > 1 ? Argument(Scratch{}) : Argument(Result{}), b.table(0), b.table(1), b.table(2),
            b.table(3), tables[0].values.size(), axis_slice_sizes.size(), results, terms, lanes,
            terms_are_inner ? 1 : group / lanes, parts, CeilDiv(terms, parts), tree});
  if (parts == 1) return;
  b.NeedScratch(parts * results * element_bytes);
  b.Launch(FoldProgram("reduce_parts.cl", node), "reduce_parts", b.Flat(results * group),
           {Scratch{}, Result{}, results, terms, parts, tree});
}

absl::Status SupportsArgExtreme(const Node& node) {
  const DType dtype = node.operand(0)->type().dtype;
  return dtype == DType::kFloat32 ? absl::OkStatus() : Unsupported("there is no kernel for ", Name(dtype));
}

void CompileArgExtreme(const Node& node, KernelBuilder& b) {
  const auto [outer, count, inner] = FoldAround(node.operand(0), ReductionOf(node)->axes);
  const auto* largest = node.As<ops::ArgMax>();
  const bool takes_last = largest ? largest->select_last_index : node.As<ops::ArgMin>()->select_last_index;
  const int64_t group = b.Flat(1).group[0];
  const int64_t lanes = std::min(PowerOfTwoFor(CeilDiv(count, 4 * kFewestTerms)), group);
  b.Launch(
      Program("arg_extreme.cl"), "arg_extreme", b.Flat(outer * inner * lanes),
      {Operand{0}, Result{}, outer * inner, count, inner, largest ? 1 : -1, takes_last, lanes, LocalMemory{group * 8}});
}

}  // namespace

KernelFamily ReductionKernels() {
  return {{Ops<ops::ReduceSum, ops::ReduceMean, ops::ReduceMax, ops::ReduceMin, ops::ReduceProd, ops::ReduceL1,
               ops::ReduceL2, ops::ReduceSumSquare, ops::ReduceLogSum, ops::GlobalAveragePool, ops::GlobalMaxPool>(),
           SupportsFold, ReductionLayouts, CompileFold, FoldTables, true},
          {Ops<OclBatchedReduceAdd>(), Always, nullptr, CompileFold, FoldTables, true},
          {Ops<ops::ArgMax, ops::ArgMin>(), SupportsArgExtreme, ReductionLayouts, CompileArgExtreme}};
}

}  // namespace graphopt::opencl
