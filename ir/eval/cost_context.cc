#include <algorithm>

#include "graphopt/ir/op_context.h"

namespace graphopt {
namespace {

Dims DimsOf(const Type& type, int first, std::optional<int> last) {
  if (!type.is_ranked()) return {Dim::Unknown()};
  const int rank = type.rank();
  const int begin = first < 0 ? first + rank : first;
  const int end = last.value_or(rank) < 0 ? *last + rank : last.value_or(rank);
  if (begin < 0 || begin > end || end > rank) return {Dim::Unknown()};
  return {type.dims().begin() + begin, type.dims().begin() + end};
}

}  // namespace

Dims CostContext::dims(int operand, int first, std::optional<int> last) const {
  return types_->has(operand) ? DimsOf(types_->type(operand), first, last) : Dims{Dim::Unknown()};
}

Dims CostContext::result_dims(int first, std::optional<int> last) const {
  return DimsOf(types_->results().front(), first, last);
}

std::optional<double> CostContext::number(int operand) const {
  const Tensor* tensor = types_->constant(operand);
  if (!tensor || tensor->num_elements() != 1 || !IsInteger(tensor->dtype())) return std::nullopt;
  return tensor->DoubleAt(0);
}

double CostContext::Extent(const Dims& dims) {
  double product = 1;
  for (const Dim& dim : dims) product *= dim.is_static() ? std::max(static_cast<double>(dim.value()), 1.0) : 1;
  return product;
}

void CostContext::AddProducts(Dims outer, const Dims& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  steps += Extent(outer);
  products.push_back(std::move(outer));
}

}  // namespace graphopt
