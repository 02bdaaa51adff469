// Range, ConstantOfShape and Trilu, which make the positions and masks that follow from a run's sizes.
#include <cstring>

#include "backends/onednn/kernels.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/placement.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/types/numeric.h"

namespace graphopt::onednn {
namespace {

template <typename Wide>
Wide NumberIn(const Buffers& buffers, int operand, DType dtype) {
  Wide number = 0;
  LoadElements(dtype, buffers.operands[operand], 1, 1, &number);
  return number;
}

Kernel CompileRange(const Node& node, const CompileContext& /*context*/) {
  const DType dtype = node.result()->type().dtype;
  return WithWideType(dtype, [&]<typename Wide>(Wide) -> Kernel {
    const auto run = [dtype, count = CountOf(node.result())](const Buffers& buffers) {
      const Wide start = NumberIn<Wide>(buffers, 0, dtype), delta = NumberIn<Wide>(buffers, 2, dtype);
      std::array<Wide, 256> ramp;
      for (int64_t first = 0; first < count; first += std::ssize(ramp)) {
        const int64_t some = std::min(std::ssize(ramp), count - first);
        for (int64_t i = 0; i < some; ++i) ramp[i] = start + static_cast<Wide>(first + i) * delta;
        StoreElements(dtype, ramp.data(), some, buffers.result<char>() + first * ElementSize(dtype));
      }
      return absl::OkStatus();
    };
    return {.implementation = "ramp", .run = run, .unread = {1}};
  });
}

Kernel CompileFill(const Node& node, const CompileContext& /*context*/) {
  const auto run = [value = node.As<ops::ConstantOfShape>()->value,
                    count = CountOf(node.result())](const Buffers& buffers) {
    CopyRuns(static_cast<const char*>(value.data()), 0, buffers.result<char>(), value.num_bytes(), value.num_bytes(),
             count);
    return absl::OkStatus();
  };
  return {.implementation = "fill", .run = run, .unread = {0}};
}

Kernel CompileTriangle(const Node& node, const CompileContext& /*context*/) {
  const Sizes sizes = SizesOf(node.result());
  const int64_t height = sizes.end()[-2], width = sizes.back(), element = ElementSize(node.result()->type().dtype);
  const DType shift_type = node.operand(1) ? node.operand(1)->type().dtype : DType::kUndefined;
  const auto run = [=, upper = node.As<ops::Trilu>()->upper,
                    rows = CountOf(node.result()) / width](const Buffers& buffers) {
    const int64_t shift =
        shift_type == DType::kUndefined ? 0 : std::clamp(NumberIn<int64_t>(buffers, 1, shift_type), -height, width);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t edge = std::clamp<int64_t>(row % height + shift + (upper ? 0 : 1), 0, width) * element;
      const int64_t begin = upper ? edge : 0, end = upper ? width * element : edge;
      char* const to = buffers.result<char>() + row * width * element;
      std::memset(to, 0, width * element);
      std::memcpy(to + begin, buffers.operand<char>(0) + row * width * element + begin, end - begin);
    }
    return absl::OkStatus();
  };
  return {"triangle", run};
}

}  // namespace

KernelFamily FillKernels() {
  return {{Ops<ops::Range>(), Always, nullptr, CompileRange},
          {Ops<ops::ConstantOfShape>(), Always, nullptr, ServingTwins<CompileFill>},
          {Ops<ops::Trilu>(), Always, nullptr, CompileTriangle}};
}

}  // namespace graphopt::onednn
