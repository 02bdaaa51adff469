// The ops that are known by name, to import and to Make. Import keeps any other op as ops::Opaque.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graphopt/ir/operator.h"

namespace graphopt {

// An op that is defined while the program runs, and so has no struct. The fields are those of OpInfo, and the functions
// stand for the members of a struct. Its nodes may have any attributes.
struct OpClosures {
  std::string name;
  std::string domain;
  int version = 1;
  int required_operands = 0;
  Traits traits = 0;
  std::function<absl::Status(const Attributes&, InferContext&)> infer;
  std::function<absl::Status(const Attributes&, EvalContext&)> evaluate;
  std::function<absl::Status(const Attributes&, const Node&)> verify;
  std::function<absl::StatusOr<Values>(const Attributes&, const Node&, Builder&)> decompose;
  std::function<void(const Attributes&, CostContext&)> cost;
};

class OpRegistry {
 public:
  static constexpr int kNewest = std::numeric_limits<int>::max();

  // The ops of this library. Copy it to add your own.
  static const OpRegistry& Builtin();

  // Several structs may share a name and a version, as inference and training BatchNormalization do. A node gets the
  // first that has fields for all of its attributes.
  template <OpStruct... T>
  void Register() {
    (Add({std::shared_ptr<void>(), &kOpDef<T>}), ...);
  }
  // The closures live for as long as a registry or a node has them.
  void Register(OpClosures op);

  // The op of this name as `version` of its domain has it.
  absl::StatusOr<Operator> Make(std::string_view domain, std::string_view name, const Attributes& attributes = {},
                                int version = kNewest) const;

  // The definitions that are in force in `version` of the domain, or else those of every version.
  std::vector<const OpDef*> Find(std::string_view domain, std::string_view name, std::optional<int> version = {}) const;
  // By domain, then by name.
  std::vector<const OpDef*> All() const;

 private:
  void Add(std::shared_ptr<const OpDef> def);

  std::map<std::pair<std::string_view, std::string_view>, std::vector<std::shared_ptr<const OpDef>>> defs_;
};

}  // namespace graphopt
