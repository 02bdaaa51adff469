#include "ir/ops/training/collectives.h"

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"

namespace graphopt::ops {
namespace {

absl::Status InferExchange(InferContext& c) {
  if (c.num_results() != c.num_operands()) return Invalid("it needs a result for each operand");
  for (int i = 0; i < c.num_operands(); ++i) {
    if (!c.has(i) || (c.dtype(i) != DType::kFloat32 && c.dtype(i) != DType::kFloat64))
      return Invalid("operand ", i, " must be float32 or float64");
    c.results()[i] = {c.dtype(i), c.dims(i)};
  }
  return absl::OkStatus();
}

// `sum` changes copies of the operands, which become the results.
absl::Status Exchange(EvalContext& c, absl::FunctionRef<absl::Status(std::vector<Ranks::Array>)> sum) {
  std::vector<Ranks::Array> arrays;
  for (int i = 0; i < c.num_operands(); ++i) {
    Tensor copy = c.NewResult(i);
    c.tensor(i).bytes().copy(static_cast<char*>(copy.mutable_data()), copy.num_bytes());
    arrays.push_back({copy.dtype(), copy.mutable_data(), copy.num_elements()});
    c.results()[i] = std::move(copy);
  }
  return sum(std::move(arrays));
}

}  // namespace

absl::Status AllReduce::Infer(InferContext& c) const { return InferExchange(c); }

absl::Status AllReduce::Evaluate(EvalContext& c) const {
  return Exchange(c, [&](const auto& arrays) { return ranks ? ranks->Sum(arrays) : absl::OkStatus(); });
}

absl::Status StartAllReduce::Infer(InferContext& c) const { return InferExchange(c); }

absl::Status StartAllReduce::Evaluate(EvalContext& c) const {
  return Exchange(c, [&](auto arrays) {
    if (!ranks) return absl::OkStatus();
    ranks->StartSum(std::move(arrays));
    return ranks->AwaitSums();
  });
}

absl::Status AwaitAllReduce::Infer(InferContext& c) const { return InferExchange(c); }

absl::Status AwaitAllReduce::Evaluate(EvalContext& c) const {
  for (int i = 0; i < c.num_operands(); ++i) c.results()[i] = c.tensor(i);
  return absl::OkStatus();
}

void RegisterCollectiveOps(OpRegistry& registry) { registry.Register<AllReduce, AwaitAllReduce, StartAllReduce>(); }

}  // namespace graphopt::ops
