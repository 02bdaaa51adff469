#include "graphopt/ir/attribute.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_join.h"

namespace graphopt {
namespace {

bool SameBits(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }

}  // namespace

bool operator==(const Attribute& a, const Attribute& b) {
  if (a.name != b.name || a.value.index() != b.value.index()) return false;
  if (const auto* number = std::get_if<float>(&a.value)) return SameBits(*number, std::get<float>(b.value));
  if (const auto* numbers = std::get_if<std::vector<float>>(&a.value)) {
    return std::ranges::equal(*numbers, std::get<std::vector<float>>(b.value), SameBits);
  }
  return a.value == b.value;
}

const Attribute::Value* FindAttribute(const Attributes& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &found->value;
}

// Returns whether `field` was assigned.
template <typename T>
bool FieldVisitor::Visit(std::string_view name, T& field, bool present) {
  if (!assigning_) {
    if (present) attributes_->push_back({std::string(name), field});
    return false;
  }
  const auto found = std::ranges::find(*attributes_, name, &Attribute::name);
  if (found == attributes_->end()) return false;
  T* value = std::get_if<T>(&found->value);
  if (!value) {
    status_.Update(Invalid("attribute ", name, " has the wrong type"));
    return false;
  }
  field = std::move(*value);
  attributes_->erase(found);
  return true;
}

template <typename T>
void FieldVisitor::VisitOptional(std::string_view name, std::optional<T>& field) {
  T value = field.value_or(T{});
  if (Visit(name, value, field.has_value())) field = std::move(value);
}

void FieldVisitor::Rest(Attributes& field) {
  if (!assigning_) {
    attributes_->insert(attributes_->end(), field.begin(), field.end());
    return;
  }
  field = std::exchange(*attributes_, {});
  // Their order is no part of an op's meaning.
  std::ranges::sort(field, {}, &Attribute::name);
}

void FieldVisitor::operator()(std::string_view name, int64_t& field) { Visit(name, field, true); }
void FieldVisitor::operator()(std::string_view name, float& field) { Visit(name, field, true); }
void FieldVisitor::operator()(std::string_view name, std::string& field) { Visit(name, field, true); }
void FieldVisitor::operator()(std::string_view name, std::optional<int64_t>& field) { VisitOptional(name, field); }
void FieldVisitor::operator()(std::string_view name, std::optional<float>& field) { VisitOptional(name, field); }
void FieldVisitor::operator()(std::string_view name, std::optional<std::string>& field) { VisitOptional(name, field); }
void FieldVisitor::operator()(std::string_view name, std::vector<int64_t>& field) {
  Visit(name, field, !field.empty());
}
void FieldVisitor::operator()(std::string_view name, std::vector<float>& field) { Visit(name, field, !field.empty()); }

void FieldVisitor::operator()(std::string_view name, std::vector<std::string>& field) {
  Visit(name, field, !field.empty());
}

void FieldVisitor::operator()(std::string_view name, Tensor& field) {
  Visit(name, field, field.dtype() != DType::kUndefined);
}

void FieldVisitor::operator()(std::string_view name, bool& field) {
  int64_t number = field;
  if (Visit(name, number, true)) field = number != 0;
}

void FieldVisitor::operator()(std::string_view name, DType& field) {
  auto number = static_cast<int64_t>(field);
  if (!Visit(name, number, field != DType::kUndefined)) return;
  const std::optional<DType> dtype = DTypeFromNumber(number);
  if (!dtype) status_.Update(Invalid("attribute ", name, " is ", number, ", which is no element type"));
  field = dtype.value_or(DType::kUndefined);
}

int FieldVisitor::VisitChoice(std::string_view name, int index, std::initializer_list<std::string_view> spellings) {
  std::string spelling(spellings.begin()[index]);
  if (!Visit(name, spelling, true)) return index;
  const auto* found = std::ranges::find(spellings, spelling);
  if (found != spellings.end()) return static_cast<int>(found - spellings.begin());
  status_.Update(
      Invalid("attribute ", name, " is ", Quoted(spelling), ", not one of ", absl::StrJoin(spellings, ", ")));
  return index;
}

}  // namespace graphopt
