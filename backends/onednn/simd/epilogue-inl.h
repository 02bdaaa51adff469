// The bounds of an Epilogue on vectors. Highway includes this once for each instruction set, hence the toggling guard.
#if defined(GRAPHOPT_SIMD_EPILOGUE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHOPT_SIMD_EPILOGUE_INL_H_
#undef GRAPHOPT_SIMD_EPILOGUE_INL_H_
#else
#define GRAPHOPT_SIMD_EPILOGUE_INL_H_
#endif

#include "backends/onednn/elementwise/epilogue.h"
#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {

struct Clipper {
  HWY_INLINE explicit Clipper(const Epilogue& epilogue) : low(Splat(epilogue.low())), high(Splat(epilogue.high())) {}

  HWY_INLINE Vec operator()(Vec x) const { return Clamp(x, low, high); }

  Vec low;
  Vec high;
};

}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
