#include "graphopt/ir/op_context.h"

#include "ir/eval/supervised_run.h"
#include "ir/support/precondition.h"

namespace graphopt {

const Type& InferContext::type(int operand) const {
  if (!has(operand)) throw BrokenPrecondition(absl::StrCat("operand ", operand, " is absent"));
  return *operands_[operand].type;
}

std::optional<Dims> InferContext::contents(int operand) const {
  if (!has(operand)) return std::nullopt;
  const Type& known = type(operand);
  if (known.contents) return known.contents;
  if (!IsInteger(known.dtype) && known.dtype != DType::kBool) return std::nullopt;
  if (const Tensor* tensor = constant(operand)) return ToDims(tensor->ToInts());
  if (!known.is_static()) return std::nullopt;
  const Dim count = Product(known.dims());
  if (count.AtMost(Type::kMaxContents) != Answer::kYes) return std::nullopt;
  return Dims(count.value(), Dim::Unknown());
}

std::optional<Sizes> InferContext::ints(int operand) const {
  const std::optional<Dims> elements = contents(operand);
  return elements ? ToSizes(*elements) : std::nullopt;
}

void InferContext::NormalizeAxis(int64_t& axis) const {
  if (type(0).is_ranked() && axis < 0 && axis >= -rank(0)) axis += rank(0);
}

absl::Status InferContext::CheckAxis(int64_t axis) const {
  if (axis >= 0 && axis < rank(0)) return absl::OkStatus();
  return Invalid("axis ", axis, " is out of range for ", type(0).ToString());
}

absl::Status InferContext::CheckSameDType(int first, int last) const {
  for (int i = first + 1; i <= last; ++i) {
    if (has(i) && dtype(i) != dtype(first)) {
      return Invalid("operand ", first, " is ", Name(dtype(first)), ", but operand ", i, " is ", Name(dtype(i)));
    }
  }
  return absl::OkStatus();
}

std::vector<Type> InferContext::InferBody(int body, const std::vector<Type>* arguments) const {
  return infer_body_(body, arguments);
}

void InferContext::Dispute(const Sizes& axes) {
  if (!disputed_axes_) disputed_axes_.emplace();
  disputed_axes_->insert(disputed_axes_->end(), axes.begin(), axes.end());
}

absl::Status InferContext::Yield(Type type) {
  if (!results_.empty()) results_[0] = std::move(type);
  return absl::OkStatus();
}

absl::Status InferContext::YieldAll(std::vector<Type> types) {
  if (types.size() < results_.size()) return Invalid("it has ", results_.size(), " results, not ", types.size());
  types.resize(results_.size());
  results_ = std::move(types);
  return absl::OkStatus();
}

EvalContext::EvalContext(const Node& node, absl::Span<const Datum> operands, std::vector<Type> result_types)
    : node_(&node),
      operands_(operands),
      num_operands_(node.num_operands()),
      result_types_(std::move(result_types)),
      results_(node.num_results()) {}

bool EvalContext::has(int operand) const {
  return operand < num_operands_ && !std::holds_alternative<std::monostate>(operands_[operand]);
}

const Tensor& EvalContext::tensor(int operand) const { return std::get<Tensor>(operands_[operand]); }

const Graph& EvalContext::body(int index) const { return node_->body(index); }

absl::StatusOr<std::vector<Datum>> EvalContext::RunBody(int index, std::vector<Datum> arguments) const {
  arguments.insert(arguments.end(), operands_.begin() + num_operands_, operands_.end());
  return InterpretBody(*node_, index, arguments);
}

absl::Status EvalContext::Yield(Datum result) {
  if (!results_.empty()) results_[0] = std::move(result);
  return absl::OkStatus();
}

absl::Status EvalContext::YieldDoubles(absl::Span<const double> values) {
  return Yield(Tensor::FromDoubles(result_type().dtype, result_sizes(), values));
}

absl::Status EvalContext::YieldInts(absl::Span<const int64_t> values) {
  return Yield(Tensor::FromInts(result_type().dtype, result_sizes(), values));
}

absl::Status EvalContext::YieldAll(std::vector<Datum> results) {
  if (results.size() < results_.size()) return Invalid("it has ", results_.size(), " results, not ", results.size());
  results.resize(results_.size());
  results_ = std::move(results);
  return absl::OkStatus();
}

}  // namespace graphopt
