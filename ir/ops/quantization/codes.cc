// Pack and Unpack. Along one axis, each group of codes is a number with those codes as its digits, and the numbers form
// a stream of bits. Digits and bits go from the lowest to the highest.
#include <bit>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/operand_checks.h"

namespace graphopt::ops {
namespace {

struct Groups {
  uint64_t radix = 2;
  int64_t size = 1;
  // In bits.
  int64_t width = 1;

  Dim Words(const Dim& codes, DType word) const {
    return Dim::CeilDiv(Dim::CeilDiv(codes, size) * width, BitWidth(word));
  }
};

struct Coding {
  int64_t axis = -1;
  std::optional<int64_t> bits;
  std::optional<int64_t> radix;
  std::optional<int64_t> group_size;

  void Fields(FieldVisitor& f) { f("axis", axis), f("bits", bits), f("radix", radix), f("group_size", group_size); }

  absl::StatusOr<Groups> Resolve() const {
    if (bits && !radix && !group_size) {
      if (*bits < 1 || *bits > 8) return Invalid("bits must be from 1 to 8, not ", *bits);
      return Groups{uint64_t{1} << static_cast<uint64_t>(*bits), 1, *bits};
    }
    if (bits || !radix || !group_size) return Invalid("it needs either bits, or radix and group_size");
    if (*radix < 2 || *radix > 256) return Invalid("radix must be from 2 to 256, not ", *radix);
    if (*group_size < 1) return Invalid("group_size must be positive, not ", *group_size);
    int64_t numbers = 1;
    for (int64_t i = 0; i < *group_size; ++i) {
      if (__builtin_mul_overflow(numbers, *radix, &numbers)) {
        return Invalid(*group_size, " codes of radix ", *radix, " do not fit int64");
      }
    }
    return Groups{static_cast<uint64_t>(*radix), *group_size, std::bit_width(static_cast<uint64_t>(numbers - 1))};
  }
};

absl::Status CheckWord(DType dtype) {
  if (dtype == DType::kUint8 || dtype == DType::kUint32) return absl::OkStatus();
  return Invalid("codes are packed in uint8 or uint32, not ", Name(dtype));
}

// One line of a packed tensor.
struct Stream {
  AroundAxis words;
  int64_t word_bytes;
  int64_t line;

  // Of the byte that holds `bit`.
  int64_t Offset(int64_t bit) const {
    return words.Offset(line / words.inner, bit / 8 / word_bytes, line % words.inner) * word_bytes +
           bit / 8 % word_bytes;
  }
};

struct Pack {
  static constexpr OpInfo kInfo{"Pack", 1};
  Coding coding;
  DType output_type = DType::kUint8;

  void Fields(FieldVisitor& f) { coding.Fields(f), f("output_type", output_type); }
  void Normalize(const InferContext& c) { c.NormalizeAxis(coding.axis); }

  absl::Status Infer(InferContext& c) const {
    if (c.dtype(0) != DType::kUint8) return Invalid("the codes must be uint8, not ", Name(c.dtype(0)));
    ABSL_RETURN_IF_ERROR(CheckWord(output_type));
    ABSL_RETURN_IF_ERROR(c.CheckAxis(coding.axis));
    ABSL_ASSIGN_OR_RETURN(const Groups groups, coding.Resolve());
    return c.Yield(output_type, WithAxis(c.dims(0), coding.axis, groups.Words(c.dims(0)[coding.axis], output_type)));
  }

  absl::Status Evaluate(EvalContext& c) const {
    ABSL_ASSIGN_OR_RETURN(const Groups groups, coding.Resolve());
    Tensor result = c.NewResult();
    const absl::Span<const uint8_t> codes = c.tensor(0).values<uint8_t>();
    const AroundAxis view(c.tensor(0).sizes(), coding.axis);
    auto* bytes = static_cast<uint8_t*>(result.mutable_data());
    for (Stream out{{result.sizes(), coding.axis}, ElementSize(output_type), 0}; out.line < view.outer * view.inner;
         ++out.line) {
      for (int64_t first = 0, bit = 0; first < view.length; first += groups.size) {
        uint64_t number = 0;
        for (int64_t i = std::min(first + groups.size, view.length) - 1; i >= first; --i) {
          number = number * groups.radix + codes[view.Offset(out.line / view.inner, i, out.line % view.inner)];
        }
        for (int64_t i = 0; i < groups.width; ++i, ++bit, number /= 2) bytes[out.Offset(bit)] |= number % 2 << bit % 8;
      }
    }
    return c.Yield(std::move(result));
  }
};

// Operands: words, the number of codes along the axis.
struct Unpack {
  static constexpr OpInfo kInfo{"Unpack", 2};
  Coding coding;

  void Fields(FieldVisitor& f) { coding.Fields(f); }
  void Normalize(const InferContext& c) { c.NormalizeAxis(coding.axis); }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckWord(c.dtype(0)));
    ABSL_RETURN_IF_ERROR(c.CheckAxis(coding.axis));
    ABSL_RETURN_IF_ERROR(CheckIntegers(c, {1}));
    ABSL_RETURN_IF_ERROR(CheckOneElement(c, 1, "count"));
    ABSL_ASSIGN_OR_RETURN(const Groups groups, coding.Resolve());
    const Dim count = c.contents(1).value_or(Dims{Dim::Unknown()})[0];
    if (count.is_static() && !CountElements({count.value()})) return Invalid("the count cannot be ", count.value());
    if (const Dim words = groups.Words(count, c.dtype(0)); words.Equals(c.dims(0)[coding.axis]) == Answer::kNo) {
      return Invalid(count.ToString(), " codes take ", words.ToString(), " words, which ", c.type(0).ToString(),
                     " does not have along axis ", coding.axis);
    }
    return c.Yield(DType::kUint8, WithAxis(c.dims(0), coding.axis, count));
  }

  absl::Status Evaluate(EvalContext& c) const {
    ABSL_ASSIGN_OR_RETURN(const Groups groups, coding.Resolve());
    Tensor result = c.NewResult();
    const Tensor& words = c.tensor(0);
    const std::string_view bytes = words.bytes();
    const absl::Span<uint8_t> codes = result.mutable_values<uint8_t>();
    const AroundAxis view(result.sizes(), coding.axis);
    for (Stream in{{words.sizes(), coding.axis}, ElementSize(words.dtype()), 0}; in.line < view.outer * view.inner;
         ++in.line) {
      for (int64_t first = 0, start = 0; first < view.length; first += groups.size, start += groups.width) {
        uint64_t number = 0;
        for (int64_t bit = start + groups.width - 1; bit >= start; --bit) {
          number = 2 * number + (static_cast<uint8_t>(bytes[in.Offset(bit)]) >> bit % 8) % 2;
        }
        for (int64_t i = first; i < std::min(first + groups.size, view.length); ++i, number /= groups.radix) {
          codes[view.Offset(in.line / view.inner, i, in.line % view.inner)] = number % groups.radix;
        }
      }
    }
    return c.Yield(std::move(result));
  }
};

}  // namespace

void RegisterCodeOps(OpRegistry& registry) { registry.Register<Pack, Unpack>(); }

}  // namespace graphopt::ops
