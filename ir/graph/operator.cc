#include "graphopt/ir/operator.h"

#include "absl/hash/hash.h"
#include "graphopt/ir/ops/core.h"

namespace graphopt {

absl::StatusOr<Operator> Operator::FromAttributes(const OpDef& def, Attributes& attributes) {
  std::shared_ptr<void> fields = def.copy(def, nullptr);
  if (def.fields) {
    FieldVisitor visitor = FieldVisitor::Assigning(attributes);
    def.fields(fields.get(), visitor);
    ABSL_RETURN_IF_ERROR(visitor.status());
  }
  return Operator(def, std::move(fields));
}

std::string_view Operator::name() const { return Is<ops::Opaque>() ? As<ops::Opaque>()->name : def_->info.name; }

std::string_view Operator::domain() const { return Is<ops::Opaque>() ? As<ops::Opaque>()->domain : def_->info.domain; }

int Operator::version() const { return Is<ops::Opaque>() ? As<ops::Opaque>()->version : def_->info.version; }

bool Operator::Has(Traits traits) const {
  return ((def_->info.traits | (Is<ops::Opaque>() ? As<ops::Opaque>()->traits : 0)) & traits) != 0;
}

Attributes Operator::attributes() const {
  if (const auto* opaque = As<ops::Opaque>()) return opaque->attributes;
  Attributes attributes;
  if (def_->fields) {
    FieldVisitor visitor = FieldVisitor::Collecting(attributes);
    // Collecting only reads.
    def_->fields(const_cast<void*>(fields_.get()), visitor);
  }
  return attributes;
}

std::vector<std::string> Operator::body_names() const {
  if (const auto* opaque = As<ops::Opaque>()) return opaque->body_names;
  std::vector<std::string> names;
  for (const std::string_view name : def_->info.bodies) {
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

Operator Operator::Normalized(const InferContext& context) const {
  if (!def_->normalize) return *this;
  std::shared_ptr<void> fields = def_->copy(*def_, fields_.get());
  def_->normalize(fields.get(), context);
  Operator normal = *this;
  normal.fields_ = std::move(fields);
  return normal;
}

Operator Operator::WithKernel(const Operator& kernel) const {
  Operator chosen = *this;
  chosen.kernel_ = std::make_shared<const Operator>(kernel);
  return chosen;
}

bool operator==(const Operator& a, const Operator& b) {
  if (a.id() != b.id() || a.name() != b.name() || a.domain() != b.domain() || a.version() != b.version()) return false;
  if (a.kernel_ != b.kernel_ && !(a.kernel_ && b.kernel_ && *a.kernel_ == *b.kernel_)) return false;
  return a.fields_ == b.fields_ || a.attributes() == b.attributes();
}

size_t Operator::Hash() const {
  size_t hash = absl::HashOf(name());
  for (const Attribute& attribute : attributes()) {
    const auto mix = [&]<typename T>(const T& value) {
      if constexpr (std::is_same_v<T, Tensor>) {
        return absl::HashOf(hash, value.Hash());
      } else if constexpr (std::is_same_v<T, SerializedAttribute>) {
        return absl::HashOf(hash, value.bytes);
      } else {
        return absl::HashOf(hash, value);
      }
    };
    hash = std::visit(mix, attribute.value);
  }
  return hash;
}

}  // namespace graphopt
