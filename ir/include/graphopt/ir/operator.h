// What an op is. An op is a plain struct: its attributes as fields, a `static constexpr OpInfo kInfo`, and whichever
// of these members apply.
//
//   void Fields(FieldVisitor&);                    names the attributes
//   void Normalize(const InferContext&);           fills in defaults and turns negative axes positive
//   absl::Status Infer(InferContext&) const;       checks the operands and gives the result types
//   absl::Status Evaluate(EvalContext&) const;     the reference result, for folding and as the test oracle
//   absl::Status Verify(const Node&) const;        checks what inference cannot see
//   absl::StatusOr<Values> Decompose(const Node&, Builder&) const;    the same computation in simpler ops
//   void Cost(CostContext&) const;                 the work beyond one pass over its operands and results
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
class CostContext;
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
  // The version of its domain from which on the op has this meaning. Not for the default domain.
  int version = 1;
};

// Tells ops apart by their names and not by an address, so that it is the same in every shared library.
struct OpId {
  // `form` separates the definitions of one version of an op.
  constexpr OpId(const OpInfo& info, std::string_view form) : name(info.name), hash(info.version) {
    for (const std::string_view part : {info.domain, info.name, form}) {
      for (const char letter : part) Mix(letter);
      Mix(0);
    }
  }

  friend constexpr bool operator==(const OpId& a, const OpId& b) { return a.hash == b.hash; }
  template <typename H>
  friend H AbslHashValue(H state, const OpId& id) {
    return H::combine(std::move(state), id.hash);
  }

  std::string_view name;
  uint64_t hash;

 private:
  // FNV-1a.
  constexpr void Mix(char letter) { hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001B3U; }
};

template <typename T>
concept OpStruct = std::is_same_v<decltype(T::kInfo), const OpInfo>;

// The struct's qualified name, as GCC and Clang both spell it. typeid would shut out programs built without RTTI.
template <OpStruct T>
consteval std::string_view StructName() {
  std::string_view name = static_cast<const char*>(__PRETTY_FUNCTION__);
  name.remove_prefix(name.find("T = "));
  return name.substr(0, name.find_first_of(";]"));
}

template <OpStruct T>
inline constexpr OpId kOpId{T::kInfo, StructName<T>()};

template <OpStruct... T>
std::vector<OpId> Ops() {
  return {kOpId<T>...};
}

// The members of one op struct, with its type erased.
struct OpDef {
  OpInfo info;
  OpId id;
  // A copy of `op`, or the default op for null. It keeps `def` alive.
  std::shared_ptr<void> (*copy)(const OpDef& def, const void* op) = nullptr;
  void (*fields)(void* op, FieldVisitor&) = nullptr;
  void (*normalize)(void* op, const InferContext&) = nullptr;
  absl::Status (*infer)(const void* op, InferContext&) = nullptr;
  absl::Status (*evaluate)(const void* op, EvalContext&) = nullptr;
  absl::Status (*verify)(const void* op, const Node&) = nullptr;
  absl::StatusOr<Values> (*decompose)(const void* op, const Node&, Builder&) = nullptr;
  void (*cost)(const void* op, CostContext&) = nullptr;
};

template <OpStruct T>
consteval OpDef MakeOpDef() {
  OpDef def{T::kInfo, kOpId<T>};
  def.copy = [](const OpDef& /*def*/, const void* op) -> std::shared_ptr<void> {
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
  if constexpr (requires { &T::Cost; }) {
    def.cost = [](const void* op, CostContext& c) { static_cast<const T*>(op)->Cost(c); };
  }
  return def;
}

template <OpStruct T>
inline constexpr OpDef kOpDef = MakeOpDef<T>();

// Any op together with its attributes. Immutable and cheap to copy.
class Operator {
 public:
  template <OpStruct T>
  Operator(const T& op) : Operator(kOpDef<T>, kOpDef<T>.copy(kOpDef<T>, &op)) {}

  // Takes the attributes that `def` has fields for out of `attributes`.
  static absl::StatusOr<Operator> FromAttributes(const OpDef& def, Attributes& attributes);

  template <OpStruct... T>
  bool Is() const {
    return ((def_->id == kOpId<T>) || ...);
  }
  // Null for another op.
  template <OpStruct T>
  const T* As() const {
    return Is<T>() ? static_cast<const T*>(fields_.get()) : nullptr;
  }

  const OpId& id() const { return def_->id; }
  const OpDef& def() const { return *def_; }
  // The op struct, for the functions in def().
  const void* erased() const { return fields_.get(); }
  std::string_view name() const;
  std::string_view domain() const;
  // Of its domain, unless that is the default one.
  int version() const;
  // Whether it has any of `traits`.
  bool Has(Traits traits) const;
  Attributes attributes() const;
  std::vector<std::string> body_names() const;

  // Where a backend has several kernels for an op, it notes its choice here. That is a struct like an op's, whose
  // Fields and Verify are used. It changes nothing of what the op computes.
  Operator WithKernel(const Operator& kernel) const;
  // Null if none is chosen.
  const Operator* kernel() const { return kernel_.get(); }
  template <OpStruct... T>
  bool RunsOn() const {
    return kernel_ && kernel_->Is<T...>();
  }

  Operator Normalized(const InferContext& context) const;

  friend bool operator==(const Operator& a, const Operator& b);
  size_t Hash() const;

 private:
  Operator(const OpDef& def, std::shared_ptr<const void> fields) : def_(&def), fields_(std::move(fields)) {}

  const OpDef* def_;
  std::shared_ptr<const void> fields_;
  std::shared_ptr<const Operator> kernel_;
};

}  // namespace graphopt
