#include "ir/eval/work.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "absl/strings/str_format.h"
#include "ir/graph/inference.h"

namespace graphopt {
namespace {

CostContext CostOf(const Operator& op, InferContext& types) {
  CostContext cost(types);
  if (op.def().cost && !types.results().empty()) op.def().cost(op.erased(), cost);
  return cost;
}

// What an element of a result may hold, if it is a string: one of an operand, or two that an elementwise op has joined.
double MostCharacters(const Operator& op, const InferContext& c) {
  size_t longest = 0;
  for (int i = 0; i < c.num_operands(); ++i) {
    if (!c.constant(i) || c.dtype(i) != DType::kString) continue;
    for (const std::string& text : c.constant(i)->values<std::string>()) longest = std::max(longest, text.size());
  }
  return static_cast<double>(op.Has(kElementwise) ? 2 * longest : longest);
}

WorkLimit*& InnermostLimit() {
  static thread_local WorkLimit* limit = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
  return limit;
}

}  // namespace

Dim MultiplyAdds(const Node& node) {
  InferContext types = ContextOf(node);
  types.results() = TypesOf(node.results());
  Dim sum = 0;
  for (const Dims& factors : CostOf(node.op(), types).products) sum = sum + Product(factors);
  return sum;
}

absl::StatusOr<Work> EstimateWork(const Operator& op, InferContext& c) {
  constexpr double kBytesPerStep = 2;
  if (c.results().empty() || !c.has(0) || op.Has(kReshapes)) return Work{};
  const CostContext cost = CostOf(op, c);
  ABSL_RETURN_IF_ERROR(cost.refusal);
  Work work{cost.bytes, cost.steps};
  const auto count = [](const Type& type) { return type.is_ranked() ? CostContext::Extent(type.dims()) : 0; };
  // A Gather reads only a part of its table.
  for (int i = op.Has(kMovesFirstOperand) ? 1 : 0; i < c.num_operands(); ++i) {
    if (c.has(i) && c.type(i).is_ranked()) work.steps += count(c.type(i)) * ElementSize(c.dtype(i)) / kBytesPerStep;
  }
  for (const Type& type : c.results()) {
    if (!type.is_ranked()) continue;
    work.bytes += count(type) * (ElementSize(type.dtype) + (type.dtype == DType::kString ? MostCharacters(op, c) : 0));
  }
  work.steps += work.bytes / kBytesPerStep;
  return work;
}

int64_t MemoryLimit(const ModelLimits& limits) {
  static const int64_t kInstalled = [] {
    int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (int64_t most = 0; std::ifstream(path) >> most) bytes = std::min(bytes, most);
    }
    return bytes;
  }();
  return limits.max_memory.value_or(kInstalled);
}

absl::Status CheckMemory(std::string_view what, double bytes, const ModelLimits& limits) {
  if (bytes <= static_cast<double>(MemoryLimit(limits))) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("%s needs %.0f bytes of memory, over the limit of %d; use smaller inputs, or raise --max-memory",
                      what, bytes, MemoryLimit(limits)));
}

absl::Status CheckSteps(double steps, double steps_per_trip, const ModelLimits& limits) {
  const double most = steps_per_trip * static_cast<double>(std::max(limits.max_trips, ModelLimits{}.max_trips));
  if (steps <= most) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "it takes about %.2g steps, over the limit of %.2g; use smaller inputs, or raise --max-trips", steps, most));
}

WorkLimit::WorkLimit(const ModelLimits& limits) : outer_(std::exchange(InnermostLimit(), this)), limits_(&limits) {}
WorkLimit::WorkLimit(Work allowance) : outer_(std::exchange(InnermostLimit(), this)), left_(allowance) {}
WorkLimit::~WorkLimit() { InnermostLimit() = outer_; }

const ModelLimits& WorkLimit::limits() {
  static constexpr ModelLimits kDefaults;
  const WorkLimit* limit = InnermostLimit();
  while (limit && !limit->limits_) limit = limit->outer_;
  return limit ? *limit->limits_ : kDefaults;
}

bool WorkLimit::is_folding() { return InnermostLimit() && !InnermostLimit()->limits_; }

absl::Status WorkLimit::Spend(const Work& work) {
  for (WorkLimit* limit = InnermostLimit(); limit && !limit->limits_; limit = limit->outer_) {
    limit->left_.steps -= work.steps;
    if (work.bytes > limit->left_.bytes) return absl::ResourceExhaustedError("its result is too large");
    if (limit->left_.steps < 0) return absl::ResourceExhaustedError("it takes too long");
  }
  // Beside a result, a kernel holds its elements as doubles.
  ABSL_RETURN_IF_ERROR(CheckMemory("interpreting it", 3 * work.bytes, limits()));
  return CheckSteps(work.steps, 1e3, limits());
}

}  // namespace graphopt
