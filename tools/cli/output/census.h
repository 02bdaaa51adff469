// How much of what a model holds.
#pragma once

#include <map>
#include <string>

#include "graphopt/ir/model.h"
#include "tools/cli/output/json.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::cli {

// Bodies are included. A constant is no node, and one that is shared counts once.
struct Census {
  explicit Census(const Model& model);

  Json::Object ToJson() const;

  std::map<std::string, int64_t> ops;
  int64_t nodes = 0;
  // Of the constants and of the inputs' defaults.
  int64_t parameters = 0;
  int64_t constant_bytes = 0;
};

struct Port {
  // "input", "default" for an input that has one, or "output".
  std::string role;
  std::string name;
  Type type;
};

std::vector<Port> InterfaceOf(const Model& model);

// With its domain, unless that is ONNX's default one.
std::string OpName(const Node& node);

// A row for each op, then the totals.
Table SideBySide(const Census& first, const Census& second, const std::string& first_title,
                 const std::string& second_title);

}  // namespace graphopt::cli
