#include "graphopt/ir/dtype.h"

#include <algorithm>
#include <iterator>

namespace graphopt {
namespace {

enum class Family : uint8_t { kOther, kFloat, kSigned, kUnsigned };

struct Facts {
  std::string_view name;
  int bits;
  Family kind;
};

// In the order of DType's numbers.
constexpr Facts kFacts[] = {
    {"undefined", 0, Family::kOther},      {"float", 32, Family::kFloat},     {"uint8", 8, Family::kUnsigned},
    {"int8", 8, Family::kSigned},          {"uint16", 16, Family::kUnsigned}, {"int16", 16, Family::kSigned},
    {"int32", 32, Family::kSigned},        {"int64", 64, Family::kSigned},    {"string", 0, Family::kOther},
    {"bool", 8, Family::kOther},           {"float16", 16, Family::kFloat},   {"double", 64, Family::kFloat},
    {"uint32", 32, Family::kUnsigned},     {"uint64", 64, Family::kUnsigned}, {"complex64", 64, Family::kOther},
    {"complex128", 128, Family::kOther},   {"bfloat16", 16, Family::kFloat},  {"float8e4m3fn", 8, Family::kFloat},
    {"float8e4m3fnuz", 8, Family::kFloat}, {"float8e5m2", 8, Family::kFloat}, {"float8e5m2fnuz", 8, Family::kFloat},
    {"uint4", 4, Family::kUnsigned},       {"int4", 4, Family::kSigned},      {"float4e2m1", 4, Family::kFloat},
    {"float8e8m0", 8, Family::kFloat},     {"uint2", 2, Family::kUnsigned},   {"int2", 2, Family::kSigned},
    {"float6e2m3", 6, Family::kFloat},     {"float6e3m2", 6, Family::kFloat},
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

bool IsFloat(DType dtype) { return FactsOf(dtype).kind == Family::kFloat; }
bool IsUnsigned(DType dtype) { return FactsOf(dtype).kind == Family::kUnsigned; }
bool IsInteger(DType dtype) { return IsUnsigned(dtype) || FactsOf(dtype).kind == Family::kSigned; }

}  // namespace graphopt
