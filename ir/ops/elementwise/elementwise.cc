#include "graphopt/ir/ops/elementwise.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/core.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/elementwise/map.h"
#include "ir/types/float_limits.h"

namespace graphopt::ops {
namespace {

// The domains of elementwise.def. Each calls `run` with a zero of the type to compute in.
constexpr auto kReal = [](DType, auto run) { return run(double{}); };
constexpr auto kBits = [](DType, auto run) { return run(uint64_t{}); };
constexpr auto kExact = [](DType dtype, auto run) { return WithWideType(dtype, run); };
constexpr auto kWrapping = [](DType dtype, auto run) { return IsFloat(dtype) ? run(double{}) : run(uint64_t{}); };

template <typename T>
T Negate(T x) {
  return std::is_integral_v<T> ? static_cast<T>(0 - static_cast<uint64_t>(x)) : -x;
}

template <typename T>
T Multiply(T x, T y) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(x) * static_cast<uint64_t>(y));
  return x * y;
}

double LogOnePlusExp(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

template <typename T>
T Larger(T x, T y) {
  return std::isnan(x) || x > y ? x : y;
}

template <typename T>
T Smaller(T x, T y) {
  return std::isnan(x) || x < y ? x : y;
}

template <typename Domain, typename Formula>
absl::Status EvaluateBinary(EvalContext& c, Domain domain, Formula formula) {
  return domain(c.tensor(0).dtype(), [&]<typename T>(T) { return MapBinary<T>(c, formula); });
}

// Combines any number of operands from left to right, and divides by `divisor`.
template <typename Domain, typename Formula>
absl::Status EvaluateFold(EvalContext& c, Domain domain, Formula formula, int divisor = 1) {
  return domain(c.tensor(0).dtype(), [&]<typename T>(T) {
    return c.Yield(MapBlocks<T>(c, c.num_operands(), [&](const T* const* in, T* out, int64_t count) {
      std::copy_n(in[0], count, out);
      for (int operand = 1; operand < c.num_operands(); ++operand) {
        if (in[operand]) std::transform(out, out + count, in[operand], out, formula);
      }
      if (divisor != 1) std::transform(out, out + count, out, [&](T total) { return total / divisor; });
    }));
  });
}

absl::Status CheckDivisor(const EvalContext& c) {
  if (IsFloat(c.tensor(1).dtype()) || CountElements(c.result_sizes()) == 0) return absl::OkStatus();
  return std::ranges::count(c.tensor(1).ToInts(), 0) > 0 ? Invalid("an integer is divided by zero") : absl::OkStatus();
}

// The lowest integer over -1 would overflow.
template <typename T>
bool IsMinusOne(T divisor) {
  return std::is_same_v<T, int64_t> && divisor == static_cast<T>(-1);
}

int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  uint64_t power = 1;
  for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) power *= square;
  }
  return static_cast<int64_t>(power);
}

// Calls `visit` with the position of each result element and that of its element in each operand.
void ForEachPosition(const EvalContext& c, absl::FunctionRef<void(int64_t, const Sizes&)> visit) {
  const Sizes sizes = c.result_sizes();
  std::vector<Sizes> strides(c.num_operands());
  for (int i = 0; i < c.num_operands(); ++i) strides[i] = BroadcastStrides(c.tensor(i).sizes(), std::ssize(sizes));
  int64_t position = 0;
  ForEachRow(sizes, strides, [&](const Row& row) {
    Sizes offsets = row.offsets;
    for (int64_t step = 0; step < row.length; ++step) {
      visit(position++, offsets);
      for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += row.strides[i];
    }
  });
}

}  // namespace

#define GRAPHOPT_DEFINE_ROW(Name, Domain, Map, formula, ...)                                          \
  absl::Status Name::Infer(InferContext& c) const {                                                   \
    return k##Domain(DType::kFloat64, [&]<typename T>(T) {                                            \
      const auto probe = [&]([[maybe_unused]] T x, [[maybe_unused]] T y) { return formula; };         \
      return InferMap(c, #Name, std::is_same_v<decltype(probe({}, {})), bool>);                       \
    });                                                                                               \
  }                                                                                                   \
  absl::Status Name::Evaluate(EvalContext& c) const {                                                 \
    return k##Domain(c.tensor(0).dtype(),                                                             \
                     [&]<typename T>(T) { return Map<T>(c, [&](__VA_ARGS__) { return formula; }); }); \
  }
#define GRAPHOPT_UNARY(Name, Domain, formula) GRAPHOPT_DEFINE_ROW(Name, Domain, MapUnary, formula, T x)
#define GRAPHOPT_UNARY_WITH_ONE(Name, a, usual_a, formula) GRAPHOPT_UNARY(Name, Real, formula)
#define GRAPHOPT_UNARY_WITH_TWO(Name, a, usual_a, b, usual_b, formula) GRAPHOPT_UNARY(Name, Real, formula)
#define GRAPHOPT_BINARY(Name, traits, Domain, formula) GRAPHOPT_DEFINE_ROW(Name, Domain, MapBinary, formula, T x, T y)
#include "graphopt/ir/ops/elementwise.def"

absl::Status Div::Infer(InferContext& c) const { return InferMap(c, kInfo.name); }
absl::Status Div::Evaluate(EvalContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckDivisor(c));
  return EvaluateBinary(c, kExact, [](auto x, auto y) { return IsMinusOne(y) ? Negate(x) : x / y; });
}

absl::Status Mod::Infer(InferContext& c) const { return InferMap(c, fmod ? "TruncateMod" : "FloorMod"); }
absl::Status Mod::Evaluate(EvalContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckDivisor(c));
  return EvaluateBinary(c, kExact, [this]<typename T>(T x, T y) -> T {
    T rest;
    if constexpr (std::is_integral_v<T>) {
      rest = IsMinusOne(y) ? 0 : x % y;
    } else {
      rest = std::fmod(x, y);
      if (!fmod && rest == 0) return std::copysign(rest, y);
    }
    return !fmod && rest != 0 && (rest > 0) != (y > 0) ? rest + y : rest;
  });
}

absl::Status Pow::Infer(InferContext& c) const {
  if (!IsNumeric(c.dtype(0)) || !IsNumeric(c.dtype(1))) return Invalid("it takes numbers");
  return InferBroadcast(c, kInfo.name, c.dtype(0));
}
absl::Status Pow::Evaluate(EvalContext& c) const {
  if (IsInteger(c.tensor(0).dtype()) && IsInteger(c.tensor(1).dtype())) return MapBinary<int64_t>(c, IntegerPower);
  return MapBinary<double>(c, [](double x, double y) { return y == 2 ? x * x : std::pow(x, y); });
}

absl::Status BitShift::Infer(InferContext& c) const { return InferMap(c, kInfo.name); }
absl::Status BitShift::Evaluate(EvalContext& c) const {
  // The sign fills what is vacated, and a negative amount counts as a vast one.
  if (direction == Direction::kRight && !IsUnsigned(c.tensor(0).dtype())) {
    return MapBinary<int64_t>(c, [](int64_t x, int64_t y) { return x >> std::min<uint64_t>(y, 63); });
  }
  return MapBinary<uint64_t>(c, [this](uint64_t x, uint64_t y) -> uint64_t {
    if (y >= 64) return 0;
    return direction == Direction::kLeft ? x << y : x >> y;
  });
}

absl::Status Equal::Infer(InferContext& c) const {
  if (c.dtype(0) == DType::kString && c.dtype(1) == DType::kString) return InferBroadcast(c, kInfo.name, DType::kBool);
  return InferMap(c, kInfo.name, true);
}
absl::Status Equal::Evaluate(EvalContext& c) const {
  if (c.tensor(0).dtype() != DType::kString) return EvaluateBinary(c, kExact, [](auto x, auto y) { return x == y; });
  Tensor result = c.NewResult();
  ForEachPosition(c, [&](int64_t position, const Sizes& at) {
    result.mutable_values<bool>()[position] =
        c.tensor(0).values<std::string>()[at[0]] == c.tensor(1).values<std::string>()[at[1]];
  });
  return c.Yield(result);
}

absl::Status Where::Infer(InferContext& c) const {
  if (c.dtype(0) != DType::kBool) return Invalid("the condition is ", Name(c.dtype(0)), ", not bool");
  ABSL_RETURN_IF_ERROR(c.CheckSameDType(1, 2));
  return InferBroadcast(c, kInfo.name, c.dtype(1));
}
absl::Status Where::Evaluate(EvalContext& c) const {
  if (IsNumeric(c.result_type().dtype)) {
    return WithWideType(c.result_type().dtype, [&]<typename T>(T) {
      return c.Yield(MapBlocks<T>(c, 3, [](const T* const* in, T* out, int64_t count) {
        for (int64_t i = 0; i < count; ++i) out[i] = in[0][i] != 0 ? in[1][i] : in[2][i];
      }));
    });
  }
  Tensor result = c.NewResult();
  ForEachPosition(c, [&](int64_t position, const Sizes& at) {
    const int chosen = c.tensor(0).IntAt(at[0]) != 0 ? 1 : 2;
    CopyElements(c.tensor(chosen), at[chosen], result, position, 1);
  });
  return c.Yield(result);
}

absl::Status Clip::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckSameDType(0, 2));
  for (int bound = 1; bound < c.num_operands(); ++bound) {
    if (c.has(bound) && Product(c.dims(bound)).Equals(1) == Answer::kNo) {
      return Invalid("a bound must be one number, not ", c.type(bound).ToString());
    }
  }
  return c.Yield(c.dtype(0), c.dims(0));
}
absl::Status Clip::Evaluate(EvalContext& c) const {
  return WithWideType(c.result_type().dtype, [&]<typename T>(T) {
    const auto bound = [&](int operand, T otherwise) {
      if (c.has(operand)) LoadElements(c.tensor(operand).dtype(), c.tensor(operand).data(), 1, 1, &otherwise);
      return otherwise;
    };
    T low = std::numeric_limits<T>::lowest(), high = std::numeric_limits<T>::max();
    if constexpr (std::is_floating_point_v<T>) high = LargestFinite(c.result_type().dtype), low = -high;
    low = bound(1, low), high = bound(2, high);
    return MapUnary<T>(c, [&](T x) { return std::min(std::max(x, low), high); });
  });
}

// ONNX's function leaves an infinity alone where a bound is absent, but its text and ONNX Runtime make that finite.
absl::StatusOr<Values> Clip::Decompose(const Node& node, Builder& b) const {
  Value* y = node.operand(0);
  const DType dtype = y->type().dtype;
  if (dtype == DType::kUndefined) return Unsupported("the type of its operand is unknown");
  for (const int side : {1, 2}) {
    Value* bound = node.operand(side);
    if (!bound && IsFloat(dtype)) bound = b.ScalarLike(y, (side == 1 ? -1 : 1) * LargestFinite(dtype));
    if (bound) y = b.Add(Where{}, side == 1 ? b.Add(Less{}, y, bound) : b.Add(Less{}, bound, y), bound, y);
  }
  return Values{y == node.operand(0) ? b.Add(Identity{}, y) : y};
}

absl::Status Max::Infer(InferContext& c) const { return InferMap(c, kInfo.name); }
absl::Status Max::Evaluate(EvalContext& c) const {
  return EvaluateFold(c, kExact, [](auto x, auto y) { return Larger(x, y); });
}

absl::Status Min::Infer(InferContext& c) const { return InferMap(c, kInfo.name); }
absl::Status Min::Evaluate(EvalContext& c) const {
  return EvaluateFold(c, kExact, [](auto x, auto y) { return Smaller(x, y); });
}

absl::Status Sum::Infer(InferContext& c) const { return InferMap(c, kInfo.name); }
absl::Status Sum::Evaluate(EvalContext& c) const { return EvaluateFold(c, kWrapping, std::plus()); }

absl::Status Mean::Infer(InferContext& c) const { return InferMap(c, kInfo.name); }
absl::Status Mean::Evaluate(EvalContext& c) const { return EvaluateFold(c, kReal, std::plus(), c.num_operands()); }

void RegisterElementwiseOps(OpRegistry& registry) {
#define GRAPHOPT_UNARY(Name, ...) registry.Register<Name>();
#define GRAPHOPT_UNARY_WITH_ONE GRAPHOPT_UNARY
#define GRAPHOPT_UNARY_WITH_TWO GRAPHOPT_UNARY
#define GRAPHOPT_BINARY GRAPHOPT_UNARY
#include "graphopt/ir/ops/elementwise.def"
  registry.Register<BitShift, Clip, Div, Equal, Max, Mean, Min, Mod, Pow, Sum, Where>();
}

}  // namespace graphopt::ops
