// A model that Python owns.
#pragma once

#include <memory>

#include "graphopt/ir/model.h"
#include "tools/python/native/handles.h"

namespace graphopt::python {

class HeldModel {
 public:
  explicit HeldModel(Model model);

  GraphHandle graph() const { return graph_; }
  int opset() const { return model().opset; }
  // A copy to work on without the interpreter lock, while other threads may change this one.
  Model Snapshot() const;

 private:
  const Model& model() const { return graph_.scope().manager->model(); }

  GraphHandle graph_;
};

}  // namespace graphopt::python
