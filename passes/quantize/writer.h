// Spells out quantized layers in ONNX's and ONNX Runtime's ops.
#pragma once

#include <map>

#include "graphopt/passes/quantize.h"
#include "ir/ops/common/expr.h"
#include "passes/quantize/ranges.h"
#include "passes/quantize/weights.h"

namespace graphopt::quantize {

// From narrow to wide.
enum class Form : uint8_t { kFourBitBlocks, kEightBitBlocks, kStatic, kDynamic, kEightBitWeights, kFloat };

std::string_view NameOf(Form form);

// What the calibration has found.
struct Findings {
  // For each of Anatomy::watched. Nothing for one that no batch has reached.
  std::vector<std::optional<Coding>> codings;
  // For each unit: the sum of the squares of its inputs at each place along the depth, or nothing.
  std::vector<std::vector<double>> importance;
};

// Each tensor of weights is rounded once for each form.
class LayerWriter {
 public:
  struct Operands {
    Expr input;
    // What stands for the node's third operand.
    Expr addend;
    // That of the codes which the input comes from, if it does.
    std::optional<Coding> coding;
  };

  LayerWriter(const Findings& findings, int64_t block_size) : findings_(&findings), block_size_(block_size) {}

  // Rounds the weights of a unit, while its layers are as they were found.
  void Prepare(const Anatomy& anatomy, int unit, Form form);
  // The result of a layer's node.
  Expr Write(const Anatomy& anatomy, const Layer& layer, Form form, const Operands& operands) const;

  // Of a watched value.
  const std::optional<Coding>& CodingOf(const Anatomy& anatomy, const Value* value) const {
    return findings_->codings[anatomy.watch_numbers.at(value)];
  }
  static Expr ThroughCodes(Expr x, Coding coding);

 private:
  ops::BlockFormat FormatOf(const Unit& unit, Form form) const {
    return {unit.depth(), form == Form::kFourBitBlocks ? 4 : 8, block_size_};
  }
  std::vector<float> LeastScales(const Anatomy& anatomy, const Unit& unit) const;

  const Findings* findings_;
  int64_t block_size_;
  std::map<std::pair<int, Form>, CodedWeights> weights_;
};

}  // namespace graphopt::quantize
