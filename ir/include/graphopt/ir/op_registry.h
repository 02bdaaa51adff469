// The ops that import recognises by name. Any other op is imported as ops::Opaque.
#pragma once

#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "graphopt/ir/operator.h"

namespace graphopt {

class OpRegistry {
 public:
  // The ops of this library. Copy it to add your own.
  static const OpRegistry& Builtin();

  // Several ops may share a name, as inference and training BatchNormalization do. Import takes the first that has
  // fields for all of a node's attributes.
  template <OpStruct... T>
  void Register() {
    (Register(kOpDef<T>), ...);
  }
  void Register(const OpDef& def);

  absl::Span<const OpDef* const> Find(std::string_view domain, std::string_view name) const;
  // By domain, then by name.
  std::vector<const OpDef*> All() const;

 private:
  std::map<std::pair<std::string_view, std::string_view>, std::vector<const OpDef*>> defs_;
};

}  // namespace graphopt
