// Products by weights that are quantized by blocks, for each backend that has kernels for them.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "ir/ops/quantization/blocks.h"

namespace graphopt::testing {

struct BlockCase {
  enum class Zeros : uint8_t { kUsual, kPacked, kFloats };

  int64_t rows;
  ops::BlockFormat format;
  Zeros zeros = Zeros::kUsual;
  int accuracy_level = 0;
  int64_t columns = 75;

  // With a bias, a residual and an activation. The codes are the low bytes of large numbers.
  std::string Text() const {
    const bool has_floats = zeros == Zeros::kFloats;
    return absl::StrCat(
        R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> )",
        absl::Substitute("g (float[$0, $1] x, float[$0, $2] r, float[$2, $3] const_c, float[$2, $4] const_s, "
                         "float[$2, $5] const_z, float[$2] const_b) => (float[$0, $2] y) ",
                         rows, format.depth, columns, format.code_bytes(), format.blocks(),
                         has_floats ? format.blocks() : format.zero_bytes()),
        "<float large = {99991.0}, float small = {", format.bits == 8 ? "0.002" : "0.03",
        "}> { c = Mul(const_c, large) cr = Round(c) ci = Cast <to = 6> (cr) codes = Cast <to = 2> (ci) scales = "
        "Mul(const_s, small) ",
        "z = Mul(const_z, large) zr = Round(z) zi = Cast <to = 6> (zr) zeros = Cast <to = 2> (zi) ",
        absl::Substitute(
            "p = com.microsoft.MatMulNBits <K = $0, N = $1, bits = $2, block_size = $3, accuracy_level = $4> "
            "(x, codes, scales, $5, \"\", const_b) ",
            format.depth, columns, format.bits, format.block_size, accuracy_level,
            zeros == Zeros::kUsual ? "\"\"" : (has_floats ? "const_z" : "zeros")),
        "s = Add(p, r) y = Tanh(s) }");
  }
};

}  // namespace graphopt::testing
