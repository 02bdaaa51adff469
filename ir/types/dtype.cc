#include "graphopt/ir/dtype.h"

#include <algorithm>
#include <iterator>

namespace graphopt {
namespace {

enum class Kind : uint8_t { kOther, kFloat, kSigned, kUnsigned };

struct Facts {
  std::string_view name;
  int bits;
  Kind kind;
};

// In the order of DType's numbers.
constexpr Facts kFacts[] = {
    {"undefined", 0, Kind::kOther},      {"float", 32, Kind::kFloat},     {"uint8", 8, Kind::kUnsigned},
    {"int8", 8, Kind::kSigned},          {"uint16", 16, Kind::kUnsigned}, {"int16", 16, Kind::kSigned},
    {"int32", 32, Kind::kSigned},        {"int64", 64, Kind::kSigned},    {"string", 0, Kind::kOther},
    {"bool", 8, Kind::kOther},           {"float16", 16, Kind::kFloat},   {"double", 64, Kind::kFloat},
    {"uint32", 32, Kind::kUnsigned},     {"uint64", 64, Kind::kUnsigned}, {"complex64", 64, Kind::kOther},
    {"complex128", 128, Kind::kOther},   {"bfloat16", 16, Kind::kFloat},  {"float8e4m3fn", 8, Kind::kFloat},
    {"float8e4m3fnuz", 8, Kind::kFloat}, {"float8e5m2", 8, Kind::kFloat}, {"float8e5m2fnuz", 8, Kind::kFloat},
    {"uint4", 4, Kind::kUnsigned},       {"int4", 4, Kind::kSigned},      {"float4e2m1", 4, Kind::kFloat},
    {"float8e8m0", 8, Kind::kFloat},     {"uint2", 2, Kind::kUnsigned},   {"int2", 2, Kind::kSigned},
    {"float6e2m3", 6, Kind::kFloat},     {"float6e3m2", 6, Kind::kFloat},
};

const Facts& FactsOf(DType dtype) { return kFacts[static_cast<int>(dtype)]; }

}  // namespace

std::optional<DType> DTypeFromNumber(int64_t number) {
  if (number < 0 || number >= std::ssize(kFacts)) return std::nullopt;
  return static_cast<DType>(number);
}

std::string_view Name(DType dtype) { return FactsOf(dtype).name; }
int BitWidth(DType dtype) { return FactsOf(dtype).bits; }

int ElementSize(DType dtype) {
  return dtype == DType::kString ? static_cast<int>(sizeof(std::string)) : std::max(1, BitWidth(dtype) / 8);
}

bool IsFloat(DType dtype) { return FactsOf(dtype).kind == Kind::kFloat; }
bool IsUnsigned(DType dtype) { return FactsOf(dtype).kind == Kind::kUnsigned; }
bool IsInteger(DType dtype) { return IsUnsigned(dtype) || FactsOf(dtype).kind == Kind::kSigned; }

}  // namespace graphopt
