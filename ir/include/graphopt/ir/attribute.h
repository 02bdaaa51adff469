// Attributes by name, and the bridge between them and an op's typed fields.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graphopt/ir/status.h"
#include "graphopt/ir/tensor.h"

namespace graphopt {

// A kind of attribute that nothing here looks into, such as a sparse tensor: a serialized ONNX AttributeProto.
struct SerializedAttribute {
  std::string bytes;
  friend bool operator==(const SerializedAttribute&, const SerializedAttribute&) = default;
};

struct Attribute {
  using Value = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                             std::vector<std::string>, Tensor, SerializedAttribute>;

  std::string name;
  Value value;

  // Floats compare bit for bit.
  friend bool operator==(const Attribute& a, const Attribute& b);
};

using Attributes = std::vector<Attribute>;

// Null if there is none of that name.
const Attribute::Value* FindAttribute(const Attributes& attributes, std::string_view name);

// An op names its fields once, and that gives import, export, printing, hashing and equality:
//
//   void Fields(FieldVisitor& f) { f("axis", axis), f.Enum("mode", mode, {"constant", "reflect"}); }
//
// An empty optional, an undefined DType and an undefined Tensor stand for an absent attribute.
class FieldVisitor {
 public:
  // Appends each field to `attributes`.
  static FieldVisitor Collecting(Attributes& attributes) { return {attributes, false}; }
  // Moves each attribute that has a field out of `attributes` and into it.
  static FieldVisitor Assigning(Attributes& attributes) { return {attributes, true}; }

  void operator()(std::string_view name, int64_t& field);
  void operator()(std::string_view name, bool& field);
  void operator()(std::string_view name, float& field);
  void operator()(std::string_view name, DType& field);
  void operator()(std::string_view name, std::string& field);
  void operator()(std::string_view name, Tensor& field);
  void operator()(std::string_view name, std::optional<int64_t>& field);
  void operator()(std::string_view name, std::optional<float>& field);
  void operator()(std::string_view name, std::optional<std::string>& field);
  // An empty list is an absent attribute too.
  void operator()(std::string_view name, std::vector<int64_t>& field);
  void operator()(std::string_view name, std::vector<float>& field);
  void operator()(std::string_view name, std::vector<std::string>& field);

  // All attributes that no earlier field has taken.
  void Rest(Attributes& field);

  // A string attribute whose `spellings` are in the order of the enumerators.
  template <typename E>
  void Enum(std::string_view name, E& field, std::initializer_list<std::string_view> spellings) {
    const int index = VisitChoice(name, static_cast<int>(field), spellings);
    if (assigning_) field = static_cast<E>(index);
  }

  // Not OK once an attribute had the wrong kind or an unknown spelling.
  const absl::Status& status() const { return status_; }

 private:
  FieldVisitor(Attributes& attributes, bool assigning) : attributes_(&attributes), assigning_(assigning) {}

  template <typename T>
  bool Visit(std::string_view name, T& field, bool present);
  template <typename T>
  void VisitOptional(std::string_view name, std::optional<T>& field);
  int VisitChoice(std::string_view name, int index, std::initializer_list<std::string_view> spellings);

  Attributes* attributes_;
  bool assigning_;
  absl::Status status_;
};

}  // namespace graphopt
