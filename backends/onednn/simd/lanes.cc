#include "backends/onednn/simd/lanes.h"

#include <cmath>
#include <cstring>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/lanes.cc"
#include "hwy/foreach_target.h"
// This must follow the line above.
#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

using simd::Element;
using Words = hn::RebindToSigned<Tag>;

// Where the CPU cannot convert float16, Highway's emulation knows neither infinity nor NaN. The compiler's does.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON_WITHOUT_AES
using Float16 = hwy::float16_t;
#else
using Float16 = _Float16;
#endif

template <typename T>
HWY_INLINE auto LoadNarrow(const void* from, int64_t offset, int64_t count) {
  const hn::Rebind<T, Tag> tag;
  const T* at = static_cast<const T*>(from) + offset;
  return count == kLanes ? hn::LoadU(tag, at) : hn::LoadN(tag, at, count);
}

template <typename T, typename Wide>
HWY_INLINE void StoreNarrow(Wide value, void* to, int64_t offset, int64_t count) {
  const hn::Rebind<T, Tag> tag;
  T* at = static_cast<T*>(to) + offset;
  count == kLanes ? hn::StoreU(hn::DemoteTo(tag, value), tag, at)
                  : hn::StoreN(hn::DemoteTo(tag, value), tag, at, count);
}

template <typename T>
void Read(const void* from, int64_t count, float* lanes) {
  if constexpr (std::is_same_v<T, bool>) {
    ForEachVector(count, [&](int64_t offset, int64_t size) HWY_ATTR {
      const auto is_set = hn::Gt(hn::PromoteTo(Words(), LoadNarrow<uint8_t>(from, offset, size)), hn::Zero(Words()));
      Store(hn::BitCast(Tag(), hn::VecFromMask(Words(), is_set)), lanes + offset, size);
    });
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, _Float16>) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) lanes[i] = static_cast<float>(static_cast<const T*>(from)[i]);
  } else {
    ForEachVector(count, [&](int64_t offset, int64_t size) HWY_ATTR {
      Store(hn::PromoteTo(Tag(), LoadNarrow<T>(from, offset, size)), lanes + offset, size);
    });
  }
}

// The low bits of the whole part, like the reference, also where ONNX leaves the result open.
template <typename T>
HWY_INLINE T Truncate(float value) {
  if (std::is_same_v<T, uint64_t> && value >= 0 && value < 0x1p64F) return static_cast<T>(value);
  return static_cast<T>(static_cast<int64_t>(std::abs(value) < 0x1p63F ? value : -0x1p63F));
}

template <typename T>
void Write(const float* lanes, int64_t count, void* to) {
  if constexpr (std::is_same_v<T, bool>) {
    ForEachVector(count, [&](int64_t offset, int64_t size) HWY_ATTR {
      StoreNarrow<uint8_t>(hn::Neg(hn::BitCast(Words(), Load(lanes + offset, size))), to, offset, size);
    });
  } else if constexpr (std::is_integral_v<T>) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i] = Truncate<T>(lanes[i]);
  } else if constexpr (std::is_same_v<T, _Float16>) {
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i] = static_cast<T>(lanes[i]);
  } else {
    ForEachVector(count, [&](int64_t offset, int64_t size)
                             HWY_ATTR { StoreNarrow<T>(Load(lanes + offset, size), to, offset, size); });
  }
}

// In the order of Element.
template <typename... T>
struct Converters {
  static constexpr void (*kReaders[])(const void*, int64_t, float*) = {Read<T>...};
  static constexpr void (*kWriters[])(const float*, int64_t, void*) = {Write<T>...};
};
using AllConverters = Converters<bool, Float16, hwy::bfloat16_t, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t,
                                 uint32_t, uint64_t>;

void ReadLanes(Element element, const void* from, int64_t count, float* lanes) {
  AllConverters::kReaders[static_cast<int>(element)](from, count, lanes);
}

void WriteLanes(Element element, const float* lanes, int64_t count, void* to) {
  AllConverters::kWriters[static_cast<int>(element)](lanes, count, to);
}

// What a store writes beyond its own item's share, the next one overwrites.
template <typename Items>
void Repeat(Items tag, const void* from, int64_t count, int64_t times, void* to) {
  using T = hn::TFromD<Items>;
  for (int64_t i = 0; i < count; ++i) {
    T item;
    std::memcpy(&item, static_cast<const T*>(from) + i, sizeof item);
    T* share = static_cast<T*>(to) + i * times;
    for (int64_t done = 0; done < times; done += hn::Lanes(tag)) hn::StoreU(hn::Set(tag, item), tag, share + done);
  }
}

void RepeatEach(const void* from, int64_t count, int64_t item_bytes, int64_t times, void* to) {
  if (item_bytes == 8) return Repeat(hn::ScalableTag<uint64_t>(), from, count, times, to);
  // Short stores cross fewer cache lines.
  if (times <= 4) return Repeat(hn::CappedTag<uint32_t, 4>(), from, count, times, to);
  Repeat(hn::ScalableTag<uint32_t>(), from, count, times, to);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(ReadLanes);
HWY_EXPORT(WriteLanes);
HWY_EXPORT(RepeatEach);

void simd::ReadLanes(Element element, const void* from, int64_t count, float* lanes) {
  HWY_DYNAMIC_DISPATCH(ReadLanes)(element, from, count, lanes);
}

void simd::WriteLanes(Element element, const float* lanes, int64_t count, void* to) {
  HWY_DYNAMIC_DISPATCH(WriteLanes)(element, lanes, count, to);
}

void simd::RepeatEach(const void* from, int64_t count, int64_t item_bytes, int64_t times, void* to) {
  HWY_DYNAMIC_DISPATCH(RepeatEach)(from, count, item_bytes, times, to);
}

}  // namespace graphopt::onednn
#endif
