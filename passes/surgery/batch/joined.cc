#include "passes/surgery/batch/joined.h"

#include <algorithm>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "passes/algebra/reshaping.h"

namespace graphopt::batch {
namespace {

Expr Entries(Expr shape, int64_t first, int64_t last) { return shape.Apply(ops::Slice{}, Sizes{first}, Sizes{last}); }

Dim ProductBefore(const Dims& dims, int64_t axis) { return Product({dims.begin(), dims.begin() + axis}); }

// Nothing unless all are static, and none is 0.
std::optional<Sizes> PositiveSizes(const Dims& dims) {
  std::optional<Sizes> sizes = ToSizes(dims);
  return sizes && !Contains(*sizes, 0) ? sizes : std::nullopt;
}

// Whether `value` is one tensor, `count` times along `axis`.
bool RepeatsAlong(const Value& value, int64_t axis, int64_t count) {
  const Type& type = value.type();
  if (const Tensor* tensor = value.constant(); tensor && tensor->dtype() != DType::kString) {
    const std::string_view bytes = tensor->bytes();
    if (bytes.empty()) return true;
    const size_t all = bytes.size() / ProductBefore(type.dims(), axis).value(), one = all / count;
    for (size_t at = 0; at < bytes.size(); at += all) {
      if (bytes.substr(at, all - one) != bytes.substr(at + one, all - one)) return false;
    }
    return true;
  }
  if (value.ProducedBy<ops::ConstantOfShape>()) return true;
  const Node* node = value.producer();
  if (!node || !(node->Is<ops::Expand, ops::Tile>() || node->op().Has(kElementwise))) return false;
  const int64_t back = type.rank() - axis;
  return std::ranges::all_of(node->operands().first(node->op().Has(kElementwise) ? node->num_operands() : 1),
                             [&](const Value* x) {
                               if (!x || !x->type().is_ranked()) return !x;
                               const int64_t own = x->type().rank() - back;
                               return own < 0 || x->type().dim(own) == 1 ||
                                      (x->type().dim(own) == type.dim(axis) && RepeatsAlong(*x, own, count));
                             });
}

}  // namespace

Expr WithEntry(Expr shape, int64_t length, int64_t position, Expr entry) {
  return Concatenate({Entries(shape, 0, position), entry, Entries(shape, position + 1, length)});
}

Expr Joiner::OldShape(const Joined& x) const {
  const Dims& dims = x.old_dims();
  if (const std::optional<Sizes> sizes = ToSizes(dims)) return count_.Operand(*sizes);
  if (!x.axis) return x.value.Shape();
  const Expr entry = dims[*x.axis].is_static()
                         ? count_.Operand(Sizes{dims[*x.axis].value()})
                         : x.value.Shape({*x.axis}) / count_.Apply(ops::Max{}, 1) * static_cast<double>(old_count_);
  return WithEntry(x.value.Shape(), std::ssize(dims), *x.axis, entry);
}

Expr Joiner::WithNewCount(Expr shape, int64_t rank, int64_t axis) const {
  const Expr entry = Entries(shape, axis, axis + 1);
  if (const std::optional<Sizes> known = KnownInts(entry.value()); known && known->front() <= 0) return shape;
  const Expr scaled = entry / static_cast<double>(old_count_) * count_;
  return WithEntry(shape, rank, axis, KnownInts(entry.value()) ? scaled : Select(entry > 0, scaled, entry));
}

// The samples get an axis of their own, which moves and is merged again.
Expr Joiner::Moved(const Joined& x, int64_t axis) const {
  const int64_t from = *x.axis, rank = x.old->type().rank();
  Sizes order = AxesBut(from, rank + 1);
  order.insert(order.begin() + axis, from);
  const Expr shape = OldShape(x);
  const std::optional<Sizes> sizes = PositiveSizes(x.old_dims());
  const Expr count = sizes ? count_.Operand(Sizes{-1}) : count_;
  const Expr apart = x.value.Apply(ops::Reshape{.allowzero = !sizes},
                                   Concatenate({Entries(shape, 0, from), count, Entries(shape, from, rank)}));
  return apart.Apply(ops::Transpose{order})
      .Apply(ops::Reshape{.allowzero = !sizes},
             sizes ? WithEntry(shape, rank, axis, count) : WithNewCount(shape, rank, axis));
}

std::optional<Expr> Joiner::Repeated(const Joined& x, int64_t axis) const {
  if (x.old->type().rank() == 0) return x.value.Apply(ops::Expand{}, count_);
  const std::optional<Dim> size = DivideExactly(x.old_dims()[axis], old_count_);
  Expr one = x.value;
  if (old_count_ > 1) {
    if (!size || !size->is_static() || !RepeatsAlong(*x.old, axis, old_count_)) return std::nullopt;
    one = one.Apply(ops::Slice{}, Sizes{0}, Sizes{size->value()}, Sizes{axis});
  }
  const int rank = x.old->type().rank();
  const Expr repeats = WithEntry(count_.Operand(Sizes(rank, 1)), rank, axis, count_);
  return size == 1 ? one.Apply(ops::Expand{}, repeats) : one.Apply(ops::Tile{}, repeats);
}

std::optional<Expr> Joiner::Along(const Joined& x, int64_t axis) const {
  if (!x.axis) return Repeated(x, axis);
  if (*x.axis == axis) return x.value;
  return old_count_ == 1 ? std::optional(Moved(x, axis)) : std::nullopt;
}

// The samples stay apart on the axis of the result that has as many elements before it as theirs had.
std::optional<Joined> Joiner::Reshaped(const Node& node, const Joined& x, Expr target) const {
  const Dims& dims = node.result()->type().dims();
  const Dim outer = x.old_dims().empty() ? 1 : ProductBefore(x.old_dims(), *x.axis);
  std::optional<int64_t> axis;
  for (int64_t one = std::ssize(dims) - 1; one >= 0; --one) {
    const bool holds_all = dims[one].is_static() ? dims[one].value() % old_count_ == 0 : true;
    if (holds_all && ProductBefore(dims, one) == outer) axis = one;
  }
  std::optional<Sizes> sizes = PositiveSizes(dims);
  // In a Reshape's target, a 0 copies the same axis.
  const bool stays = axis && (sizes || !node.Is<ops::Reshape>() || axis == x.axis);
  if (!stays && old_count_ > 1) return std::nullopt;
  const Expr data = stays ? x.value : *Along(x, 0);
  if (!stays) axis = 0;
  if (sizes) {
    sizes->resize(std::max<size_t>(sizes->size(), 1));
    (*sizes)[*axis] = -1;
    return Joined{node.result(), data.Apply(ops::Reshape{}, *sizes), axis};
  }
  if (node.Is<ops::Reshape>())
    return Joined{node.result(), data.Apply(node.op(), WithNewCount(target, std::ssize(dims), *axis)), axis};
  // The others do to the shape what they do to a tensor of it.
  const Expr shape = OldShape(x);
  std::vector<Expr> entries;
  if (const auto* flatten = node.As<ops::Flatten>()) {
    entries.assign(2, count_.Operand(Sizes{1}));
    for (const int64_t one : AllAxes(std::ssize(x.old_dims()))) {
      Expr& entry = entries[one < flatten->axis ? 0 : 1];
      entry = entry * Entries(shape, one, one + 1);
    }
  } else {
    // Only axes of size 1 come and go.
    Sizes kept = AllAxes(std::ssize(x.old_dims()));
    std::erase_if(kept, [&](int64_t one) { return x.old_dims()[one] == 1; });
    if (std::ssize(kept) != std::ssize(dims) - std::ranges::count(dims, Dim(1))) return std::nullopt;
    for (auto source = kept.begin(); const Dim& dim : dims) {
      entries.push_back(dim == 1 ? count_.Operand(Sizes{1}) : Entries(shape, *source, *source + 1));
      source += dim == 1 ? 0 : 1;
    }
  }
  entries[*axis] = entries[*axis] / static_cast<double>(old_count_) * count_;
  return Joined{node.result(), data.Apply(ops::Reshape{.allowzero = true}, Concatenate(entries)), axis};
}

}  // namespace graphopt::batch
