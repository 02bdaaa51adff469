// KeyedDropout on vectors. Highway includes this once for each instruction set, hence the toggling guard.
#if defined(GRAPHOPT_SIMD_DROPOUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHOPT_SIMD_DROPOUT_INL_H_
#undef GRAPHOPT_SIMD_DROPOUT_INL_H_
#else
#define GRAPHOPT_SIMD_DROPOUT_INL_H_
#endif

#include "backends/onednn/simd/math-inl.h"
#include "backends/onednn/simd/training/dropout.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {

class Dropper {
 public:
  // The row-major positions of adjacent lanes are `step` apart.
  HWY_INLINE Dropper(const DropoutDraw& draw, int64_t step)
      : offsets_(hn::Add(hn::Mul(hn::Iota(Words(), 0), Word(step)), Word(draw.first_position))),
        first_seed_(Word(draw.seeds[0])),
        second_seed_(Word(draw.seeds[1])),
        threshold_(Word(draw.threshold)),
        scale_(Splat(draw.scale)) {}

  // `position` is that of the first lane.
  HWY_INLINE Vec operator()(Vec x, int64_t position) const {
    const Bits bits = Mix(hn::Add(Mix(hn::Xor(hn::Add(Word(position), offsets_), first_seed_)), second_seed_));
    return hn::IfThenZeroElse(hn::RebindMask(Tag(), hn::Lt(bits, threshold_)), hn::Mul(x, scale_));
  }

 private:
  using Words = hn::RebindToUnsigned<Tag>;
  using Bits = hn::Vec<Words>;

  static HWY_INLINE Bits Word(int64_t value) { return hn::Set(Words(), static_cast<uint32_t>(value)); }
  static HWY_INLINE Bits Mix(Bits h) {
    h = hn::Mul(hn::Xor(h, hn::ShiftRight<16>(h)), Word(0x85EBCA6B));
    h = hn::Mul(hn::Xor(h, hn::ShiftRight<13>(h)), Word(0xC2B2AE35));
    return hn::Xor(h, hn::ShiftRight<16>(h));
  }

  Bits offsets_;
  Bits first_seed_;
  Bits second_seed_;
  Bits threshold_;
  Vec scale_;
};

}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
