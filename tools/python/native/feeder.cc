#include "tools/python/native/feeder.h"

#include "passes/surgery/operation.h"
#include "tools/python/native/arrays.h"

namespace graphopt::python {
namespace {

bool IsOptionalType(const Type& type) {
  return type.container == Container::kOptionalTensor || type.container == Container::kOptionalSequence;
}

nb::tuple PortTuple(const ModelDescription::Port& port) {
  const bool is_sequence =
      port.type.container == Container::kSequence || port.type.container == Container::kOptionalSequence;
  std::string type = absl::StrCat("tensor(", Name(port.type.dtype), ")");
  if (is_sequence) type = "seq(" + type + ")";
  if (IsOptionalType(port.type)) type = "optional(" + type + ")";
  return nb::make_tuple(ToStr(port.name), ToStr(type), is_sequence ? nb::none() : ShapeOf(port.type));
}

}  // namespace

PortIndex::PortIndex(const char* kind, const std::vector<ModelDescription::Port>& ports) : kind_(kind) {
  for (const ModelDescription::Port& port : ports) {
    positions_[ToStr(port.name)] = names_.size();
    names_.push_back(port.name);
  }
}

size_t PortIndex::Find(nb::handle name) const {
  if (PyObject* position = PyDict_GetItem(positions_.ptr(), name.ptr())) return PyLong_AsSize_t(position);
  Raise(NoSuch(kind_, StringOf(nb::str(name)), names_));
}

Feeder::Feeder(const Model& model) : description_(Checked(DescribeModel(model))), index_("input", description_.inputs) {
  for (const ModelDescription::Port& port : description_.inputs)
    has_default_.push_back(model.defaults.contains(port.name));
}

std::vector<Datum> Feeder::Read(const nb::dict& feed, std::vector<nb::object>& held) const {
  std::vector<Datum> inputs(has_default_.size());
  held.reserve(inputs.size());
  for (const auto [name, value] : feed) {
    const size_t position = index_.Find(name);
    inputs[position] = BorrowDatum(nb::borrow(value), description_.inputs[position].type, held);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, type] = description_.inputs[i];
    if (!std::holds_alternative<std::monostate>(inputs[i]) || has_default_[i] || IsOptionalType(type)) continue;
    Raise(Invalid("input ", Quoted(name), " was not given"));
  }
  return inputs;
}

nb::list Feeder::Inputs() const {
  nb::list ports;
  for (size_t i = 0; i < has_default_.size(); ++i) {
    ports.append(PortTuple(description_.inputs[i]) + nb::make_tuple(bool{has_default_[i]}));
  }
  return ports;
}

nb::list Feeder::Outputs() const {
  nb::list ports;
  for (const ModelDescription::Port& port : description_.outputs) ports.append(PortTuple(port));
  return ports;
}

}  // namespace graphopt::python
