#include "backends/onednn/simd/steps.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/onednn/simd/lanes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/steps.cc"
#include "hwy/foreach_target.h"
// These must follow the line above.
#include "backends/onednn/simd/math-inl.h"
#include "hwy/contrib/math/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

using scalar::Opcode;
using simd::Place;
using simd::ScalarFunction;
using simd::Step;
using Words = hn::RebindToSigned<Tag>;

// Whole vectors: one after another, or the same one again and again.
struct Source {
  const float* data;
  int64_t offset_mask;

  HWY_INLINE Vec At(int64_t offset) const { return Load(data + (offset & offset_mask)); }
};

HWY_INLINE Vec Truth(hn::Mask<Tag> mask) { return hn::VecFromMask(Tag(), mask); }

// Of at most a chunk.
void RoundTo(simd::Element narrow, Source x, float* result, int64_t count) {
  uint16_t rounded[simd::kChunk];
  for (int64_t offset = 0; offset < count; offset += kLanes) Store(x.At(offset), result + offset);
  simd::WriteLanes(narrow, result, count, rounded);
  simd::ReadLanes(narrow, rounded, count, result);
}

HWY_NOINLINE Vec CallForEach(ScalarFunction function, Vec a, Vec b) {
  float first[kLanes];
  float second[kLanes];
  Store(a, first);
  Store(b, second);
  for (int64_t i = 0; i < kLanes; ++i) first[i] = function(first[i], second[i]);
  return Load(first);
}

// Highway's functions hold on a part of the floats only; the C library gives the rest.
HWY_INLINE Vec Completed(Vec value, Vec x, float low, float high, ScalarFunction function) {
  const auto holds = hn::And(hn::Ge(x, Splat(low)), hn::Le(x, Splat(high)));
  return hn::AllTrue(Tag(), holds) ? value : hn::IfThenElse(holds, value, CallForEach(function, x, x));
}

float ScalarLog(float x, float /*unused*/) { return std::log(x); }
float ScalarLog1p(float x, float /*unused*/) { return std::log1p(x); }
float ScalarSin(float x, float /*unused*/) { return std::sin(x); }
float ScalarCos(float x, float /*unused*/) { return std::cos(x); }

// `count` is a multiple of kLanes.
void RunStep(const Step& step, Source first, Source second, Source third, float* result, int64_t count) {
  constexpr float kLeast = std::numeric_limits<float>::min();
  constexpr float kMost = std::numeric_limits<float>::max();
  constexpr float kWidestAngle = 39000;
  switch (step.opcode) {
#define GRAPHOPT_STEP(opcode, formula)                           \
  case Opcode::opcode:                                           \
    for (int64_t offset = 0; offset < count; offset += kLanes) { \
      const Vec a = first.At(offset);                            \
      [[maybe_unused]] const Vec b = second.At(offset);          \
      [[maybe_unused]] const Vec c = third.At(offset);           \
      Store(formula, result + offset);                           \
    }                                                            \
    break
    GRAPHOPT_STEP(kCopy, a);
    GRAPHOPT_STEP(kAdd, hn::Add(a, b));
    GRAPHOPT_STEP(kSub, hn::Sub(a, b));
    GRAPHOPT_STEP(kMul, hn::Mul(a, b));
    GRAPHOPT_STEP(kDiv, hn::Div(a, b));
    GRAPHOPT_STEP(kMulAdd, hn::MulAdd(a, b, c));
    GRAPHOPT_STEP(kMin, hn::IfThenElse(hn::Lt(a, b), a, b));
    GRAPHOPT_STEP(kMax, hn::IfThenElse(hn::Gt(a, b), a, b));
    GRAPHOPT_STEP(kSqrt, hn::Sqrt(a));
    GRAPHOPT_STEP(kFloor, hn::Floor(a));
    GRAPHOPT_STEP(kCeil, hn::Ceil(a));
    GRAPHOPT_STEP(kRound, hn::Round(a));
    GRAPHOPT_STEP(kLess, Truth(hn::Lt(a, b)));
    GRAPHOPT_STEP(kLessOrEqual, Truth(hn::Le(a, b)));
    GRAPHOPT_STEP(kEqual, Truth(hn::Eq(a, b)));
    GRAPHOPT_STEP(kSelect, hn::IfVecThenElse(a, b, c));
    GRAPHOPT_STEP(kAnd, hn::And(a, b));
    GRAPHOPT_STEP(kAndNot, hn::AndNot(a, b));
    GRAPHOPT_STEP(kOr, hn::Or(a, b));
    GRAPHOPT_STEP(kXor, hn::Xor(a, b));
    GRAPHOPT_STEP(kShiftIntoExponent, hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(Words(), a))));
    GRAPHOPT_STEP(kExp, Exp(a));
    GRAPHOPT_STEP(kExp2, Exp2(a));
    GRAPHOPT_STEP(kTanh, Tanh(a));
    GRAPHOPT_STEP(kLog, Completed(hn::Log(Tag(), a), a, kLeast, kMost, ScalarLog));
    GRAPHOPT_STEP(kLog1p, Completed(hn::Log1p(Tag(), a), a, 0, kMost, ScalarLog1p));
    GRAPHOPT_STEP(kSin, Completed(hn::IfThenElse(hn::Eq(a, hn::Zero(Tag())), a, hn::Sin(Tag(), a)), a, -kWidestAngle,
                                  kWidestAngle, ScalarSin));
    GRAPHOPT_STEP(kCos, Completed(hn::Cos(Tag(), a), a, -kWidestAngle, kWidestAngle, ScalarCos));
    GRAPHOPT_STEP(kCall, CallForEach(step.function, a, b));
#undef GRAPHOPT_STEP
    case Opcode::kRoundToFloat16:
      return RoundTo(simd::Element::kFloat16, first, result, count);
    case Opcode::kRoundToBfloat16:
      return RoundTo(simd::Element::kBfloat16, first, result, count);
    case Opcode::kInput:
    case Opcode::kConstant:
      break;
  }
}

// A chunk is whole vectors, or less than one. Then it goes through `spare`, since the tensors end with it.
void RunChunk(const Step& step, const simd::StepMemory& memory, int64_t start, int64_t count) {
  HWY_ALIGN float spare[4][kLanes];
  const auto address = [&](const Place& place) -> const float* {
    if (place.kind == Place::Kind::kSlot) return memory.slots + place.index * simd::kChunk;
    const void* tensor = place.kind == Place::Kind::kOutput ? memory.outputs[place.index] : memory.inputs[place.index];
    return static_cast<const float*>(tensor) + (place.kind == Place::Kind::kUniformInput ? 0 : start);
  };
  const auto source = [&](int argument) HWY_ATTR -> Source {
    const Place& place = step.arguments[argument];
    if (place.kind == Place::Kind::kConstant || place.kind == Place::Kind::kUniformInput) {
      Store(Splat(place.kind == Place::Kind::kConstant ? place.constant : *address(place)), spare[argument]);
    } else if (count < kLanes) {
      Store(Load(address(place), count), spare[argument]);
    } else {
      return {address(place), -1};
    }
    return {spare[argument], 0};
  };
  auto* result = const_cast<float*>(address(step.result));
  RunStep(step, source(0), source(1), source(2), count < kLanes ? spare[3] : result, std::max(count, kLanes));
  if (count < kLanes) Store(Load(spare[3]), result, count);
}

void RunSteps(const Step* steps, int64_t num_steps, const simd::StepMemory& memory, int64_t count) {
  for (int64_t start = 0; start < count;) {
    const int64_t left = count - start;
    const int64_t chunk = left < kLanes ? left : std::min(simd::kChunk, left - left % kLanes);
    for (int64_t i = 0; i < num_steps; ++i) RunChunk(steps[i], memory, start, chunk);
    start += chunk;
  }
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(RunSteps);

void simd::RunSteps(const Step* steps, int64_t num_steps, const StepMemory& memory, int64_t count) {
  HWY_DYNAMIC_DISPATCH(RunSteps)(steps, num_steps, memory, count);
}

}  // namespace graphopt::onednn
#endif
