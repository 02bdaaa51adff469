// Moves elements into and out of the lanes of elementwise programs, which are floats and truth values.
#pragma once

#include <cstdint>

namespace graphopt::onednn::simd {

enum class Element : uint8_t {
  kBool,
  kFloat16,
  kBfloat16,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
};

// Both convert as Cast does, but a bool is a truth value.
void ReadLanes(Element element, const void* from, int64_t count, float* lanes);
void WriteLanes(Element element, const float* lanes, int64_t count, void* to);

// Writes each of `count` items of 4 or 8 bytes `times` times over, and up to 64 bytes of no meaning after them.
void RepeatEach(const void* from, int64_t count, int64_t item_bytes, int64_t times, void* to);

}  // namespace graphopt::onednn::simd
