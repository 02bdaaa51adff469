// What an op is. An op is a plain struct: its attributes as fields, a `static constexpr OpInfo kInfo`, and whichever
// of these members apply.
//
//   void Fields(FieldVisitor&);                    names the attributes
//   void Normalize(const InferContext&);           fills in defaults and turns negative axes positive
//   absl::Status Infer(InferContext&) const;       checks the operands and gives the result types
//   absl::Status Evaluate(EvalContext&) const;     the reference result, for folding and as the test oracle
//   absl::Status Verify(const Node&) const;        checks what inference cannot see
//   absl::StatusOr<Values> Decompose(const Node&, Builder&) const;    the same computation in simpler ops
//
// An op in ONNX's default domain means what it does in the newest opset. Without Infer it has the type inference of
// its ONNX schema, without Decompose the schema's function body if there is one, and without Evaluate it runs as its
// decomposition.
#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "graphopt/ir/attribute.h"

namespace graphopt {

class Builder;
class EvalContext;
class InferContext;
class Node;
class Value;

using Values = std::vector<Value*>;

using Traits = uint32_t;
// Two evaluations may differ, or do more than give results: never folded and never merged with a twin.
inline constexpr Traits kNondeterministic = 1U << 0U;
// Each result element depends only on the operands' elements at its place, after broadcasting.
inline constexpr Traits kElementwise = 1U << 1U;
// The first two operands may be swapped.
inline constexpr Traits kCommutative = 1U << 2U;
// The result has the elements of operand 0 in the same order.
inline constexpr Traits kReshapes = 1U << 3U;
// Result elements are copies of elements of operand 0, or of any operand, chosen by the remaining operands and the
// attributes. Symbolic contents pass through such an op with no code of its own.
inline constexpr Traits kMovesFirstOperand = 1U << 4U;
inline constexpr Traits kMovesAllOperands = 1U << 5U;
// Marks the edge of a quantized region, which runtimes look for: not folded, and not moved across.
inline constexpr Traits kQuantizes = 1U << 6U;
// Infer copes with operands that are no ranked tensors, and Evaluate does without the result types. Every other op's
// Infer only sees ranked tensors.
inline constexpr Traits kAnyOperands = 1U << 7U;

struct OpInfo {
  std::string_view name;
  // This many leading operands must be present.
  int required_operands = 0;
  Traits traits = 0;
  // Empty for ONNX's default domain.
  std::string_view domain;
  // The attribute names of its subgraphs.
  std::array<std::string_view, 2> bodies;
};

// The members of one op struct, with its type erased. Its address identifies the op.
struct OpDef {
  OpInfo info;
  // A copy of `op`, or the default op for null.
  std::shared_ptr<void> (*copy)(const void* op) = nullptr;
  void (*fields)(void* op, FieldVisitor&) = nullptr;
  void (*normalize)(void* op, const InferContext&) = nullptr;
  absl::Status (*infer)(const void* op, InferContext&) = nullptr;
  absl::Status (*evaluate)(const void* op, EvalContext&) = nullptr;
  absl::Status (*verify)(const void* op, const Node&) = nullptr;
  absl::StatusOr<Values> (*decompose)(const void* op, const Node&, Builder&) = nullptr;
};

template <typename T>
concept OpStruct = std::is_same_v<decltype(T::kInfo), const OpInfo>;

template <OpStruct T>
consteval OpDef MakeOpDef() {
  OpDef def{T::kInfo};
  def.copy = [](const void* op) -> std::shared_ptr<void> {
    return {op ? new T(*static_cast<const T*>(op)) : new T(), +[](void* copy) { delete static_cast<T*>(copy); }};
  };
  if constexpr (requires { &T::Fields; }) {
    def.fields = [](void* op, FieldVisitor& f) { static_cast<T*>(op)->Fields(f); };
  }
  if constexpr (requires { &T::Normalize; }) {
    def.normalize = [](void* op, const InferContext& c) { static_cast<T*>(op)->Normalize(c); };
  }
  if constexpr (requires { &T::Infer; }) {
    def.infer = [](const void* op, InferContext& c) { return static_cast<const T*>(op)->Infer(c); };
  }
  if constexpr (requires { &T::Evaluate; }) {
    def.evaluate = [](const void* op, EvalContext& c) { return static_cast<const T*>(op)->Evaluate(c); };
  }
  if constexpr (requires { &T::Verify; }) {
    def.verify = [](const void* op, const Node& node) { return static_cast<const T*>(op)->Verify(node); };
  }
  if constexpr (requires { &T::Decompose; }) {
    def.decompose = [](const void* op, const Node& node, Builder& b) {
      return static_cast<const T*>(op)->Decompose(node, b);
    };
  }
  return def;
}

template <OpStruct T>
inline constexpr OpDef kOpDef = MakeOpDef<T>();

// Any op together with its attributes. Immutable and cheap to copy.
class Operator {
 public:
  template <OpStruct T>
  Operator(const T& op) : Operator(kOpDef<T>, kOpDef<T>.copy(&op)) {}

  // Takes the attributes that `def` has fields for out of `attributes`.
  static absl::StatusOr<Operator> FromAttributes(const OpDef& def, Attributes& attributes);

  template <OpStruct... T>
  bool Is() const {
    return ((def_ == &kOpDef<T>) || ...);
  }
  // Null for another op.
  template <OpStruct T>
  const T* As() const {
    return Is<T>() ? static_cast<const T*>(fields_.get()) : nullptr;
  }

  const OpDef& def() const { return *def_; }
  // The op struct, for the functions in def().
  const void* erased() const { return fields_.get(); }
  std::string_view name() const;
  std::string_view domain() const;
  // Whether it has any of `traits`.
  bool Has(Traits traits) const;
  Attributes attributes() const;
  std::vector<std::string> body_names() const;

  Operator Normalized(const InferContext& context) const;

  friend bool operator==(const Operator& a, const Operator& b);
  size_t Hash() const;

 private:
  Operator(const OpDef& def, std::shared_ptr<const void> fields) : def_(&def), fields_(std::move(fields)) {}

  const OpDef* def_;
  std::shared_ptr<const void> fields_;
};

}  // namespace graphopt
