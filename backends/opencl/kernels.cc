#include "backends/opencl/kernels.h"

#include "absl/container/flat_hash_map.h"
#include "graphopt/ir/op_registry.h"

namespace graphopt::opencl {

#define GRAPHOPT_KERNEL_FAMILY(Family) Lowerings Family##Lowerings();
#include "backends/opencl/families.def"

const OpDef* OpNamed(std::string_view name) { return OpRegistry::Builtin().Find("", name).at(0); }

const Lowering* FindLowering(const Node& node) {
  static const auto kByOp = [] {
    std::vector<Lowerings> families;
#define GRAPHOPT_KERNEL_FAMILY(Family) families.push_back(Family##Lowerings());
#include "backends/opencl/families.def"
    absl::flat_hash_map<const OpDef*, Lowering> by_op;
    for (const Lowerings& family : families) {
      for (const Lowering& lowering : family) {
        for (const OpDef* op : lowering.ops) by_op.emplace(op, lowering);
      }
    }
    return by_op;
  }();
  const auto found = kByOp.find(&node.op().def());
  return found == kByOp.end() ? nullptr : &found->second;
}

absl::Status HasKernel(const Node& node) {
  const Lowering* lowering = FindLowering(node);
  if (!lowering) return Unsupported("there is no kernel for this op");
  const auto is_empty = [](const Value* value) { return value && CountOf(value) == 0; };
  const bool has_empty =
      std::ranges::any_of(node.operands(), is_empty) || std::ranges::any_of(node.results(), is_empty);
  return has_empty && !lowering->takes_empty ? Unsupported("a tensor is empty") : lowering->supports(node);
}

absl::Status NeedsFloat(const Node& node) {
  for (const Value* value : {node.operand(0), node.result()}) {
    if (value->type().dtype != DType::kFloat32)
      return Unsupported("there is no kernel for ", Name(value->type().dtype));
  }
  return absl::OkStatus();
}

absl::Status NeedsOnlyFloats(const Node& node) {
  const auto is_float = [](const Value* value) { return !value || value->type().dtype == DType::kFloat32; };
  const bool are_floats =
      std::ranges::all_of(node.operands(), is_float) && std::ranges::all_of(node.results(), is_float);
  return are_floats ? absl::OkStatus() : Unsupported("it is not all float32");
}

absl::Status NeedsBitsType(const Node& node) {
  const DType dtype = node.result()->type().dtype;
  return BitsType(dtype).empty() ? Unsupported("there is no kernel for ", Name(dtype)) : absl::OkStatus();
}

std::string_view BitsType(DType dtype) {
  switch (ElementSize(dtype)) {
    case 1:
      return "uchar";
    case 2:
      return "ushort";
    case 4:
      return "uint";
    case 8:
      return "ulong";
    default:
      return "";
  }
}

}  // namespace graphopt::opencl
