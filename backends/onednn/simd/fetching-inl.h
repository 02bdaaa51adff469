// Loads for loops that wait for memory. Highway includes this once for each instruction set, hence the toggling guard.
#if defined(GRAPHOPT_SIMD_FETCHING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHOPT_SIMD_FETCHING_INL_H_
#undef GRAPHOPT_SIMD_FETCHING_INL_H_
#else
#define GRAPHOPT_SIMD_FETCHING_INL_H_
#endif

#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {

// Also asks for what lies `ahead` floats further on. The processor does so by itself only within a page.
HWY_INLINE Vec LoadFetching(const float* from, int64_t count, int64_t ahead = 2048) {
  __builtin_prefetch(from + ahead, 0, 2);
  return Load(from, count);
}

}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
