// Sums of products of neighbouring integers. Highway includes this once for each instruction set, hence the toggling
// guard.
#if defined(GRAPHOPT_SIMD_DOTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHOPT_SIMD_DOTS_INL_H_
#undef GRAPHOPT_SIMD_DOTS_INL_H_
#else
#define GRAPHOPT_SIMD_DOTS_INL_H_
#endif

#include <cstring>

#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {

using IntTag = hn::RebindToSigned<Tag>;
using Ints = hn::Vec<IntTag>;
using ShortTag = hn::Repartition<int16_t, Tag>;
using Shorts = hn::Vec<ShortTag>;
using ByteTag = hn::Repartition<uint8_t, Tag>;
using SignedByteTag = hn::Repartition<int8_t, Tag>;

HWY_INLINE Ints LoadWords(const void* from) {
  return hn::BitCast(IntTag(), hn::LoadU(ByteTag(), static_cast<const uint8_t*>(from)));
}

HWY_INLINE Ints SplatWord(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(IntTag(), word);
}

HWY_INLINE Ints DotOfShorts(Shorts a, Shorts b) { return hn::WidenMulPairwiseAdd(IntTag(), a, b); }

// The sum of each two products saturates.
HWY_INLINE Shorts DotOfBytePairs(Ints unsigned_bytes, Ints signed_bytes) {
  return hn::SatWidenMulPairwiseAdd(ShortTag(), hn::BitCast(ByteTag(), unsigned_bytes),
                                    hn::BitCast(SignedByteTag(), signed_bytes));
}

// Only for a CPU with VNNI. Highway has that in a further target, for which all kernels would be compiled once more,
// and not at all beside AVX2.
HWY_INLINE Ints AddDotOfBytes(Ints sum, Ints unsigned_bytes, Ints signed_bytes) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
  return sum;
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
  return sum;
#else
  return hn::SumOfMulQuadAccumulate(IntTag(), hn::BitCast(ByteTag(), unsigned_bytes),
                                    hn::BitCast(SignedByteTag(), signed_bytes), sum);
#endif
}

// sum + term, in the register of the sum. The compiler would else gather many terms, or move the sums about.
template <typename V>
HWY_INLINE V Accumulate(V sum, V term) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if constexpr (std::is_same_v<V, Ints>) {
    asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(term.raw));
  } else {
    asm("vpaddw %1, %0, %0" : "+v"(sum.raw) : "v"(term.raw));
  }
  return sum;
#else
  return hn::Add(sum, term);
#endif
}

}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
