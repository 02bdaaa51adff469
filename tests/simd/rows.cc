#include "backends/onednn/simd/rows.h"

#include <algorithm>
#include <array>

#include "backends/onednn/simd/cells.h"
#include "backends/onednn/simd/conv/channels.h"
#include "backends/onednn/simd/lanes.h"
#include "backends/onednn/simd/moments.h"
#include "backends/onednn/simd/steps.h"
#include "backends/onednn/simd/training/batch_norm.h"
#include "backends/onednn/simd/training/unpooling.h"
#include "backends/onednn/simd/transpose.h"
#include "tests/simd/checks.h"

namespace graphopt::onednn::simd {
namespace {

constexpr int64_t kLines = 5;

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

void CheckNormalizations(Checks& checks, int64_t length) {
  const Floats x = checks.RandomFloats(kLines * length), scale = checks.RandomFloats(length),
               bias = checks.RandomFloats(length);
  const auto over_row = [&](int64_t i, const auto& term) {
    return SumOf(length, [&](int64_t k) { return term(x[i - i % length + k]); });
  };
  Floats y(x.size());
  SoftmaxRows(x.data(), kLines, length, length, false, y.data());
  checks.Each("softmax", y, 1e-6,
              [&](int64_t i) { return std::exp(x[i]) / over_row(i, [](double v) { return std::exp(v); }); });
  NormalizeRows({length, 1e-3F, true, scale.data(), bias.data()}, x.data(), kLines, y.data());
  checks.Each("layer norm", y, 1e-5, [&](int64_t i) {
    const auto count = static_cast<double>(length);
    const double mean = over_row(i, std::identity()) / count;
    const double variance = over_row(i, [&](double v) { return (v - mean) * (v - mean); }) / count;
    return (x[i] - mean) / std::sqrt(variance + 1e-3) * scale[i % length] + bias[i % length];
  });

  const auto standardized = [&](int64_t i) { return (x[i] - bias[i % length]) * scale[i % length] + bias[i % length]; };
  Standardize(x.data(), kLines, length, bias.data(), scale.data(), bias.data(), y.data());
  checks.Each("standardizing", y, 1e-6, standardized);
  NormalizePixels({x.data(), length, kLines, bias.data(), scale.data(), bias.data(), true}, 0, kLines, y.data());
  checks.Each("batch norm and Relu", y, 1e-6, [&](int64_t i) { return std::max(standardized(i), 0.0F); });
  Floats sums(length);
  SumSquaredDeviations(x.data(), kLines, length, bias.data(), sums.data());
  checks.Each("squared deviations", sums, 1e-6, [&](int64_t i) {
    return SumOf(kLines, [&](int64_t k) { return std::pow(x[k * length + i] - bias[i], 2); });
  });
}

// Processors differ most in what their maxima make of NaN.
void CheckFolds(Checks& checks, int64_t length) {
  Floats x = checks.RandomFloats(kLines * length);
  x[length] = x.back() = kNan;
  for (const Fold fold : {Fold::kSum, Fold::kMax, Fold::kMin, Fold::kMaxOfNumbers}) {
    const auto folded = [&](int64_t first, int64_t step, int64_t count) {
      float all = x[first];
      for (int64_t k = 1; k < count; ++k) {
        const float next = x[first + k * step];
        if (fold == Fold::kSum || (fold != Fold::kMaxOfNumbers && std::isnan(all + next))) {
          all += next;
        } else {
          all = fold == Fold::kMin ? std::fmin(all, next) : std::fmax(all, next);
        }
      }
      return all;
    };
    Floats of_rows(kLines), of_columns(length);
    FoldRows(fold, x.data(), kLines, length, 1, of_rows.data());
    checks.Each("folded rows", of_rows, 1e-5, [&](int64_t i) { return folded(i * length, 1, length); });
    FoldColumns(fold, x.data(), kLines, length, length, 1, of_columns.data());
    checks.Each("folded columns", of_columns, 1e-5, [&](int64_t i) { return folded(i, length, kLines); });
    for (const int64_t taps : {1, 2}) {
      const std::array<int64_t, 2> offsets = {length, 2 * length};
      FoldWindows({fold, offsets.data(), taps, length, 1, 0, 1}, x.data(), of_columns.data());
      checks.Each("a folded window", of_columns, 1e-5, [&](int64_t i) { return folded(length + i, length, taps); });
    }
  }
}

void CheckMoves(Checks& checks, int64_t length) {
  const Floats x = checks.RandomFloats(kLines * length);
  Floats y(x.size());
  TransposeWords(x.data(), length, y.data(), kLines, length, kLines);
  checks.Each("a transpose", y, 0, [&](int64_t i) { return x[i % kLines * length + i / kLines]; });
  Floats pairs(2 * length);
  InterleaveChannels(x.data(), &x[length], length, 1, length, pairs.data());
  checks.Each("interleaving", pairs, 0, [&](int64_t i) { return x[i % 2 * length + i / 2]; });
  const std::array<int32_t, 2> starts = {0, 2}, pixels = {0, 1};
  std::ranges::fill(pairs, 0);
  SpreadToMaxima({1, starts.data(), pixels.data(), length, length}, &x[2 * length], x.data(), pairs.data());
  checks.Each("the gradient of a maximum", pairs, 0,
              [&](int64_t i) { return x[i] > x[(i + length) % (2 * length)] ? x[2 * length + i % length] : 0; });
  const auto integers = checks.RandomInts<int8_t>(length, -128, 127);
  Floats lanes(kChunk);
  std::vector<int64_t> wide(length);
  ReadLanes(Element::kInt8, integers.data(), length, lanes.data());
  WriteLanes(Element::kInt64, lanes.data(), length, wide.data());
  checks.Each("casts", wide, 0, [&](int64_t i) { return integers[i]; });
}

void CheckFormulas(Checks& checks, int64_t length) {
  using Formula = float (*)(float, float);
  const std::pair<Opcode, Formula> formulas[] = {{Opcode::kDiv, [](float a, float b) { return a / b; }},
                                                 {Opcode::kMin, [](float a, float b) { return a < b ? a : b; }},
                                                 {Opcode::kMax, [](float a, float b) { return a > b ? a : b; }},
                                                 {Opcode::kSqrt, [](float a, float) { return std::sqrt(a); }},
                                                 {Opcode::kFloor, [](float a, float) { return std::floor(a); }},
                                                 {Opcode::kRound, [](float a, float) { return std::nearbyint(a); }},
                                                 {Opcode::kExp, [](float a, float) { return std::exp(a); }},
                                                 {Opcode::kTanh, [](float a, float) { return std::tanh(a); }},
                                                 {Opcode::kLog, [](float a, float) { return std::log(a); }},
                                                 {Opcode::kSin, [](float a, float) { return std::sin(a); }}};
  Floats a = checks.RandomFloats(length), b = checks.RandomFloats(length), y(length), slots(4 * kChunk);
  for (float& value : a) value *= 8;
  constexpr std::array kSpecial = {kNan, kInfinity, -kInfinity, 0.0F, 2.5F};
  if (length > std::ssize(kSpecial)) std::ranges::copy(kSpecial, a.begin()), b.back() = kNan;
  const std::array<const void*, 2> inputs = {a.data(), b.data()};
  void* const output = y.data();
  for (const auto& [opcode, formula] : formulas) {
    const Step step{opcode, {Place::Kind::kOutput}, {{Place::Kind::kInput, 0}, {Place::Kind::kInput, 1}}};
    RunSteps(&step, 1, {inputs.data(), &output, slots.data()}, length);
    checks.Each("a formula", y, 1e-5, [&](int64_t i) { return formula(a[i], b[i]); });
  }

  const Floats gates = checks.RandomFloats(4 * length), before = checks.RandomFloats(length);
  Floats cell = before;
  AdvanceCell(Cell::kLstm, gates.data(), length, cell.data(), y.data());
  checks.Each("an LSTM's cell", y, 1e-5, [&](int64_t i) {
    const double memory =
        Sigmoid(gates[2 * length + i]) * before[i] + Sigmoid(gates[i]) * std::tanh(gates[3 * length + i]);
    return Sigmoid(gates[length + i]) * std::tanh(memory);
  });
}

// The generator of KeyedDropout.
uint32_t Mixed(uint32_t h) {
  h = (h ^ (h >> 16U)) * 0x85EBCA6BU;
  h = (h ^ (h >> 13U)) * 0xC2B2AE35U;
  return h ^ (h >> 16U);
}

void CheckDropout(Checks& checks, int64_t length) {
  const Floats x = checks.RandomFloats(length);
  Floats y(length);
  DropRun({{5, 9}, 1U << 31U, 2, 0}, x.data(), length, 0, 1, y.data());
  checks.Each("dropout", y, 0,
              [&](int64_t i) { return Mixed(Mixed(static_cast<uint32_t>(i) ^ 5U) + 9) < 1U << 31U ? 0 : 2 * x[i]; });
}

}  // namespace

void CheckRows(Checks& checks, int64_t length) {
  for (const auto check : {CheckNormalizations, CheckFolds, CheckMoves, CheckFormulas, CheckDropout})
    check(checks, length);
}

}  // namespace graphopt::onednn::simd
