#include "tools/cli/data/npy.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "ir/support/files.h"

namespace graphopt::cli {
namespace {

constexpr std::pair<std::string_view, DType> kTypes[] = {
    {"b1", DType::kBool},      {"i1", DType::kInt8},        {"i2", DType::kInt16},   {"i4", DType::kInt32},
    {"i8", DType::kInt64},     {"u1", DType::kUint8},       {"u2", DType::kUint16},  {"u4", DType::kUint32},
    {"u8", DType::kUint64},    {"f2", DType::kFloat16},     {"f4", DType::kFloat32}, {"f8", DType::kFloat64},
    {"c8", DType::kComplex64}, {"c16", DType::kComplex128},
};

struct Header {
  DType dtype = DType::kUndefined;
  bool is_swapped = false;
  bool is_fortran = false;
  Sizes sizes;
};

// The header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. This is the text
// from the value of `key` on.
std::string_view Field(std::string_view dict, std::string_view key) {
  const size_t colon = dict.find(':', dict.find(key));
  return colon == std::string_view::npos ? "" : absl::StripLeadingAsciiWhitespace(dict.substr(colon + 1));
}

absl::StatusOr<Sizes> ParseShape(std::string_view text) {
  absl::Status damaged = Invalid("its header has no valid shape");
  if (!absl::ConsumePrefix(&text, "(") || text.find(')') == std::string_view::npos) return damaged;
  Sizes sizes;
  for (text = text.substr(0, text.find(')')); !absl::StripAsciiWhitespace(text).empty();) {
    const std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    // Python 2 wrote long integers with a suffix.
    if (!absl::SimpleAtoi(absl::StripSuffix(item, "L"), &sizes.emplace_back())) return damaged;
  }
  if (!CountElements(sizes)) return damaged;
  return sizes;
}

absl::StatusOr<Header> ParseHeader(std::string_view dict) {
  Header header;
  std::string_view type = Field(dict, "descr");
  if (!type.starts_with('\'') && !type.starts_with('"')) return Invalid("it holds no array of plain numbers");
  type = type.substr(1, type.find(type.front(), 1) - 1);
  header.is_swapped = type.starts_with(std::endian::native == std::endian::little ? '>' : '<');
  const std::string_view code = type.substr(std::min(type.find_first_not_of("<>|="), type.size()));
  const auto* found = std::ranges::find_if(kTypes, [&](const auto& row) { return row.first == code; });
  if (found == std::end(kTypes)) {
    return Unsupported("its element type ", Quoted(type), " is no number or boolean; use a .pb file for strings");
  }
  header.dtype = found->second;
  const std::string_view order = Field(dict, "fortran_order");
  header.is_fortran = order.starts_with("True");
  if (!header.is_fortran && !order.starts_with("False")) return Invalid("its header has no valid fortran_order");
  ABSL_ASSIGN_OR_RETURN(header.sizes, ParseShape(Field(dict, "shape")));
  return header;
}

// In `source` the first axis moves fastest.
void CopyFromFortranOrder(std::string_view source, const Sizes& sizes, int element_size, char* target) {
  for (int64_t i = 0; i < std::ssize(source) / element_size; ++i) {
    int64_t rest = i;
    int64_t place = 0;
    for (const int64_t size : sizes) {
      place = place * size + rest % size;
      rest /= size;
    }
    source.copy(target + place * element_size, element_size, i * element_size);
  }
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes) {
  if (!absl::ConsumePrefix(&bytes, "\x93NUMPY")) return Invalid("this is no .npy file; write one with numpy.save");
  absl::Status truncated = Invalid("it ends inside its header");
  if (bytes.size() < 6) return truncated;
  if (bytes[0] < 1 || bytes[0] > 3) return Unsupported("version ", int{bytes[0]}, " of the .npy format is unknown");
  const size_t length_size = bytes[0] == 1 ? 2 : 4;
  size_t length = 0;
  for (size_t i = 0; i < length_size; ++i) length |= size_t{static_cast<unsigned char>(bytes[2 + i])} << (8 * i);
  bytes.remove_prefix(2 + length_size);
  if (bytes.size() < length) return truncated;
  ABSL_ASSIGN_OR_RETURN(const Header header, ParseHeader(bytes.substr(0, length)));
  bytes.remove_prefix(length);

  const int64_t count = *CountElements(header.sizes);
  const int element_size = ElementSize(header.dtype);
  if (std::ssize(bytes) != count * element_size) {
    return Invalid(Name(header.dtype), ToString(header.sizes), " takes ", count * element_size, " bytes, but it has ",
                   bytes.size());
  }
  Tensor tensor(header.dtype, header.sizes);
  char* data = static_cast<char*>(tensor.mutable_data());
  if (header.is_fortran) {
    CopyFromFortranOrder(bytes, header.sizes, element_size, data);
  } else {
    std::ranges::copy(bytes, data);
  }
  const bool is_complex = header.dtype == DType::kComplex64 || header.dtype == DType::kComplex128;
  const size_t word = is_complex ? element_size / 2 : element_size;
  for (size_t at = 0; header.is_swapped && at < bytes.size(); at += word) std::reverse(data + at, data + at + word);
  if (header.dtype == DType::kBool) std::replace_if(data, data + count, [](char byte) { return byte != 0; }, 1);
  return tensor;
}

absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes bytes, ReadFile(path));
  absl::StatusOr<Tensor> tensor = ParseNpy(bytes.view);
  if (!tensor.ok()) return WithContext(Quoted(path.string()), tensor.status());
  return tensor;
}

}  // namespace graphopt::cli
