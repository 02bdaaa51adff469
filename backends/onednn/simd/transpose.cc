#include "backends/onednn/simd/transpose.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/transpose.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename D>
HWY_INLINE hn::Vec<D> LoadWords(D words, const uint8_t* from) {
  return hn::BitCast(words, hn::LoadU(hn::Repartition<uint8_t, D>(), from));
}

// The channels of an image, or the halves of a channel shuffle. Returns the number of rows done.
int64_t Interleave(const uint8_t* from, int64_t from_bytes, uint32_t* to, int64_t rows, int64_t columns) {
  const hn::ScalableTag<uint32_t> words;
  const auto lanes = static_cast<int64_t>(hn::Lanes(words));
  if (rows < lanes) return 0;
  // The last vector overlaps the one before it.
  for (int64_t next = 0; next < rows; next += lanes) {
    const int64_t row = HWY_MIN(next, rows - lanes);
    const auto column = [&](int index) HWY_ATTR { return LoadWords(words, from + index * from_bytes + row * 4); };
    if (columns == 2) {
      hn::StoreInterleaved2(column(0), column(1), words, to + row * 2);
    } else {
      hn::StoreInterleaved3(column(0), column(1), column(2), words, to + row * 3);
    }
  }
  return rows;
}

void TransposeWordsHere(const void* source, int64_t from_stride, void* target, int64_t to_stride, int64_t rows,
                        int64_t columns) {
  const auto* from = static_cast<const uint8_t*>(source);
  auto* to = static_cast<uint32_t*>(target);
  const int64_t from_bytes = from_stride * 4;
  if (to_stride == columns && (columns == 2 || columns == 3) && Interleave(from, from_bytes, to, rows, columns) > 0)
    return;
  if (rows < 4 || columns < 4) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        std::memcpy(to + row * to_stride + column, from + column * from_bytes + row * 4, 4);
    }
    return;
  }
  // Blocks of 4x4, of which the last in each direction overlaps the one before it.
  const hn::Full128<uint32_t> words;
  for (int64_t next_row = 0; next_row < rows; next_row += 4) {
    const int64_t row = HWY_MIN(next_row, rows - 4);
    for (int64_t next_column = 0; next_column < columns; next_column += 4) {
      const int64_t column = HWY_MIN(next_column, columns - 4);
      const auto in = [&](int index)
                          HWY_ATTR { return LoadWords(words, from + (column + index) * from_bytes + row * 4); };
      const auto low_even = hn::InterleaveLower(words, in(0), in(2)),
                 high_even = hn::InterleaveUpper(words, in(0), in(2));
      const auto low_odd = hn::InterleaveLower(words, in(1), in(3)),
                 high_odd = hn::InterleaveUpper(words, in(1), in(3));
      uint32_t* out = to + row * to_stride + column;
      hn::StoreU(hn::InterleaveLower(words, low_even, low_odd), words, out);
      hn::StoreU(hn::InterleaveUpper(words, low_even, low_odd), words, out + to_stride);
      hn::StoreU(hn::InterleaveLower(words, high_even, high_odd), words, out + 2 * to_stride);
      hn::StoreU(hn::InterleaveUpper(words, high_even, high_odd), words, out + 3 * to_stride);
    }
  }
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(TransposeWordsHere);

void TransposeWords(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(TransposeWordsHere)(from, from_stride, to, to_stride, rows, columns);
}

}  // namespace graphopt::onednn
#endif
