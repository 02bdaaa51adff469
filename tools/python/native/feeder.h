// Turns the dicts that Python feeds a model into its inputs.
#pragma once

#include <string>
#include <vector>

#include "graphopt/ir/model.h"
#include "ir/onnx/description.h"
#include "tools/python/native/call.h"

namespace graphopt::python {

// Finds ports by their names, with the hashes that Python's strings already have.
class PortIndex {
 public:
  // `kind` is "input" or "output".
  PortIndex(const char* kind, const std::vector<ModelDescription::Port>& ports);

  size_t Find(nb::handle name) const;

 private:
  const char* kind_;
  std::vector<std::string> names_;
  nb::dict positions_;
};

class Feeder {
 public:
  explicit Feeder(const Model& model);

  // One datum for each input, with std::monostate for a default. `held` gets what must outlive them.
  std::vector<Datum> Read(const nb::dict& feed, std::vector<nb::object>& held) const;

  const ModelDescription& description() const { return description_; }
  // For each input: its name, its type as ONNX Runtime spells it, its shape, and whether it has a default.
  nb::list Inputs() const;
  // The same without the last.
  nb::list Outputs() const;

 private:
  ModelDescription description_;
  PortIndex index_;
  std::vector<bool> has_default_;
};

}  // namespace graphopt::python
