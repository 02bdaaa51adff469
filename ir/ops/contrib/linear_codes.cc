// ONNX Runtime's ops on linear codes. Each dequantizes its operands, computes, and quantizes the result.
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/contrib/definition.h"

namespace graphopt::ops {
namespace {

// From the codes at `first`, and the scale and the zero point that follow them.
Expr Decoded(const Call& call, int first, int64_t axis = 1) {
  return call[first].Apply(DequantizeLinear{axis}, call[first + 1], call[first + 2]);
}

// By the scale at `first` and the zero point after it, or else as codes like operand `like`.
Expr Encoded(Expr x, const Call& call, int first, int like = 0) {
  return x.Apply(QuantizeLinear{}, call[first], call[first + 1] ? call[first + 1] : call[like].Operand(0));
}

// Of an op on images.
struct ChannelOrder {
  bool channels_last = false;

  template <typename Compute>
  absl::StatusOr<Exprs> WithChannelsFirst(Expr image, const Compute& compute) const {
    if (!channels_last) return Exprs{compute(image)};
    if (image.rank() < 3) return Invalid("an image must have rank 3 or more");
    Sizes order = AllAxes(image.rank());
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return Exprs{compute(image.Apply(Transpose{order})).Apply(Transpose{Inverse(order)})};
  }
};

template <OpStruct T>
struct Alias : T {
  Exprs Build(const Call& call) const { return {call[0].Apply(T(*this), call[1], call[2])}; }
};

template <OpStruct T>
struct UnaryOnCodes : T {
  Exprs Build(const Call& call) const { return {Encoded(Decoded(call, 0).Apply(T(*this)), call, 3)}; }
};

template <OpStruct T>
struct BinaryOnCodes {
  static Exprs Build(const Call& call) { return {Encoded(Decoded(call, 0).Apply(T{}, Decoded(call, 3)), call, 6)}; }
};

template <OpStruct T>
struct PoolOnCodes : ChannelOrder {
  T pool;

  void Fields(FieldVisitor& f) {
    f("channels_last", channels_last);
    if constexpr (requires { &T::Fields; }) pool.Fields(f);
  }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    return WithChannelsFirst(call[0], [&](Expr codes) {
      return Encoded(codes.Apply(DequantizeLinear{}, call[1], call[2]).Apply(pool), call, 3);
    });
  }
};

struct ConvOnCodes : ChannelOrder {
  QLinearConv conv;

  void Fields(FieldVisitor& f) { f("channels_last", channels_last), conv.Fields(f); }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    return WithChannelsFirst(call[0], [&](Expr x) {
      return x.Apply(conv, call[1], call[2], call[3], call[4], call[5], call[6], call[7], call[8]);
    });
  }
};

struct MeanOfCodes {
  Sizes axes;
  bool keepdims = true;

  void Fields(FieldVisitor& f) { f("axes", axes), f("keepdims", keepdims); }
  Exprs Build(const Call& call) const { return {Encoded(Decoded(call, 0).Apply(ReduceMean{keepdims}, axes), call, 3)}; }
};

struct SoftmaxOnCodes {
  int64_t axis = -1;
  int64_t opset = 0;

  void Fields(FieldVisitor& f) { f("axis", axis), f("opset", opset); }
  Exprs Build(const Call& call) const {
    // Before that, Softmax spans all axes from `axis` on.
    constexpr int64_t kFirstOpsetWithOneAxis = 13;
    const Expr x = Decoded(call, 0);
    return {Encoded(opset >= kFirstOpsetWithOneAxis ? x.Apply(Softmax{axis})
                                                    : x.Apply(Flatten{axis}).Apply(Softmax{1}).ReshapedLike(call[0]),
                    call, 3)};
  }
};

struct ConcatOfCodes : Concat {
  absl::StatusOr<Exprs> Build(const Call& call) const {
    Exprs parts;
    for (int first = 2; first < std::ssize(call.operands); first += 3) {
      if (!call[first] || !call[first + 1]) return Invalid("each part needs codes and a scale");
      parts.push_back(Decoded(call, first));
    }
    return Exprs{Encoded(Concatenate(parts, axis), call, 0, 2)};
  }
};

struct ChoiceOfCodes {
  static Exprs Build(const Call& call) {
    return {Encoded(Select(call[0], Decoded(call, 1), Decoded(call, 4)), call, 7, 1)};
  }
};

// The bias is in the scale of the sums. Without a scale of its own, the result is floats.
struct GemmOnCodes {
  enum Operand : uint8_t { kLeft, kLeftScale, kRight = 3, kRightScale, kBias = 6, kScale };
  Gemm gemm;

  void Fields(FieldVisitor& f) { f("alpha", gemm.alpha), f("transA", gemm.trans_a), f("transB", gemm.trans_b); }
  Exprs Build(const Call& call) const {
    const Expr bias = call[kBias]
                          ? call[kBias].CastTo(DType::kFloat32) * (call[kLeftScale] * call[kRightScale] * gemm.alpha)
                          : Expr();
    const Expr y = Decoded(call, kLeft).Apply(gemm, Decoded(call, kRight, gemm.trans_b ? 0 : 1), bias);
    return {call[kScale] ? Encoded(y, call, kScale) : y};
  }
};

}  // namespace

std::vector<ContribOp> LinearCodeContribOps() {
  return {Define<Alias<QuantizeLinear>>("QuantizeLinear", "rro", 1, kQuantizes),
          Define<Alias<DequantizeLinear>>("DequantizeLinear", "rro", 1, kQuantizes),
          Define<BinaryOnCodes<Add>>("QLinearAdd", "rrorroro"),
          Define<BinaryOnCodes<Mul>>("QLinearMul", "rrorroro"),
          Define<UnaryOnCodes<LeakyRelu>>("QLinearLeakyRelu", "rroro"),
          Define<UnaryOnCodes<Sigmoid>>("QLinearSigmoid", "rroro"),
          Define<PoolOnCodes<AveragePool>>("QLinearAveragePool", "rroro"),
          Define<PoolOnCodes<GlobalAveragePool>>("QLinearGlobalAveragePool", "rroro"),
          Define<ConvOnCodes>("QLinearConv", "rrrrrrrro"),
          Define<MeanOfCodes>("QLinearReduceMean", "rroro"),
          Define<SoftmaxOnCodes>("QLinearSoftmax", "rroro"),
          Define<ConcatOfCodes>("QLinearConcat", "rrr*"),
          Define<ChoiceOfCodes>("QLinearWhere", "rrrrrrrrr"),
          Define<GemmOnCodes>("QGemm", "rrrrrrooo")};
}

}  // namespace graphopt::ops
