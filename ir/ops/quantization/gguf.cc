// DequantizePacked, which reads weights in the block formats of GGUF files.
#include <algorithm>
#include <bit>
#include <cmath>

#include "gguf/codebooks.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

// Fields are little-endian, and `at` counts bytes.
class Block {
 public:
  explicit Block(const char* bytes) : bytes_(bytes) {}

  int Byte(int at) const { return static_cast<uint8_t>(bytes_[at]); }
  float Signed(int at) const { return static_cast<int8_t>(bytes_[at]); }
  // At most 9 bits, from bit `first` after `at` on.
  int Bits(int at, int first, int count) const {
    const int pair = Byte(at + first / 8) + 256 * Byte(at + (first + count - 1) / 8);
    return (pair >> first % 8) % (1 << count);
  }
  // Of an array whose elements have `bits` bits each.
  int Element(int at, int bits, int index) const { return Bits(at, index * bits, bits); }
  // The same where each run of `run` bytes holds that many elements in its lowest bits, then as many in the next.
  int Striped(int at, int bits, int run, int index) const {
    const int per_run = run * 8 / bits;
    return Bits(at + index / per_run * run + index % run, index % per_run / run * bits, bits);
  }
  float Half(int at) const { return FromHalf(Byte(at) + 256 * Byte(at + 1)); }
  float Float(int at) const {
    double value = 0;
    LoadElements(DType::kFloat32, bytes_ + at, 1, 1, &value);
    return static_cast<float>(value);
  }

  static float FromHalf(int bits) { return std::bit_cast<_Float16>(static_cast<uint16_t>(bits)); }

 private:
  const char* bytes_;
};

constexpr float Real(int integer) { return static_cast<float>(integer); }
constexpr float Sign(int is_negative) { return is_negative ? -1 : 1; }

constexpr float kNonlinear[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

// Twice the value of a float4e2m1, with one zero.
float DoubledFloat4(int code) {
  constexpr int kMagnitudes[] = {0, 1, 2, 3, 4, 6, 8, 12};
  return Real(code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8]);
}

// Seven bits give the signs of eight elements, of which an even number are negative.
float EvenSign(int bits, int i) {
  return Sign((i % 8 == 7 ? std::popcount(static_cast<unsigned>(bits)) : bits >> i % 8) % 2);
}

// Each of the following gives element `i` of a block.

float Q2K(Block b, int i) {
  const float scale = b.Half(80) * Real(b.Bits(i / 16, 0, 4));
  return scale * Real(b.Striped(16, 2, 32, i)) - b.Half(82) * Real(b.Bits(i / 16, 4, 4));
}

float Q3K(Block b, int i) {
  const int scale = b.Striped(96, 4, 8, i / 16) + 16 * b.Striped(104, 2, 4, i / 16) - 32;
  return b.Half(108) * Real(scale) * Real(b.Striped(32, 2, 32, i) + 4 * b.Striped(0, 1, 32, i) - 4);
}

// Q4_K and Q5_K have a scale and a minimum of 6 bits for each 32 elements.
float ScaledK(Block b, int i, int code) {
  const int group = i / 32;
  const auto field = [&](int which) {
    const int at = 4 + 4 * which + group % 4;
    return Real(group < 4 ? b.Bits(at, 0, 6) : b.Bits(8 + group, 4 * which, 4) + 16 * b.Bits(at, 6, 2));
  };
  return b.Half(0) * field(0) * Real(code) - b.Half(2) * field(1);
}

float Q6K(Block b, int i) {
  return b.Half(208) * b.Signed(192 + i / 16) * Real(b.Striped(0, 4, 64, i) + 16 * b.Striped(128, 2, 32, i) - 32);
}

float OddScale(float unit, int code) { return unit * Real(2 * code + 1); }

float Iq2xxs(Block b, int i) {
  const int at = 2 + i / 32 * 8, lane = i / 8 % 4;
  return OddScale(b.Half(0) / 8, b.Bits(at + 4, 28, 4)) * gguf::kIq2xxsGrid[b.Byte(at + lane)][i % 8] *
         EvenSign(b.Element(at + 4, 7, lane), i);
}

float Iq2xs(Block b, int i) {
  const int at = 2 + i / 8 * 2;
  return OddScale(b.Half(0) / 8, b.Element(66, 4, i / 16)) * gguf::kIq2xsGrid[b.Bits(at, 0, 9)][i % 8] *
         EvenSign(b.Bits(at, 9, 7), i);
}

float Iq2s(Block b, int i) {
  const int row = b.Byte(2 + i / 8) + 256 * b.Element(66, 2, i / 8);
  return OddScale(b.Half(0) / 8, b.Element(74, 4, i / 16)) * gguf::kIq2sGrid[row][i % 8] * Sign(b.Element(34, 1, i));
}

float Iq3xxs(Block b, int i) {
  const int at = 66 + i / 32 * 4;
  return OddScale(b.Half(0) / 4, b.Bits(at, 28, 4)) * gguf::kIq3xxsGrid[b.Byte(2 + i / 4)][i % 4] *
         EvenSign(b.Element(at, 7, i / 8 % 4), i);
}

float Iq3s(Block b, int i) {
  const int row = b.Byte(2 + i / 4) + 256 * b.Element(66, 1, i / 4);
  return OddScale(b.Half(0), b.Element(106, 4, i / 32)) * gguf::kIq3sGrid[row][i % 4] * Sign(b.Element(74, 1, i));
}

float Iq1s(Block b, int i) {
  const int at = 34 + i / 32 * 2;
  const int row = b.Byte(2 + i / 8) + 256 * b.Element(at, 3, i / 8 % 4);
  return OddScale(b.Half(0), b.Bits(at, 12, 3)) * (gguf::kIq1sGrid[row][i % 8] + Sign(b.Bits(at, 15, 1)) / 8);
}

// The block's scale lies in the top bits of four words, which hold the scales of the groups.
float Iq1m(Block b, int i) {
  int unit = 0;
  for (int word = 3; word >= 0; --word) unit = 16 * unit + b.Bits(48 + 2 * word, 12, 4);
  const int extra = b.Element(32, 4, i / 8);
  return OddScale(Block::FromHalf(unit), b.Element(48 + i / 64 * 2, 3, i / 16 % 4)) *
         (gguf::kIq1sGrid[b.Byte(i / 8) + extra % 8 * 256][i % 8] + Sign(extra / 8) / 8);
}

float Iq4xs(Block b, int i) {
  const int scale = b.Element(4, 4, i / 32) + 16 * b.Element(2, 2, i / 32) - 32;
  return b.Half(0) * Real(scale) * kNonlinear[b.Striped(8, 4, 16, i)];
}

// A byte is a fraction of 256 whose ternary digits are elements. The runs have 32, 16 and 4 bytes.
float Tq1(Block b, int i) {
  constexpr int kPowers[] = {1, 3, 9, 27, 81};
  const int at = i < 160 ? 0 : (i < 240 ? 32 : 48);
  const int run = i < 160 ? 32 : (i < 240 ? 16 : 4);
  const int index = i - 5 * at;
  return b.Half(52) * Real(b.Byte(at + index % run) * kPowers[index / run] % 256 * 3 / 256 - 1);
}

float Mxfp4(Block b, int i) { return std::ldexp(1.0F, b.Byte(0) - 128) * DoubledFloat4(b.Striped(1, 4, 16, i)); }

// Each 16 elements have a float8e4m3 without a sign as their scale, whose NaN counts as 0.
float Nvfp4(Block b, int i) {
  const int exponent = b.Bits(i / 16, 3, 4);
  const int mantissa = b.Bits(i / 16, 0, 3) + (exponent > 0 ? 8 : 0);
  const float scale = b.Byte(i / 16) == 127 ? 0 : std::ldexp(Real(mantissa), std::max(exponent, 1) - 11);
  return scale * DoubledFloat4(b.Striped(4, 4, 8, i));
}

struct Format {
  std::string_view name;
  // Of a block.
  int elements;
  int bytes;
  float (*decode)(Block b, int i);
};
// clang-format off
constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, [](Block b, int i) { return b.Half(0) * -Sign(b.Element(2, 1, i)); }},
    {"gguf:q2_0", 64, 18, [](Block b, int i) { return b.Half(0) * Real(b.Element(2, 2, i) - 1); }},
    {"gguf:q4_0", 32, 18, [](Block b, int i) { return b.Half(0) * Real(b.Striped(2, 4, 16, i) - 8); }},
    {"gguf:q4_1", 32, 20, [](Block b, int i) { return b.Half(0) * Real(b.Striped(4, 4, 16, i)) + b.Half(2); }},
    {"gguf:q5_0", 32, 22, [](Block b, int i) {
       return b.Half(0) * Real(b.Striped(6, 4, 16, i) + 16 * b.Element(2, 1, i) - 16);
     }},
    {"gguf:q5_1", 32, 24, [](Block b, int i) {
       return b.Half(0) * Real(b.Striped(8, 4, 16, i) + 16 * b.Element(4, 1, i)) + b.Half(2);
     }},
    {"gguf:q8_0", 32, 34, [](Block b, int i) { return b.Half(0) * b.Signed(2 + i); }},
    {"gguf:q8_1", 32, 36, [](Block b, int i) { return b.Half(0) * b.Signed(4 + i); }},
    {"gguf:q2_k", 256, 84, Q2K},
    {"gguf:q3_k", 256, 110, Q3K},
    {"gguf:q4_k", 256, 144, [](Block b, int i) { return ScaledK(b, i, b.Striped(16, 4, 32, i)); }},
    {"gguf:q5_k", 256, 176, [](Block b, int i) {
       return ScaledK(b, i, b.Striped(48, 4, 32, i) + 16 * b.Striped(16, 1, 32, i));
     }},
    {"gguf:q6_k", 256, 210, Q6K},
    {"gguf:q8_k", 256, 292, [](Block b, int i) { return b.Float(0) * b.Signed(4 + i); }},
    {"gguf:iq1_s", 256, 50, Iq1s},
    {"gguf:iq1_m", 256, 56, Iq1m},
    {"gguf:iq2_xxs", 256, 66, Iq2xxs},
    {"gguf:iq2_xs", 256, 74, Iq2xs},
    {"gguf:iq2_s", 256, 82, Iq2s},
    {"gguf:iq3_xxs", 256, 98, Iq3xxs},
    {"gguf:iq3_s", 256, 110, Iq3s},
    {"gguf:iq4_nl", 32, 18, [](Block b, int i) { return b.Half(0) * kNonlinear[b.Striped(2, 4, 16, i)]; }},
    {"gguf:iq4_xs", 256, 136, Iq4xs},
    {"gguf:tq1_0", 256, 54, Tq1},
    {"gguf:tq2_0", 256, 66, [](Block b, int i) { return b.Half(64) * Real(b.Striped(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4", 32, 17, Mxfp4},
    {"gguf:nvfp4", 64, 36, Nvfp4},
};
// clang-format on

struct DequantizePacked {
  static constexpr OpInfo kInfo{"DequantizePacked", 1};
  std::string format;
  Sizes shape;
  DType output_dtype = DType::kFloat32;

  void Fields(FieldVisitor& f) { f("format", format), f("shape", shape), f("output_dtype", output_dtype); }

  const Format* FindFormat() const { return std::ranges::find(kFormats, format, &Format::name); }

  absl::Status Infer(InferContext& c) const {
    const Format* found = FindFormat();
    if (found == std::end(kFormats)) return Invalid(Quoted(format), " is no format");
    if (c.dtype(0) != DType::kUint8) return Invalid("the blocks must be uint8, not ", Name(c.dtype(0)));
    if (!IsFloat(output_dtype)) return Invalid("it cannot dequantize to ", Name(output_dtype));
    const std::optional<int64_t> count = CountElements(shape);
    if (!count || shape.empty() || shape.back() % found->elements != 0) {
      return Invalid("the shape ", ToString(shape), " does not have rows of blocks of ", found->elements, " elements");
    }
    ABSL_RETURN_IF_ERROR(CheckDims(c, 0, "blocks", {*count / found->elements * found->bytes}));
    return c.Yield(output_dtype, ToDims(shape));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Format& found = *FindFormat();
    Tensor result = c.NewResult();
    const std::string_view bytes = c.tensor(0).bytes();
    auto* target = static_cast<char*>(result.mutable_data());
    std::vector<double> values(found.elements);
    for (size_t at = 0; at < bytes.size(); at += found.bytes, target += values.size() * ElementSize(output_dtype)) {
      for (int i = 0; i < found.elements; ++i) values[i] = found.decode(Block(&bytes[at]), i);
      StoreElements(output_dtype, values.data(), found.elements, target);
    }
    return c.Yield(std::move(result));
  }
};

}  // namespace

void RegisterGgufOps(OpRegistry& registry) { registry.Register<DequantizePacked>(); }

}  // namespace graphopt::ops
