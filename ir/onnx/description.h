// What a model's file says about it, free of ONNX's types.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt {

struct ModelDescription {
  // The type is the declared one: a dim has the name that the file gives it, and is Unknown if it has none. An output
  // also has the sizes that inference finds.
  struct Port {
    std::string name;
    Type type;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::string producer_name;
  std::string domain;
  // The largest number if the file has none, as in ONNX Runtime.
  int64_t version = 0;
  std::string doc;
  std::string graph_name;
  std::string graph_doc;
  std::map<std::string, std::string> metadata;
};

// As export would write it.
absl::StatusOr<ModelDescription> DescribeModel(const Model& model);

}  // namespace graphopt
