#include "lowering/runtime/collective_kernels.h"

#include <algorithm>
#include <cstring>

#include "graphopt/lowering/layouts.h"
#include "ir/ops/training/collectives.h"

namespace graphopt {
namespace {

// Whether the plan keeps the results where they are, and unread, until it has waited for them.
bool IsAwaited(const Node& start) {
  return std::ranges::all_of(start.results(), [](const Value* result) {
    return result->num_uses() == 1 && (*result->uses().begin()).user().Is<ops::AwaitAllReduce>();
  });
}

// Brings the operands to the memory of the results, unless they share it.
std::vector<Ranks::Array> InResults(std::vector<Ranks::Array> arrays, const Buffers& buffers) {
  for (size_t i = 0; Ranks::Array& array : arrays) {
    array.data = buffers.results[i];
    const void* operand = buffers.operands[i++];
    if (array.data != operand && array.count > 0)
      std::memcpy(array.data, operand, array.count * ElementSize(array.dtype));
  }
  return arrays;
}

}  // namespace

bool IsCollective(const Node& node) { return node.Is<ops::AllReduce, ops::StartAllReduce, ops::AwaitAllReduce>(); }

Kernel CollectiveKernel(const Node& node) {
  Kernel kernel{"ranks"};
  std::vector<Ranks::Array> arrays;
  for (const Value* result : node.results()) {
    arrays.push_back({result->type().dtype, nullptr, CountOf(result)});
    kernel.may_overwrite.emplace_back(result->index(), result->index());
  }
  if (const auto* sum = node.As<ops::AllReduce>()) {
    kernel.run = [arrays, ranks = sum->ranks](const Buffers& buffers) {
      const std::vector<Ranks::Array> own = InResults(arrays, buffers);
      return ranks ? ranks->Sum(own) : absl::OkStatus();
    };
  } else if (const auto* start = node.As<ops::StartAllReduce>()) {
    kernel.run = [arrays, ranks = start->ranks, is_awaited = IsAwaited(node)](const Buffers& buffers) {
      std::vector<Ranks::Array> own = InResults(arrays, buffers);
      if (ranks) ranks->StartSum(std::move(own));
      return ranks && !is_awaited ? ranks->AwaitSums() : absl::OkStatus();
    };
  } else {
    kernel.run = [arrays, ranks = node.As<ops::AwaitAllReduce>()->ranks](const Buffers& buffers) -> absl::Status {
      if (ranks) ABSL_RETURN_IF_ERROR(ranks->AwaitSums());
      InResults(arrays, buffers);
      return absl::OkStatus();
    };
  }
  return kernel;
}

}  // namespace graphopt
