#include "backends/onednn/simd/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/activation.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void ActivateHere(const Activation& activation, float* data, int64_t count) {
  if (activation.kind != Activation::Kind::kClip) return FinishActivation(activation, data, count, 1, count);
  const Clipper clip(activation);
  ForEachVector(count,
                [&](int64_t at, int64_t lanes) HWY_ATTR { Store(clip(Load(data + at, lanes)), data + at, lanes); });
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(ActivateHere);

void Activate(const Activation& activation, float* data, int64_t count) {
  HWY_DYNAMIC_DISPATCH(ActivateHere)(activation, data, count);
}

}  // namespace graphopt::onednn
#endif
