#include "graphopt/ir/ops/cast.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/numbers.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/graph/inference.h"
#include "ir/ops/elementwise/symbolic_formulas.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

constexpr int64_t kBlock = 1024;

// Storing a float8e8m0 rounds up, so the other modes first move the value to the power of two that they choose.
double RoundToPowerOfTwo(double value, ExponentRounding mode) {
  if (mode == ExponentRounding::kUp || !std::isfinite(value) || value == 0) return value;
  const double below = std::ldexp(1.0, std::ilogb(value));
  return mode == ExponentRounding::kNearest && std::abs(value) >= 1.5 * below ? 2 * below : below;
}

Tensor ConvertNumbers(const Tensor& source, const Cast& cast) {
  if (source.is_splat() && source.rank() > 0) {
    return Tensor::Splat(ConvertNumbers(Tensor::Splat(source, {}), cast), source.sizes());
  }
  Tensor result(cast.to, source.sizes());
  WithWideType(source.dtype(), [&]<typename T>(T) {
    T block[kBlock];
    for (int64_t done = 0; done < source.num_elements(); done += kBlock) {
      const int64_t count = std::min(kBlock, source.num_elements() - done);
      LoadElements(source.dtype(), source.bytes().data() + done * ElementSize(source.dtype()), 1, count, block);
      if (cast.to == DType::kFloat8E8M0) {
        for (int64_t i = 0; i < count; ++i) block[i] = RoundToPowerOfTwo(block[i], cast.round_mode);
      }
      StoreElements(cast.to, block, count, static_cast<char*>(result.mutable_data()) + done * ElementSize(cast.to),
                    cast.saturate);
    }
  });
  return result;
}

template <typename T>
std::string ShortestSpelling(T value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
  char text[32];
  return {text, std::to_chars(std::begin(text), std::end(text), value).ptr};
}

Tensor FormatNumbers(const Tensor& source) {
  Tensor result(DType::kString, source.sizes());
  for (int64_t i = 0; std::string& text : result.mutable_values<std::string>()) {
    if (source.dtype() == DType::kFloat64) {
      text = ShortestSpelling(source.DoubleAt(i));
    } else if (IsFloat(source.dtype())) {
      text = ShortestSpelling(static_cast<float>(source.DoubleAt(i)));
    } else {
      text = IsUnsigned(source.dtype()) ? absl::StrCat(static_cast<uint64_t>(source.IntAt(i)))
                                        : absl::StrCat(source.IntAt(i));
    }
    ++i;
  }
  return result;
}

absl::StatusOr<Tensor> ParseNumbers(const Tensor& source, const Cast& cast) {
  Tensor result(cast.to, source.sizes());
  char* target = static_cast<char*>(result.mutable_data());
  for (const std::string& text : source.values<std::string>()) {
    if (int64_t integer = 0; IsInteger(cast.to) && absl::SimpleAtoi(text, &integer)) {
      StoreElements(cast.to, &integer, 1, target);
    } else if (uint64_t large = 0; IsInteger(cast.to) && absl::SimpleAtoi(text, &large)) {
      StoreElements(cast.to, &large, 1, target);
    } else if (double real = 0; absl::SimpleAtod(text, &real)) {
      StoreElements(cast.to, &real, 1, target, cast.saturate);
    } else {
      return Invalid(Quoted(text), " is no number");
    }
    target += ElementSize(cast.to);
  }
  return result;
}

}  // namespace

absl::Status Cast::Infer(InferContext& c) const {
  if (to == DType::kUndefined) return Invalid("it has no target type");
  Type type{to, c.type(0).shape};
  if (CanHaveContents(type)) type.contents = c.type(0).contents;
  if (type.contents && to == DType::kBool) {
    for (Dim& element : *type.contents) element = 1 - FromAnswer(element.Equals(0));
  }
  ForgetOverflows(type);
  return c.Yield(std::move(type));
}

absl::Status Cast::Evaluate(EvalContext& c) const {
  const Tensor& source = c.tensor(0);
  if (source.dtype() == to) return c.Yield(source);
  if (IsNumeric(source.dtype()) && IsNumeric(to)) return c.Yield(ConvertNumbers(source, *this));
  if (IsNumeric(source.dtype()) && to == DType::kString) return c.Yield(FormatNumbers(source));
  if (source.dtype() != DType::kString || !IsNumeric(to)) {
    return Invalid(Name(source.dtype()), " cannot be cast to ", Name(to));
  }
  ABSL_ASSIGN_OR_RETURN(Tensor parsed, ParseNumbers(source, *this));
  return c.Yield(std::move(parsed));
}

absl::Status CastLike::Infer(InferContext& c) const {
  return c.dtype(1) == DType::kUndefined ? absl::OkStatus() : To(c.dtype(1)).Infer(c);
}

absl::Status CastLike::Evaluate(EvalContext& c) const { return To(c.tensor(1).dtype()).Evaluate(c); }

void RegisterCastOps(OpRegistry& registry) { registry.Register<Cast, CastLike>(); }

}  // namespace graphopt::ops
