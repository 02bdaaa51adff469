#include "ir/types/numeric.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "ir/support/precondition.h"

namespace graphopt {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// A float of at most 8 bits with a sign and subnormals. Codes are without the sign bit.
struct Minifloat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  unsigned largest;
  unsigned nan;
  std::optional<unsigned> infinity;

  unsigned sign_bit() const { return 1U << static_cast<unsigned>(exponent_bits + mantissa_bits); }
  // The "FNUZ" formats spend the code of -0 on NaN.
  bool has_negative_zero() const { return nan != sign_bit(); }

  double Decode(uint8_t bits) const {
    if (!has_negative_zero() && bits == nan) return kNaN;
    const unsigned code = bits & (sign_bit() - 1);
    const double sign = (bits & sign_bit()) ? -1 : 1;
    if (code > largest) return code == infinity ? sign * HUGE_VAL : kNaN;
    const int one = 1 << mantissa_bits;
    const int exponent = static_cast<int>(code) / one;
    const int mantissa = static_cast<int>(code) % one + (exponent > 0 ? one : 0);
    return sign * std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits);
  }

  uint8_t Encode(double value, bool saturate) const {
    const unsigned sign = std::signbit(value) ? sign_bit() : 0;
    if (std::isnan(value)) return nan == largest ? sign_bit() : nan | sign;
    const double magnitude = std::min(std::abs(value), 1e30);
    const int exponent = std::max(magnitude == 0 ? 0 : std::ilogb(magnitude) + bias, 1);
    // Rounding up to the next power of two carries into the exponent by itself.
    const auto steps = static_cast<unsigned>(std::nearbyint(std::ldexp(magnitude, mantissa_bits + bias - exponent)));
    const unsigned code = ((exponent - 1) << mantissa_bits) + steps;
    if (code > largest) return (saturate ? largest : infinity.value_or(nan)) | sign;
    return code == 0 && !has_negative_zero() ? 0 : code | sign;
  }
};

const Minifloat& MinifloatOf(DType dtype) {
  static constexpr Minifloat kE4M3FN{4, 3, 7, 0x7E, 0x7F, {}};
  static constexpr Minifloat kE4M3FNUZ{4, 3, 8, 0x7F, 0x80, {}};
  static constexpr Minifloat kE5M2{5, 2, 15, 0x7B, 0x7E, 0x7C};
  static constexpr Minifloat kE5M2FNUZ{5, 2, 16, 0x7F, 0x80, {}};
  // These have no NaN; ONNX stores -0 for one.
  static constexpr Minifloat kE2M1{2, 1, 1, 0x7, 0x7, {}};
  static constexpr Minifloat kE2M3{2, 3, 1, 0x1F, 0x1F, {}};
  static constexpr Minifloat kE3M2{3, 2, 3, 0x1F, 0x1F, {}};
  switch (dtype) {
    case DType::kFloat8E4M3FN:
      return kE4M3FN;
    case DType::kFloat8E4M3FNUZ:
      return kE4M3FNUZ;
    case DType::kFloat8E5M2:
      return kE5M2;
    case DType::kFloat8E5M2FNUZ:
      return kE5M2FNUZ;
    case DType::kFloat4E2M1:
      return kE2M1;
    case DType::kFloat6E2M3:
      return kE2M3;
    case DType::kFloat6E3M2:
      return kE3M2;
    default:
      throw BrokenPrecondition(std::string(Name(dtype)) + " is not numeric");
  }
}

// A bare exponent. Values between two powers of two round up, which is ONNX's default.
uint8_t EncodeE8M0(double value, bool saturate) {
  if (std::isnan(value)) return 0xFF;
  const double magnitude = std::clamp(std::abs(value), 0x1p-200, 0x1p200);
  const int exponent = std::ilogb(magnitude);
  const int code = exponent + 127 + (std::ldexp(1.0, exponent) < magnitude);
  return code < 0 || code > 0xFE ? (saturate ? std::clamp(code, 0, 0xFE) : 0xFF) : code;
}

uint16_t EncodeBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16U) | 0x40U;
  return (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
}

// static_cast, but defined for floats outside the range of an integer: they give what x86 does.
template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::is_same_v<To, uint64_t> && value >= 0 && value < 0x1p64) return static_cast<To>(value);
    return static_cast<To>(std::abs(value) < 0x1p63 ? static_cast<int64_t>(value)
                                                    : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);
  }
}

template <typename Stored, typename Wide, typename Decode>
void Load(const void* source, int64_t stride, int64_t count, Wide* out, Decode decode) {
  const auto at = [&](int64_t index) {
    Stored stored;
    std::memcpy(&stored, static_cast<const char*>(source) + index * static_cast<int64_t>(sizeof stored), sizeof stored);
    return Convert<Wide>(decode(stored));
  };
  if (stride == 1) {
    for (int64_t i = 0; i < count; ++i) out[i] = at(i);
  } else if (stride == 0 && count > 0) {
    std::fill_n(out, count, at(0));
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = at(i * stride);
  }
}

// Calls `function` with a zero of the C++ type that holds `dtype` as it is; false if there is none.
template <typename Function>
bool WithNativeType(DType dtype, Function function) {
  const auto attempt = [&]<typename T>(T zero) { return dtype == DTypeOf<T>() && (function(zero), true); };
  return attempt(float{}) || attempt(int64_t{}) || attempt(double{}) || attempt(int32_t{}) || attempt(int16_t{}) ||
         attempt(int8_t{}) || attempt(uint64_t{}) || attempt(uint32_t{}) || attempt(uint16_t{}) || attempt(uint8_t{});
}

}  // namespace

template <typename Wide>
void LoadElements(DType dtype, const void* source, int64_t stride, int64_t count, Wide* out) {
  const auto load = [&]<typename Stored>(Stored, auto decode) { Load<Stored>(source, stride, count, out, decode); };
  const auto same = [](auto stored) { return stored; };
  if (WithNativeType(dtype, [&](auto zero) { load(zero, same); })) return;
  if (dtype == DType::kBool) {
    load(uint8_t{}, [](uint8_t byte) { return byte != 0; });
  } else if (IsInteger(dtype)) {
    load(int8_t{}, same);
  } else if (dtype == DType::kFloat16) {
    load(uint16_t{}, [](uint16_t bits) { return static_cast<float>(std::bit_cast<_Float16>(bits)); });
  } else if (dtype == DType::kBfloat16) {
    load(uint16_t{}, [](uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16U); });
  } else if (dtype == DType::kFloat8E8M0) {
    load(uint8_t{}, [](uint8_t bits) { return bits == 0xFF ? kNaN : std::ldexp(1.0, bits - 127); });
  } else {
    load(uint8_t{}, [&format = MinifloatOf(dtype)](uint8_t bits) { return format.Decode(bits); });
  }
}

template <typename Wide>
void StoreElements(DType dtype, const Wide* values, int64_t count, void* target, bool saturate) {
  const auto store = [&](auto encode) {
    std::transform(values, values + count, static_cast<decltype(encode(Wide{}))*>(target), encode);
  };
  if (WithNativeType(dtype, [&]<typename T>(T) { store([](Wide value) { return Convert<T>(value); }); })) return;
  if (dtype == DType::kBool) {
    store([](Wide value) { return value != 0; });
  } else if (IsInteger(dtype)) {
    const int range = 1 << BitWidth(dtype);
    const int lowest = IsUnsigned(dtype) ? 0 : -range / 2;
    store([=](Wide value) -> int8_t {
      // The spec leaves a float that does not fit undefined, and its tests expect 0.
      if constexpr (std::is_floating_point_v<Wide>) {
        if (value <= lowest - 1 || value >= lowest + range) return 0;
      }
      return static_cast<int8_t>((Convert<uint8_t>(value) - lowest) % range + lowest);
    });
  } else if (dtype == DType::kFloat16) {
    store([](Wide value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(static_cast<double>(value))); });
  } else if (dtype == DType::kBfloat16) {
    store([](Wide value) { return EncodeBfloat16(static_cast<float>(value)); });
  } else if (dtype == DType::kFloat8E8M0) {
    store([=](Wide value) { return EncodeE8M0(static_cast<double>(value), saturate); });
  } else {
    store(
        [&, &format = MinifloatOf(dtype)](Wide value) { return format.Encode(static_cast<double>(value), saturate); });
  }
}

template void LoadElements(DType, const void*, int64_t, int64_t, double*);
template void LoadElements(DType, const void*, int64_t, int64_t, int64_t*);
template void LoadElements(DType, const void*, int64_t, int64_t, uint64_t*);
template void StoreElements(DType, const double*, int64_t, void*, bool);
template void StoreElements(DType, const int64_t*, int64_t, void*, bool);
template void StoreElements(DType, const uint64_t*, int64_t, void*, bool);

}  // namespace graphopt
