// What an op's Infer, Evaluate and Cost are given.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graphopt/ir/operator.h"

namespace graphopt {

class Graph;

class InferContext {
 public:
  struct Operand {
    const Type* type = nullptr;  // Null for an absent operand.
    const Tensor* constant = nullptr;
  };
  // Gives a body's own arguments these types, or leaves them for null, and returns its result types.
  using BodyInference = std::function<std::vector<Type>(int body, const std::vector<Type>* arguments)>;

  InferContext(std::vector<Operand> operands, int num_results, BodyInference infer_body = nullptr)
      : operands_(std::move(operands)), results_(num_results), infer_body_(std::move(infer_body)) {}

  int num_operands() const { return static_cast<int>(operands_.size()); }
  int num_results() const { return static_cast<int>(results_.size()); }
  bool has(int operand) const { return operand < num_operands() && operands_[operand].type != nullptr; }

  const Type& type(int operand) const;
  DType dtype(int operand) const { return type(operand).dtype; }
  int rank(int operand) const { return type(operand).rank(); }
  const Dims& dims(int operand) const { return type(operand).dims(); }
  // Null unless the operand is present and a constant.
  const Tensor* constant(int operand) const { return has(operand) ? operands_[operand].constant : nullptr; }
  // The elements of an integer operand, if their number is known: Unknown for each one that is not.
  std::optional<Dims> contents(int operand) const;
  // The same if all are known and static.
  std::optional<Sizes> ints(int operand) const;

  // For Normalize: makes a negative axis of operand 0 positive, if it is in range.
  void NormalizeAxis(int64_t& axis) const;
  // Fails unless 0 <= axis < the rank of operand 0.
  absl::Status CheckAxis(int64_t axis) const;
  // Fails unless those of operands `first` to `last` that are present have one element type.
  absl::Status CheckSameDType(int first, int last) const;

  std::vector<Type> InferBody(int body, const std::vector<Type>* arguments = nullptr) const;

  // Gives the result types and returns OK. Those beyond num_results() are dropped.
  absl::Status Yield(Type type);
  absl::Status Yield(DType dtype, Dims dims) { return Yield(Type{dtype, std::move(dims)}); }
  absl::Status YieldAll(std::vector<Type> types);
  std::vector<Type>& results() { return results_; }

  // Says that ONNX's text and ONNX Runtime may disagree on the results for these operands. The node still runs, but it
  // is never folded. `axes` are those of the results whose very sizes are in dispute, which the graph then forgets.
  void Dispute(const Sizes& axes = {});
  const std::optional<Sizes>& disputed_axes() const { return disputed_axes_; }

 private:
  std::vector<Operand> operands_;
  std::vector<Type> results_;
  std::optional<Sizes> disputed_axes_;
  BodyInference infer_body_;
};

// Before Evaluate is called, Infer has accepted the actual operands, so their types and shapes need no second check.
class EvalContext {
 public:
  // `operands` ends with the captures of the node's bodies.
  EvalContext(const Node& node, absl::Span<const Datum> operands, std::vector<Type> result_types);

  int num_operands() const { return num_operands_; }
  int num_results() const { return static_cast<int>(results_.size()); }
  bool has(int operand) const;
  const Datum& datum(int operand) const { return operands_[operand]; }
  const Tensor& tensor(int operand) const;

  // As inferred from the actual operands: static, but for sizes that depend on the data.
  const Type& result_type(int result = 0) const { return result_types_[result]; }
  Sizes result_sizes(int result = 0) const { return result_types_[result].sizes(); }
  // Zeros of that type.
  Tensor NewResult(int result = 0) const { return {result_type(result).dtype, result_sizes(result)}; }

  const Graph& body(int index) const;
  // Runs a body on its own arguments; the captures are added.
  absl::StatusOr<std::vector<Datum>> RunBody(int index, std::vector<Datum> arguments) const;

  // Gives the results and returns OK. Those beyond num_results() are dropped.
  absl::Status Yield(Datum result);
  // Result 0, converted to its inferred type.
  absl::Status YieldDoubles(absl::Span<const double> values);
  absl::Status YieldInts(absl::Span<const int64_t> values);
  absl::Status YieldAll(std::vector<Datum> results);
  std::vector<Datum>& results() { return results_; }

 private:
  const Node* node_;
  absl::Span<const Datum> operands_;
  int num_operands_;
  std::vector<Type> result_types_;
  std::vector<Datum> results_;
};

// Collects what a node takes beyond one pass over its operands and results. The limits on a model's work go by this,
// and `graph-opt inspect` shows the multiplications.
class CostContext {
 public:
  // `types` holds the operands and the inferred results.
  explicit CostContext(InferContext& types) : types_(&types) {}

  const InferContext& operands() const { return *types_; }
  // The axes from `first` up to `last`, which count from the end if negative. One unknown dim if the type lacks them.
  Dims dims(int operand, int first = 0, std::optional<int> last = {}) const;
  Dims result_dims(int first = 0, std::optional<int> last = {}) const;
  // The one element of an integer operand, if that is known.
  std::optional<double> number(int operand) const;
  // The product of `dims`. One that is 0 or not static counts as 1, since a kernel may loop over the others anyway.
  static double Extent(const Dims& dims);

  // One multiplication and addition for each element of a tensor of `outer` and of one of `inner`.
  void AddProducts(Dims outer, const Dims& inner);
  // Each is about one operation on one element.
  void AddSteps(double count) { steps += count; }
  // Memory for results whose types do not tell their size.
  void AddBytes(double count) { bytes += count; }

  // The factors of each count of multiplications.
  std::vector<Dims> products;
  double steps = 0;
  double bytes = 0;
  // Set for a node that should not run at any limit.
  absl::Status refusal;

 private:
  InferContext* types_;
};

}  // namespace graphopt
