// Rules written as text: pairs of functions in ONNX's syntax, a pattern and its replacement. docs/writing-rules.md
// describes the format.
#pragma once

#include <filesystem>
#include <string_view>

#include "graphopt/ir/op_registry.h"
#include "graphopt/passes/rule.h"

namespace graphopt {

// `ops` should be those that the model is loaded with. A failure names the line.
absl::StatusOr<Rules> LoadRules(const std::filesystem::path& path, const OpRegistry& ops = OpRegistry::Builtin());
absl::StatusOr<Rules> RulesFromText(std::string_view text, const OpRegistry& ops = OpRegistry::Builtin());

}  // namespace graphopt
