#include "ir/eval/work.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <utility>

#include "absl/strings/str_format.h"
#include "graphopt/ir/ops/einsum.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/sequence.h"
#include "ir/graph/inference.h"
#include "ir/ops/math/einsum_equation.h"

namespace graphopt {
namespace {

bool IsOneOf(const Operator& op, std::initializer_list<std::string_view> names) {
  return op.domain().empty() && std::ranges::count(names, op.name()) > 0;
}

// From `first` up to `last`, which count from the end if negative. One unknown dim if the type lacks them.
Dims DimsOf(const Type& type, int first = 0, std::optional<int> last = {}) {
  if (!type.is_ranked()) return {Dim::Unknown()};
  const int rank = type.rank();
  const int begin = first < 0 ? first + rank : first;
  const int end = last.value_or(rank) < 0 ? *last + rank : last.value_or(rank);
  if (begin < 0 || begin > end || end > rank) return {Dim::Unknown()};
  return {type.dims().begin() + begin, type.dims().begin() + end};
}

const Type& TypeAt(const InferContext& c, int operand) {
  static const Type kAbsent;
  return c.has(operand) ? c.type(operand) : kAbsent;
}

// A size of 0 counts as 1, since a kernel may loop over the other axes all the same.
double Extent(const Dims& dims) {
  double product = 1;
  for (const Dim& dim : dims) product *= dim.is_static() ? std::max(static_cast<double>(dim.value()), 1.0) : 1;
  return product;
}

// `multiply` gives the product of dims, as a Dim or a double.
template <typename Multiply>
auto CountMultiplyAdds(const Operator& op, const InferContext& c, const Type& result, const Multiply& multiply) {
  using Number = decltype(multiply(Dims{}));
  const auto of = [&](int operand, int first = 0, std::optional<int> last = {}) {
    return multiply(DimsOf(TypeAt(c, operand), first, last));
  };
  const auto results = [&] { return multiply(DimsOf(result)); };
  if (const auto* gemm = op.As<ops::Gemm>()) return results() * (gemm->trans_a ? of(0, 0, 1) : of(0, -1));
  if (IsOneOf(op, {"MatMul", "MatMulInteger", "QLinearMatMul"})) return results() * of(0, -1);
  if (IsOneOf(op, {"Conv", "ConvInteger", "DeformConv"})) return results() * of(1, 1);
  if (IsOneOf(op, {"QLinearConv"})) return results() * of(3, 1);
  if (IsOneOf(op, {"ConvTranspose"})) return of(0) * of(1, 1);
  if (IsOneOf(op, {"RNN", "GRU", "LSTM"})) return of(0, 0, -1) * (of(1) + of(2));
  if (IsOneOf(op, {"Attention"})) {
    // Each element of the queries, and of the result, meets every key once.
    return (of(0) + results()) * (of(1, -2, -1) + (c.has(4) ? of(4, -2, -1) : Number(0)));
  }
  return Number(0);
}

// An attribute that is a number, or the product of a list of them. At least 1.
double AttributeOf(const Operator& op, std::string_view name) {
  const Attributes attributes = op.attributes();
  const Attribute::Value* value = FindAttribute(attributes, name);
  if (const auto* number = std::get_if<int64_t>(value)) return Extent({*number});
  const auto* list = std::get_if<Sizes>(value);
  return list ? Extent(ToDims(*list)) : 1;
}

// The one element of an operand, if that is known.
std::optional<double> NumberAt(const InferContext& c, int operand) {
  const Tensor* tensor = c.constant(operand);
  if (!tensor || tensor->num_elements() != 1 || !IsInteger(tensor->dtype())) return std::nullopt;
  return tensor->DoubleAt(0);
}

// For each element of the spectrum, the transform takes the sum of its length's prime factors.
double FourierSteps(const Operator& op, const InferContext& c, const Type& result) {
  const bool has_frames = op.name() == "STFT";
  const int axis = has_frames ? 1 : static_cast<int>(std::clamp(NumberAt(c, 2).value_or(-2), -1e4, 1e4));
  double length = Extent(DimsOf(c.type(0), axis, axis + 1));
  if (has_frames && c.has(2)) length = Extent(DimsOf(c.type(2)));
  if (!has_frames) length = std::max(length, Extent(DimsOf(result, axis, axis + 1)));
  auto rest = static_cast<int64_t>(std::clamp(NumberAt(c, has_frames ? 3 : 1).value_or(length), 1.0, 0x1p40));
  int64_t sum = 0;
  for (int64_t factor = 2; factor * factor <= rest; ++factor) {
    for (; rest % factor == 0; rest /= factor) sum += factor;
  }
  return static_cast<double>(sum + rest);
}

// The samples in a bin of RoiAlign, on average. Without a ratio there is about one for each element that a box covers.
double SamplesPerBin(const Operator& op, const InferContext& c, const Type& result) {
  const double ratio = AttributeOf(op, "sampling_ratio");
  const Attributes attributes = op.attributes();
  const auto* scale = std::get_if<float>(FindAttribute(attributes, "spatial_scale"));
  const Tensor* boxes = c.constant(1);
  if (ratio > 1 || !scale || !boxes || !IsFloat(boxes->dtype())) return ratio * ratio;
  double area = 0;
  for (int64_t at = 0; at + 4 <= boxes->num_elements(); at += 4) {
    const auto side = [&](int64_t i) { return std::abs((boxes->DoubleAt(i + 2) - boxes->DoubleAt(i)) * *scale) + 1; };
    area += side(at) * side(at + 1);
  }
  return std::fmax(area / Extent(DimsOf(result, 0, 1)) / Extent(DimsOf(result, 2)), 1);
}

double EinsumSteps(const ops::Einsum& einsum, const InferContext& c) {
  std::vector<Dims> shapes(c.num_operands());
  for (int i = 0; i < c.num_operands(); ++i) shapes[i] = DimsOf(TypeAt(c, i));
  const absl::StatusOr<ops::Equation> equation = ops::ParseEquation(einsum.equation, shapes);
  if (!equation.ok()) return 0;
  double steps = c.num_operands();
  for (const auto& [label, dim] : equation->dims) steps *= Extent({dim});
  return steps;
}

// Of the ops whose steps are not in proportion to their operands and results.
double InnerSteps(const Operator& op, const InferContext& c, const Type& result) {
  const auto of = [&](int operand, int first = 0, std::optional<int> last = {}) {
    return Extent(DimsOf(TypeAt(c, operand), first, last));
  };
  const auto results = [&] { return Extent(DimsOf(result)); };
  const auto corners = [&] { return std::pow(4, DimsOf(c.type(0), 2).size()); };
  if (const auto* einsum = op.As<ops::Einsum>()) return EinsumSteps(*einsum, c);
  if (IsOneOf(op, {"MaxPool", "AveragePool", "LpPool"}))
    return results() * std::min(AttributeOf(op, "kernel_shape"), of(0, 2));
  if (IsOneOf(op, {"LRN"})) return results() * std::min(AttributeOf(op, "size"), of(0, 1, 2));
  if (IsOneOf(op, {"Det"})) return of(0) * of(0, -1);
  if (IsOneOf(op, {"DFT", "STFT"})) return results() * FourierSteps(op, c, result);
  if (IsOneOf(op, {"GridSample"})) return results() * corners();
  if (IsOneOf(op, {"DeformConv"})) return of(2) * of(0, 1, 2) * corners();
  if (IsOneOf(op, {"RoiAlign"})) return 4 * results() * SamplesPerBin(op, c, result);
  if (IsOneOf(op, {"MaxRoiPool"})) return of(1, 0, 1) * of(0, 1);
  // Far more boxes may be allowed than are ever kept.
  if (IsOneOf(op, {"NonMaxSuppression"})) return of(1) * std::clamp(NumberAt(c, 2).value_or(0), 0.0, 0x1p14);
  if (IsOneOf(op, {"TfIdfVectorizer"})) return 16 * of(0) * std::min(AttributeOf(op, "max_skip_count"), of(0, -1));
  return 0;
}

absl::Status CheckWindow(const Operator& op, const InferContext& c) {
  constexpr double kMostSpareTaps = 0x1p16;
  if (!IsOneOf(op, {"Conv"}) || !TypeAt(c, 0).is_static()) return absl::OkStatus();
  const double taps = AttributeOf(op, "kernel_shape");
  if (taps <= 8 * Extent(DimsOf(c.type(0), 2)) + kMostSpareTaps) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("its window of %.0f elements is far larger than its image, %s", taps, c.type(0).ToString()));
}

// What an element of a result may hold, if it is a string.
double MostCharacters(const Operator& op, const InferContext& c) {
  size_t longest = 0;
  for (int i = 0; i < c.num_operands(); ++i) {
    if (!c.constant(i) || c.dtype(i) != DType::kString) continue;
    for (const std::string& text : c.constant(i)->values<std::string>()) longest = std::max(longest, text.size());
  }
  return static_cast<double>(op.name() == "StringConcat" ? 2 * longest : longest);
}

WorkLimit*& Innermost() {
  static thread_local WorkLimit* limit = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
  return limit;
}

}  // namespace

Dim MultiplyAdds(const Node& node) {
  if (node.num_results() == 0) return 0;
  return CountMultiplyAdds(node.op(), ContextOf(node), node.result()->type(),
                           [](const Dims& dims) { return Product(dims); });
}

absl::StatusOr<Work> EstimateWork(const Operator& op, InferContext& c) {
  // What a tensor takes beside its elements.
  constexpr double kTensorBytes = 256;
  constexpr double kBytesPerStep = 2;
  if (c.results().empty() || !c.has(0) || op.Has(kReshapes)) return Work{};
  ABSL_RETURN_IF_ERROR(CheckWindow(op, c));
  Work work;
  const auto bytes_of = [](const Type& type) {
    return type.is_ranked() ? Extent(type.dims()) * ElementSize(type.dtype) : 0;
  };
  for (int i = 0; i < c.num_operands(); ++i) {
    // A Gather reads only a part of its table.
    if (i > 0 || !op.Has(kMovesFirstOperand)) work.steps += bytes_of(TypeAt(c, i)) / kBytesPerStep;
  }
  for (const Type& type : c.results()) {
    work.bytes += bytes_of(type);
    if (type.dtype == DType::kString) work.bytes += Extent(DimsOf(type)) * MostCharacters(op, c);
  }
  if (const auto* split = op.As<ops::SplitToSequence>()) {
    const auto axis = static_cast<int>(split->axis);
    double parts = Extent(DimsOf(c.type(0), axis, axis + 1));
    if (c.has(1)) parts = NumberAt(c, 1) ? parts / std::max(*NumberAt(c, 1), 1.0) : Extent(DimsOf(c.type(1)));
    work.bytes += bytes_of(c.type(0)) + parts * kTensorBytes;
  }
  const Type& result = c.results()[0];
  work.steps += work.bytes / kBytesPerStep + CountMultiplyAdds(op, c, result, Extent) + InnerSteps(op, c, result);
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

WorkLimit::WorkLimit(const ModelLimits& limits) : outer_(std::exchange(Innermost(), this)), limits_(&limits) {}
WorkLimit::WorkLimit(Work allowance) : outer_(std::exchange(Innermost(), this)), left_(allowance) {}
WorkLimit::~WorkLimit() { Innermost() = outer_; }

const ModelLimits& WorkLimit::limits() {
  static constexpr ModelLimits kDefaults;
  const WorkLimit* limit = Innermost();
  while (limit && !limit->limits_) limit = limit->outer_;
  return limit ? *limit->limits_ : kDefaults;
}

bool WorkLimit::is_folding() { return Innermost() && !Innermost()->limits_; }

absl::Status WorkLimit::Spend(const Work& work) {
  for (WorkLimit* limit = Innermost(); limit && !limit->limits_; limit = limit->outer_) {
    limit->left_.steps -= work.steps;
    if (work.bytes > limit->left_.bytes) return absl::ResourceExhaustedError("its result is too large");
    if (limit->left_.steps < 0) return absl::ResourceExhaustedError("it takes too long");
  }
  // Beside a result, a kernel holds its elements as doubles.
  ABSL_RETURN_IF_ERROR(CheckMemory("interpreting it", 3 * work.bytes, limits()));
  return CheckSteps(work.steps, 1e3, limits());
}

}  // namespace graphopt
