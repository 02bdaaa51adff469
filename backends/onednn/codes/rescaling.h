// What an op on 8-bit codes does to its values before it stores them: all the elementwise steps of a quantized model
// that follow it, each rounding included.
#pragma once

#include <cmath>
#include <vector>

#include "backends/onednn/simd/codes/rescale.h"
#include "ir/ops/common/expr.h"
#include "lowering/fusion/activation.h"

namespace graphopt::onednn {

// One number, or one for each channel.
using PerChannel = std::vector<float>;

// A code stands for (code - zero) * scale.
struct LinearCode {
  float scale = 1;
  int64_t zero = 0;

  // Of a QuantizeLinear or DequantizeLinear between float32 and 8-bit codes, if it has one constant positive scale.
  static std::optional<LinearCode> Of(const Node& node);
  friend bool operator==(const LinearCode&, const LinearCode&) = default;
};

class Rescaling {
 public:
  // x * scale + shift, met by the op's other tensor, clipped, and then rounded or activated.
  struct Stage {
    PerChannel scale = {1};
    PerChannel shift = {0};
    Meeting meeting = Meeting::kNone;
    LinearCode other;
    float low = -HUGE_VALF;
    float high = HUGE_VALF;
    bool rounds = false;
    Activation activation;

    bool clips() const { return low != -HUGE_VALF || high != HUGE_VALF; }
    bool is_closed() const { return rounds || activation; }
  };

  const std::vector<Stage>& stages() const { return stages_; }
  // float32, or the type of the codes.
  DType dtype() const { return dtype_; }
  int64_t zero_point() const { return zero_point_; }
  // Whether it only multiplies.
  bool is_linear() const;
  bool is_per_channel() const;

  // Each of these appends a step. All but Dequantize need floats.
  void Multiply(const PerChannel& factors);
  void Divide(const PerChannel& divisors);
  void Add(const PerChannel& addends);
  // There is at most one other tensor.
  void Meet(Meeting meeting, LinearCode other);
  void Activate(const Activation& activation);
  void Quantize(LinearCode code, DType dtype);
  void Dequantize(LinearCode code);

  void Fields(FieldVisitor& f);
  // The same in ONNX's ops, for floats with their channels along `axis`.
  Expr Apply(Expr x, Expr other, int64_t axis) const;

 private:
  Stage& LastStageIf(bool is_suitable) { return is_suitable ? stages_.back() : stages_.emplace_back(); }
  template <typename Combine>
  void Scale(const PerChannel& numbers, const Combine& combine);
  void Clip(float low, float high);

  std::vector<Stage> stages_ = {{}};
  DType dtype_ = DType::kFloat32;
  int64_t zero_point_ = 0;
};

}  // namespace graphopt::onednn
