#include "backends/onednn/elementwise/exact.h"

#include <algorithm>
#include <functional>

#include "backends/onednn/elementwise/sweep.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "ir/ops/common/wide.h"
#include "ir/support/hash_map.h"
#include "ir/types/numeric.h"

namespace graphopt::onednn {
namespace {

using ExactLoop = void (*)(const Node& node, const void* const* inputs, void* output, int64_t count);

// A lane holds the wide type of its element, as in the reference.
Conversion WideReader(DType dtype) {
  if (ElementSize(dtype) == 8) return {};
  return WithWideType(dtype, [&]<typename T>(T) -> Conversion {
    return [dtype](const void* from, int64_t count, void* to) {
      LoadElements(dtype, from, 1, count, static_cast<T*>(to));
    };
  });
}

Conversion WideWriter(DType dtype) {
  if (ElementSize(dtype) == 8) return {};
  return WithWideType(dtype, [&]<typename T>(T) -> Conversion {
    return [dtype](const void* from, int64_t count, void* to) {
      StoreElements(dtype, static_cast<const T*>(from), count, to);
    };
  });
}

// A Cast converts straight into the result.
Conversion NoConversion(DType /*dtype*/) { return {}; }

template <typename T, auto kFormula>
void Unary(const Node& /*node*/, const void* const* inputs, void* output, int64_t count) {
  const auto* x = static_cast<const T*>(inputs[0]);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(output)[i] = kFormula(x[i]);
}

template <typename T, auto kFormula>
void Binary(const Node& /*node*/, const void* const* inputs, void* output, int64_t count) {
  const auto* x = static_cast<const T*>(inputs[0]);
  const auto* y = static_cast<const T*>(inputs[1]);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(output)[i] = kFormula(x[i], y[i]);
}

template <typename T, auto kFormula>
void Fold(const Node& node, const void* const* inputs, void* output, int64_t count) {
  const int num_operands = node.num_operands();
  for (int64_t i = 0; i < count; ++i) {
    T total = static_cast<const T*>(inputs[0])[i];
    for (int other = 1; other < num_operands; ++other) {
      if (node.operand(other)) total = kFormula(total, static_cast<const T*>(inputs[other])[i]);
    }
    static_cast<T*>(output)[i] = total;
  }
}

template <typename T>
void Clip(const Node& node, const void* const* inputs, void* output, int64_t count) {
  const T low = node.operand(1) ? *static_cast<const T*>(inputs[1]) : std::numeric_limits<T>::lowest();
  const T high = node.operand(2) ? *static_cast<const T*>(inputs[2]) : std::numeric_limits<T>::max();
  const auto* x = static_cast<const T*>(inputs[0]);
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(output)[i] = std::min(std::max(x[i], low), high);
}

template <typename T>
void Where(const Node& /*node*/, const void* const* inputs, void* output, int64_t count) {
  const auto* condition = static_cast<const int64_t*>(inputs[0]);
  for (int64_t i = 0; i < count; ++i)
    static_cast<T*>(output)[i] = static_cast<const T*>(inputs[condition[i] != 0 ? 1 : 2])[i];
}

template <typename T>
void Mod(const Node& node, const void* const* inputs, void* output, int64_t count) {
  constexpr auto kFloored = [](T x, T y) { return x % y != 0 && (x % y > 0) != (y > 0) ? x % y + y : x % y; };
  (node.As<ops::Mod>()->fmod ? Binary<T, std::modulus{}> : Binary<T, kFloored>)(node, inputs, output, count);
}

template <typename T>
void BitShift(const Node& node, const void* const* inputs, void* output, int64_t count) {
  constexpr auto kLeft = [](uint64_t x, uint64_t y) { return y < 64 ? x << y : 0; };
  constexpr auto kRight = [](T x, uint64_t y) -> T { return y < 64 ? x >> y : (std::is_signed_v<T> ? x >> 63U : 0); };
  const bool is_left = node.As<ops::BitShift>()->direction == ops::BitShift::Direction::kLeft;
  (is_left ? Binary<T, kLeft> : Binary<T, kRight>)(node, inputs, output, count);
}

// Arithmetic is unsigned, so that overflow wraps around.
template <typename T>
const HashMap<OpId, ExactLoop>& ExactLoops() {
  using Bits = uint64_t;
  constexpr auto kAbs = [](T x) { return x > 0 ? x : WrappingMul<T>(x, -1); };
  constexpr auto kSign = [](T x) { return x > 0 ? 1 : -static_cast<int>(x != 0); };
  constexpr auto kRelu = [](T x) { return x > 0 ? x : 0; };
  static const HashMap<OpId, ExactLoop> kLoops = {
      {kOpId<ops::Add>, Binary<Bits, std::plus{}>},
      {kOpId<ops::Sub>, Binary<Bits, std::minus{}>},
      {kOpId<ops::Mul>, Binary<Bits, std::multiplies{}>},
      {kOpId<ops::Div>, Binary<T, std::divides{}>},
      {kOpId<ops::Mod>, Mod<T>},
      {kOpId<ops::Neg>, Unary<Bits, std::negate{}>},
      {kOpId<ops::Abs>, Unary<T, kAbs>},
      {kOpId<ops::Sign>, Unary<T, kSign>},
      {kOpId<ops::Relu>, Unary<T, kRelu>},
      {kOpId<ops::Sum>, Fold<Bits, std::plus{}>},
      {kOpId<ops::Min>, Fold<T, Smaller<T>>},
      {kOpId<ops::Max>, Fold<T, Larger<T>>},
      {kOpId<ops::Clip>, Clip<T>},
      {kOpId<ops::Equal>, Binary<Bits, std::equal_to{}>},
      {kOpId<ops::Less>, Binary<T, std::less{}>},
      {kOpId<ops::LessOrEqual>, Binary<T, std::less_equal{}>},
      {kOpId<ops::Greater>, Binary<T, std::greater{}>},
      {kOpId<ops::GreaterOrEqual>, Binary<T, std::greater_equal{}>},
      {kOpId<ops::Where>, Where<Bits>},
      {kOpId<ops::BitwiseNot>, Unary<Bits, std::bit_not{}>},
      {kOpId<ops::BitwiseAnd>, Binary<Bits, std::bit_and{}>},
      {kOpId<ops::BitwiseOr>, Binary<Bits, std::bit_or{}>},
      {kOpId<ops::BitwiseXor>, Binary<Bits, std::bit_xor{}>},
      {kOpId<ops::BitShift>, BitShift<T>},
  };
  return kLoops;
}

DType DataType(const Node& node) { return node.operand(node.Is<ops::Where>() ? 1 : 0)->type().dtype; }

// The interpreter checks any other divisor for zeros, and for the -1 that overflows.
bool IsSafeDivisor(const Value* divisor) {
  return divisor->constant() &&
         std::ranges::none_of(divisor->constant()->ToInts(), [](int64_t y) { return y == 0 || y == -1; });
}

}  // namespace

std::vector<OpId> OpsWithExactKernels() {
  std::vector<OpId> ops = {kOpId<ops::Cast>};
  for (const auto& [op, loop] : ExactLoops<int64_t>()) ops.push_back(op);
  return ops;
}

absl::Status HasExactKernel(const Node& node) {
  const DType dtype = DataType(node);
  if (const auto* cast = node.As<ops::Cast>()) {
    if (IsNumeric(dtype) && IsNumeric(cast->to) && cast->to != DType::kFloat8E8M0) return absl::OkStatus();
    return Unsupported("there is no kernel from ", Name(dtype), " to ", Name(cast->to));
  }
  if (!IsInteger(dtype) || !ExactLoops<int64_t>().contains(node.op().id()))
    return Unsupported("there is no kernel for these element types");
  if (node.Is<ops::Div, ops::Mod>() && !IsSafeDivisor(node.operand(1)))
    return Unsupported("its divisor must be checked");
  return absl::OkStatus();
}

Kernel ExactKernel(const Node& node, int threads) {
  const DType dtype = DataType(node);
  Computation computation{"elementwise:exact"};
  const auto* cast = node.As<ops::Cast>();
  if (cast) {
    WithWideType(dtype, [&]<typename T>(T) {
      computation.run = [cast](const void* const* inputs, void* const* outputs, int64_t count, void* /*scratch*/) {
        StoreElements(cast->to, static_cast<const T*>(inputs[0]), count, outputs[0], cast->saturate);
      };
    });
  } else {
    const ExactLoop loop = (IsUnsigned(dtype) ? ExactLoops<uint64_t>() : ExactLoops<int64_t>()).at(node.op().id());
    computation.run = [&node, loop](const void* const* inputs, void* const* outputs, int64_t count, void* /*scratch*/) {
      loop(node, inputs, outputs[0], count);
    };
  }
  std::vector<bool> is_read;
  for (const Value* operand : node.operands()) is_read.push_back(operand != nullptr);
  return SweepKernel(node, {8, WideReader, cast ? NoConversion : WideWriter, false}, is_read, threads,
                     [&](const std::vector<bool>& /*is_uniform*/) { return computation; });
}

}  // namespace graphopt::onednn
