#include "ir/types/dim_formula.h"

#include <algorithm>

#include "ir/types/dim_algebra.h"

namespace graphopt {

std::optional<int64_t> DimFormula::operator()(absl::Span<const int64_t> arguments) const {
  if (kind_ == Kind::kArgument) return arguments[number_];
  int64_t value = number_;
  for (const DimFormula& part : parts_) {
    const std::optional<int64_t> next = part(arguments);
    if (!next) return std::nullopt;
    if (kind_ == Kind::kSum) {
      if (__builtin_add_overflow(value, *next, &value)) return std::nullopt;
    } else if (kind_ == Kind::kProduct) {
      if (__builtin_mul_overflow(value, *next, &value)) return std::nullopt;
    } else if (&part == parts_.data() || (kind_ == Kind::kBroadcast && value == 1)) {
      value = *next;
    } else if (kind_ == Kind::kFloorDiv) {
      const Dim quotient = Dim::FloorDiv(value, *next);
      if (!quotient.is_static()) return std::nullopt;
      value = quotient.value();
    } else if (kind_ != Kind::kBroadcast) {
      value = kind_ == Kind::kMin ? std::min(value, *next) : std::max(value, *next);
    }
  }
  return value;
}

std::optional<int> DimScope::Declare(const Dim& dim) {
  if (FormulaOf(dim)) return std::nullopt;
  arguments_.push_back(dim);
  return size() - 1;
}

std::optional<DimFormula> DimScope::FormulaOf(const Dim& dim) const {
  using Kind = DimFormula::Kind;
  if (dim.is_unknown()) return std::nullopt;
  DimFormula formula;
  const auto found = std::ranges::find(arguments_, dim);
  if (found != arguments_.end()) {
    formula.kind_ = Kind::kArgument;
    formula.number_ = found - arguments_.begin();
    return formula;
  }
  if (const Atom* atom = DimAlgebra::AsAtom(dim)) {
    std::optional<std::vector<DimFormula>> parts = FormulasOf(atom->arguments);
    if (!parts || parts->empty()) return std::nullopt;
    formula.kind_ = atom->kind == Atom::Kind::kMin ? Kind::kMin : Kind::kMax;
    if (atom->kind == Atom::Kind::kFloorDiv) formula.kind_ = Kind::kFloorDiv;
    if (atom->kind == Atom::Kind::kBroadcast) formula.kind_ = Kind::kBroadcast;
    formula.parts_ = *std::move(parts);
    return formula;
  }
  formula.number_ = DimAlgebra::Constant(dim);
  for (const Term& term : DimAlgebra::TermsOf(dim)) {
    Dims factors;
    for (const auto& factor : term.factors) factors.push_back(DimAlgebra::FromAtom(*factor));
    std::optional<std::vector<DimFormula>> parts = FormulasOf(factors);
    if (!parts) return std::nullopt;
    DimFormula& product = formula.parts_.emplace_back();
    product.kind_ = Kind::kProduct;
    product.number_ = term.coefficient;
    product.parts_ = *std::move(parts);
  }
  return formula;
}

std::optional<std::vector<DimFormula>> DimScope::FormulasOf(const Dims& dims) const {
  std::vector<DimFormula> formulas;
  for (const Dim& dim : dims) {
    std::optional<DimFormula> formula = FormulaOf(dim);
    if (!formula) return std::nullopt;
    formulas.push_back(*std::move(formula));
  }
  return formulas;
}

std::optional<Sizes> EvaluateAll(absl::Span<const DimFormula> formulas, absl::Span<const int64_t> arguments) {
  Sizes values;
  values.reserve(formulas.size());
  for (const DimFormula& formula : formulas) {
    const std::optional<int64_t> value = formula(arguments);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace graphopt
