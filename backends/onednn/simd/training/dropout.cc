#include "backends/onednn/simd/training/dropout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/training/dropout.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/training/dropout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void DropRunHere(const DropoutDraw& draw, const float* x, int64_t count, int64_t position, int64_t step,
                             float* y) {
  const Dropper drop(draw, step);
  ForEachVector(count, [&](int64_t at, int64_t lanes)
                           HWY_ATTR { Store(drop(Load(x + at, lanes), position + at * step), y + at, lanes); });
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(DropRunHere);

void DropRun(const DropoutDraw& draw, const float* x, int64_t count, int64_t position, int64_t step, float* y) {
  HWY_DYNAMIC_DISPATCH(DropRunHere)(draw, x, count, position, step, y);
}

}  // namespace graphopt::onednn
#endif
