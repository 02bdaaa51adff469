#include "backends/opencl/kernels/kernels.h"

namespace graphopt::opencl {

#define GRAPHOPT_KERNEL_FAMILY(Family) KernelFamily Family##Kernels();
#include "backends/opencl/kernels/families.def"

const KernelTable<KernelRow>& Kernels() {
  static const KernelTable<KernelRow> kKernels({
#define GRAPHOPT_KERNEL_FAMILY(Family) Family##Kernels(),
#include "backends/opencl/kernels/families.def"
  });
  return kKernels;
}

absl::Status HasKernel(const Node& node) { return Kernels().Supports(node); }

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
