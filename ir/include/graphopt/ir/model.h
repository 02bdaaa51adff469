// A graph together with what a model file says about it.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "graphopt/ir/graph.h"

namespace graphopt {

inline constexpr int kLatestOpset = 29;

struct Envelope;

struct Model {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  // The version of ONNX's default domain that export writes. Rewrites keep to the ops that it has.
  int opset = kLatestOpset;
  // By input name: the value of an input that callers need not feed. Unlike a constant, it is never folded.
  std::map<std::string, Tensor> defaults;
  // The rest of the file that was imported, for export to put back. Null for a model that was built.
  std::shared_ptr<const Envelope> envelope;

  Model Clone() const { return {graph->Clone(), opset, defaults, envelope}; }
};

}  // namespace graphopt
