#include "tools/python/native/model.h"

#include "graphopt/ir/onnx.h"
#include "ir/onnx/export/weight_file.h"
#include "tools/python/native/bindings.h"

namespace graphopt::python {
namespace {

struct ManagedModel {
  // Whoever edits a model by hand means each edit, however large its constants.
  explicit ManagedModel(Model given) : model(std::move(given)), manager(model, {.max_growth = INT64_MAX / 2}) {}

  Model model;
  PassManager manager;
};

GraphHandle Manage(Model model) {
  const auto owner = std::make_shared<ManagedModel>(std::move(model));
  Graph& graph = *owner->model.graph;
  return {std::make_shared<Scope>(&graph, &owner->manager, "replace", owner), graph};
}

HeldModel EmptyModel(int opset) {
  if (opset < 1 || opset > kLatestOpset) Raise(Invalid("the opset is ", opset, ", but must be 1 to ", kLatestOpset));
  return HeldModel(Model{.opset = opset});
}

void SaveHeld(const HeldModel& held, nb::handle path, bool external_data) {
  const Model model = held.Snapshot();
  const std::string file = StringOf(path);
  Check(Call().Run([&] { return SaveModel(model, file, {.external_data = external_data}); }));
}

nb::bytes BytesOfHeld(const HeldModel& held) {
  const Model model = held.Snapshot();
  const std::string bytes = Unlocked([&] { return ModelToBytes(model); });
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

HeldModel::HeldModel(Model model) : graph_(Manage(std::move(model))) {}

Model HeldModel::Snapshot() const {
  Model copy{graph_->Clone(), model().opset, model().defaults, model().envelope};
  if (graph_.scope().has_changed) Check(copy.graph->ReinferAll().status());
  return copy;
}

void BindModel(nb::module_& module) {
  nb::class_<HeldModel>(module, "Model")
      .def_static("empty", EmptyModel)
      .def_prop_ro("graph", &HeldModel::graph)
      .def_prop_ro("opset", &HeldModel::opset)
      .def("save", SaveHeld)
      .def("to_bytes", BytesOfHeld)
      .def("to_text", [](const HeldModel& held) { return ToStr(Checked(DumpText(held.Snapshot(), nullptr))); });
}

}  // namespace graphopt::python
