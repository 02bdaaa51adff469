// The one matcher behind every pattern.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graphopt/passes/pattern.h"

namespace graphopt {

struct Pattern::Definition {
  enum class Kind : uint8_t { kAny, kOps, kOneOf, kWhere, kOrAbsent };

  Kind kind;
  // The operands of kOps, the alternatives of kOneOf, or the one pattern that is qualified.
  std::vector<Pattern> children;
  std::vector<OpId> ops;
  // The condition of kWhere. For kOps it is optional, and is tested before the operands.
  std::function<bool(const Value&)> holds;
  // Ends the sentence "It must ...".
  std::string requirement;
};

// Result `index` of the op of this name, be it one of `ops` or unknown.
Pattern::Definition ResultOfNamed(const OpRegistry& ops, std::string_view domain, std::string_view name, int index,
                                  std::vector<Pattern> operands);

// The ops that a match can start from; empty if any can.
std::vector<OpId> RootOps(const Pattern& pattern);

// The names of the ops that every match has.
std::vector<std::string_view> RequiredOps(const Pattern& pattern);

class Matcher {
 public:
  explicit Matcher(const Node& root, const Target& target = Target::OnnxRuntime(), bool explains = false)
      : match_(root, target), explains_(explains) {}

  // Offers each way in which `pattern` matches the root to `accept`, until that returns true.
  bool Search(const Pattern& pattern, absl::FunctionRef<bool(const Match&)> accept);

  // If asked to explain: why the attempt that got furthest failed.
  const std::string& miss() const { return miss_; }

 private:
  // What remains to be matched. Returning false backtracks.
  using Rest = absl::FunctionRef<bool()>;

  bool Bind(const Pattern& pattern, Value* value, Rest rest);
  bool Test(const Pattern::Definition& pattern, Value* value, Rest rest);
  bool TestNode(const Pattern::Definition& pattern, const Value& value, Rest rest);
  bool BindOperands(const Pattern::Definition& pattern, const Node& node, int index, bool swapped, Rest rest);
  bool Miss(const Value* value, absl::FunctionRef<std::string()> requirement);

  Match match_;
  bool explains_;
  int progress_ = 0;
  int miss_progress_ = -1;
  std::string miss_;
};

}  // namespace graphopt
