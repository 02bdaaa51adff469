// Ops that look at how a number is stored.
#include <cmath>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/elementwise.h"
#include "ir/ops/elementwise/map.h"

namespace graphopt::ops {
namespace {

struct BitCast {
  static constexpr OpInfo kInfo{"BitCast", 1, kElementwise};
  DType to = DType::kUndefined;

  void Fields(FieldVisitor& f) { f("to", to); }

  absl::Status Infer(InferContext& c) const {
    if (to == DType::kUndefined || to == DType::kString || c.dtype(0) == DType::kString ||
        BitWidth(to) != BitWidth(c.dtype(0))) {
      return Invalid("the bits of ", Name(c.dtype(0)), " cannot be read as ", Name(to));
    }
    return c.Yield(to, c.dims(0));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const std::string_view bytes = c.tensor(0).bytes();
    // In a tensor, not every byte is a value of a narrow type or of bool.
    if (BitWidth(to) < 8 || to == DType::kBool) {
      Sizes codes;
      for (const char byte : bytes) codes.push_back(static_cast<uint8_t>(byte) & ((1U << BitWidth(to)) - 1));
      if (!IsFloat(to)) return c.YieldInts(codes);
      const auto raw = std::make_shared<Tensor>(Tensor::FromInts(DType::kUint8, c.result_sizes(), codes));
      return c.Yield(Tensor::Borrow(to, raw->sizes(), raw->data(), raw));
    }
    Tensor result = c.NewResult();
    bytes.copy(static_cast<char*>(result.mutable_data()), bytes.size());
    return c.Yield(std::move(result));
  }
};

}  // namespace

absl::Status IsInf::Infer(InferContext& c) const { return InferMap(c, kInfo.name, true); }

absl::Status IsInf::Evaluate(EvalContext& c) const {
  return MapUnary<double>(c, [&](double x) { return std::isinf(x) && (x < 0 ? detect_negative : detect_positive); });
}

void RegisterRepresentationOps(OpRegistry& registry) { registry.Register<BitCast, IsInf>(); }

}  // namespace graphopt::ops
