#include "ir/graph/disputes.h"

#include <utility>

#include "graphopt/ir/ops/core.h"
#include "ir/ops/images/resize_taps.h"

namespace graphopt {
namespace {

bool& AreSettled() {
  static thread_local bool are_settled = false;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
  return are_settled;
}

// Upsample and the first Resize get their sizes from ONNX's inference, which are not always those that they run with.
// So nothing but taking such a node apart settles them.
void ForgetScaledSizes(const ops::Opaque& op, InferContext& c) {
  if (!op.domain.empty() || (op.name != "Upsample" && op.name != "Resize") || c.num_results() == 0 || !c.has(0)) return;
  std::vector<double> scales;
  if (const auto* listed = std::get_if<std::vector<float>>(FindAttribute(op.attributes, "scales"))) {
    scales.assign(listed->begin(), listed->end());
  } else if (c.constant(1) && IsFloat(c.dtype(1)) && c.type(0).is_ranked() &&
             c.constant(1)->num_elements() == c.rank(0)) {
    scales = c.constant(1)->ToDoubles();
  }
  const std::optional<Dims>& from = c.type(0).shape;
  std::optional<Dims>& to = c.results()[0].shape;
  if (!from || !to || from->size() != scales.size() || to->size() != scales.size()) return;
  for (size_t axis = 0; axis < scales.size(); ++axis) {
    const Dim& size = (*from)[axis];
    if (size.is_static() && ops::IsScaledSizeDisputed(size.value(), scales[axis])) (*to)[axis] = Dim::Unknown();
  }
}

}  // namespace

SettledDisputes::SettledDisputes() : were_settled_(std::exchange(AreSettled(), true)) {}
SettledDisputes::~SettledDisputes() { AreSettled() = were_settled_; }

bool IsInDispute(const InferContext& inferred) { return inferred.disputed_axes() && !AreSettled(); }

void ForgetDisputedSizes(const Operator& op, InferContext& inferred) {
  if (const auto* opaque = op.As<ops::Opaque>()) ForgetScaledSizes(*opaque, inferred);
  if (!IsInDispute(inferred)) return;
  for (Type& type : inferred.results()) {
    for (const int64_t axis : *inferred.disputed_axes()) {
      if (type.shape && axis < type.rank()) (*type.shape)[axis] = Dim::Unknown();
    }
  }
}

}  // namespace graphopt
