// Finds what the quantizer works on. Copies of a model have the same lists.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"
#include "ir/support/hash_map.h"

namespace graphopt::quantize {

// A Conv, MatMul, Gemm or Gather with constant float32 weights.
struct Layer {
  Node* node;
  // Its result, or that of the Relu or Clip that alone reads it.
  Value* end;
  // Into Anatomy::units.
  int unit;
  // Whether it reads the weights through a Transpose.
  bool transposes = false;

  bool is_table() const;
  bool is_conv() const;
  int weights_operand() const { return is_table() ? 0 : 1; }
  Value* input() const { return node->operand(1 - weights_operand()); }
};

// The layers that read one tensor by the same channels. They are quantized alike, so that it is stored once.
struct Unit {
  Tensor weights;
  // The axis that has a scale for each place. The others are the depth.
  int64_t channel_axis;
  std::vector<int> layers;

  int64_t channels() const { return weights.size(channel_axis); }
  int64_t depth() const { return weights.num_elements() / channels(); }
};

// An Add, a Concat or a pool, which can run on codes if all its operands are codes.
struct Joint {
  Node* node;
  Value* end;
};

struct Anatomy {
  // Bodies included.
  explicit Anatomy(Graph& graph);

  std::vector<Layer> layers;
  std::vector<Unit> units;
  std::vector<Joint> joints;
  // The computed operands and the ends of the layers, and the ends of the joints.
  Values watched;
  HashMap<const Value*, int> watch_numbers;
  HashMap<const Graph*, Graph*> mutable_graphs;
};

}  // namespace graphopt::quantize
