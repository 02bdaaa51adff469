// How one of those ops is defined: by a struct with its attributes as fields, and these members.
//
//   void Fields(FieldVisitor&);                          if it has attributes
//   bool IsKnown() const;                                if only some of their values are known
//   absl::StatusOr<Exprs> Build(const Call&) const;      its results, from operands of known rank
#pragma once

#include "ir/ops/common/expr.h"
#include "ir/ops/contrib/contrib.h"

namespace graphopt::ops {

using Exprs = std::vector<Expr>;

struct Call {
  // An absent one also past the last.
  Expr operator[](int index) const { return {*builder, index < std::ssize(operands) ? operands[index] : nullptr}; }
  Exprs Several(Operator op, const Exprs& arguments, int count) const;
  // Passes an absent operand.
  absl::Status CheckRank(int index, std::string_view role, std::initializer_list<int> ranks) const;

  Builder* builder;
  absl::Span<Value* const> operands;
  int num_results;
};

struct ContribOp {
  std::string_view name;
  // A letter for each: r if it is required, o if optional, and - if unknown here. A last * stands for any further ones.
  std::string_view operands;
  int results;
  bool (*knows)(const Attributes&);
  absl::StatusOr<Exprs> (*build)(const Attributes&, const Call&);
  Traits traits = 0;
  std::string_view domain = kMicrosoftDomain;
  // The result types from that of the first operand, where those of the definition will not do.
  std::vector<Type> (*infer)(const Attributes&, const Type&) = nullptr;
};

// Nothing if an attribute has no field, or an unknown value.
template <typename T>
std::optional<T> ReadAttributes(Attributes attributes) {
  T op;
  FieldVisitor visitor = FieldVisitor::Assigning(attributes);
  if constexpr (requires { &T::Fields; }) op.Fields(visitor);
  if (!visitor.status().ok() || !attributes.empty()) return std::nullopt;
  if constexpr (requires { &T::IsKnown; }) {
    if (!op.IsKnown()) return std::nullopt;
  }
  return op;
}

template <typename T>
ContribOp Define(std::string_view name, std::string_view operands, int results = 1, Traits traits = 0,
                 std::string_view domain = kMicrosoftDomain) {
  return {name,
          operands,
          results,
          [](const Attributes& attributes) { return ReadAttributes<T>(attributes).has_value(); },
          [](const Attributes& attributes, const Call& call) -> absl::StatusOr<Exprs> {
            return ReadAttributes<T>(attributes)->Build(call);
          },
          traits,
          domain};
}

inline Expr PlusIfPresent(Expr x, Expr addend) { return addend ? x + addend : x; }

// The product of codes as floats: MatMulInteger, scaled.
Expr ScaledProduct(const Exprs& codes, const Exprs& scales, const Exprs& zeros);

std::vector<ContribOp> AttentionContribOps();
std::vector<ContribOp> DecoderContribOps();
std::vector<ContribOp> EnsembleContribOps();
std::vector<ContribOp> FeatureContribOps();
std::vector<ContribOp> HyperplaneContribOps();
std::vector<ContribOp> LayerContribOps();
std::vector<ContribOp> LinearCodeContribOps();
std::vector<ContribOp> WeightContribOps();

}  // namespace graphopt::ops
