// The ops that the layers of a quantized model become, and the passes that make them.
#pragma once

#include "backends/onednn/codes/rescaling.h"
#include "backends/onednn/kernels.h"
#include "graphopt/passes/pass.h"

namespace graphopt::onednn {

// Recode has only the first two. All but the codes and the weights may be absent.
enum CodeOperand : uint8_t {
  kCodes,
  // What the Rescaling meets: codes or floats of the result's shape.
  kOther,
  // Constant codes.
  kCodeWeights,
  // One element.
  kCodeZero,
  // Constant: one element, or one for each channel of the result.
  kWeightZeros,
  // Constant: an int32 for each channel, which is added to its sums.
  kOffsets,
  // One float that the sums are multiplied by.
  kFactor,
};

// A ConvInteger or a MatMulInteger by one matrix, rescaled. If it is given floats in place of codes, it first does what
// DynamicQuantizeLinear does, which gives the zero point and the factor too.
struct CodeProduct {
  static constexpr OpInfo kInfo{"CodeProduct", 1, 0, "graphopt"};
  // With one or two spatial axes, and one group or one for each channel.
  std::optional<ops::Conv> conv;
  bool transposes_weights = false;
  Rescaling rescaling;

  int64_t ChannelAxis(int64_t rank) const { return conv ? 1 : rank - 1; }

  void Fields(FieldVisitor& f);
  absl::Status Infer(InferContext& c) const;
  void Cost(CostContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Codes less their zero point, rescaled.
struct Recode {
  static constexpr OpInfo kInfo{"Recode", 1, 0, "graphopt"};
  int64_t zero = 0;
  // Only matters if the rescaling is per channel.
  int64_t axis = 0;
  Rescaling rescaling;

  void Fields(FieldVisitor& f) { f("zero", zero), f("axis", axis), rescaling.Fields(f); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// For Backend::Stage::kSymbolic. The first comes while weights are still quantized, and the second once the other
// constants are floats.
Pass SelectCodesPass();
Pass FuseCodesPass();

Kernel CompileDenseCodes(const Node& node, const CompileContext& context);
Kernel CompileDepthwiseCodes(const Node& node, const CompileContext& context);
// For a MaxPool of bytes.
Kernel CompileCodePool(const Node& node, const CompileContext& context);

}  // namespace graphopt::onednn
