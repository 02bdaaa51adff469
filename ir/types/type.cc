#include "graphopt/ir/type.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ir/support/precondition.h"

namespace graphopt {
namespace {

bool AreSpelledAlike(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  return a && b ? std::ranges::equal(*a, *b, &Dim::IsSpelledLike) : !a && !b;
}

bool Contradict(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  return a && b && !std::ranges::equal(*a, *b, [](const Dim& x, const Dim& y) { return x.Equals(y) != Answer::kNo; });
}

std::optional<Dims> Join(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  if (!a || !b || a->size() != b->size()) return std::nullopt;
  Dims joined = *a;
  for (size_t i = 0; i < joined.size(); ++i) {
    if (joined[i] != (*b)[i]) joined[i] = Dim::Unknown();
  }
  return joined;
}

}  // namespace

bool Type::is_static() const { return is_ranked() && std::ranges::all_of(*shape, &Dim::is_static); }

const Dims& Type::dims() const {
  if (!shape) throw BrokenPrecondition("the rank is unknown");
  return *shape;
}

int Type::rank() const { return static_cast<int>(dims().size()); }

const Dim& Type::dim(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) throw BrokenPrecondition(absl::StrCat(ToString(), " has no axis ", axis));
  return (*shape)[axis < 0 ? axis + rank() : axis];
}

Sizes Type::sizes() const {
  std::optional<Sizes> sizes = ToSizes(dims());
  if (!sizes) throw BrokenPrecondition(ToString() + " is not static");
  return *std::move(sizes);
}

std::string Type::ToString() const {
  if (dtype == DType::kUndefined) return "unknown";
  std::string text = absl::StrCat(Name(dtype), shape ? graphopt::ToString(*shape) : "[...]");
  if (container == Container::kSequence || container == Container::kOptionalSequence) {
    text = absl::StrCat("seq(", text, ")");
  }
  if (container == Container::kOptionalTensor || container == Container::kOptionalSequence) {
    text = absl::StrCat("optional(", text, ")");
  }
  return text;
}

bool Type::IsSpelledLike(const Type& other) const {
  return dtype == other.dtype && container == other.container && AreSpelledAlike(shape, other.shape) &&
         AreSpelledAlike(contents, other.contents);
}

bool Contradict(const Type& a, const Type& b) {
  if (a.dtype == DType::kUndefined || b.dtype == DType::kUndefined) return false;
  if (a.dtype != b.dtype || a.container != b.container) return true;
  // An empty container has every shape.
  return a.is_tensor() && (Contradict(a.shape, b.shape) || Contradict(a.contents, b.contents));
}

Type Join(const Type& a, const Type& b) {
  if (a.dtype != b.dtype || a.container != b.container) return {};
  Type joined{a.dtype, Join(a.shape, b.shape), a.container};
  if (joined.is_static()) joined.contents = Join(a.contents, b.contents);
  return joined;
}

}  // namespace graphopt
