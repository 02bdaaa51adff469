// Dims as functions of the sizes that a run binds.
#pragma once

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "graphopt/ir/dim.h"

namespace graphopt {

class DimFormula {
 public:
  // Nothing if it overflows or divides by 0.
  std::optional<int64_t> operator()(absl::Span<const int64_t> arguments) const;

 private:
  friend class DimScope;
  enum class Kind : uint8_t { kArgument, kSum, kProduct, kFloorDiv, kMin, kMax, kBroadcast };

  Kind kind_ = Kind::kSum;
  // The position of an argument, or what a sum or a product starts from.
  int64_t number_ = 0;
  std::vector<DimFormula> parts_;
};

// The dims whose sizes are the arguments of formulas.
class DimScope {
 public:
  // Makes `dim` the next argument, unless it has a formula already.
  std::optional<int> Declare(const Dim& dim);
  int size() const { return static_cast<int>(arguments_.size()); }

  // Nothing unless the arguments so far decide it, or all of them.
  std::optional<DimFormula> FormulaOf(const Dim& dim) const;
  std::optional<std::vector<DimFormula>> FormulasOf(const Dims& dims) const;

 private:
  Dims arguments_;
};

// The values of all `formulas`, if each has one.
std::optional<Sizes> EvaluateAll(absl::Span<const DimFormula> formulas, absl::Span<const int64_t> arguments);

}  // namespace graphopt
