// Makes and inspects files with ONNX's own parser, messages and checker.
#pragma once

#include <numeric>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/verifier.h"
#include "ir/support/files.h"
#include "onnx/checker.h"
#include "onnx/defs/parser.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {

inline onnx::ModelProto Proto(std::string_view graph, int opset = 21, int ir_version = 10) {
  const std::string text =
      absl::StrCat("<ir_version: ", ir_version, R"(, opset_import: ["": )", opset, R"(, "test": 1]> )", graph);
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, text);
  INFO(status.ErrorMessage());
  REQUIRE(status.IsOK());
  return proto;
}

inline absl::StatusOr<Model> Import(const onnx::ModelProto& proto) { return ModelFromBytes(proto.SerializeAsString()); }

inline onnx::ModelProto Export(const Model& model) {
  onnx::ModelProto proto;
  REQUIRE(proto.ParseFromString(ValueOf(ModelToBytes(model))));
  REQUIRE_NOTHROW(onnx::checker::check_model(proto));
  return proto;
}

inline Tensor Floats(const std::vector<float>& values) { return Tensor::Of({std::ssize(values)}, values); }

inline Tensor RunOnce(const Model& model, const std::vector<Datum>& inputs = {}) {
  RequireOk(Verify(*model.graph));
  return std::get<Tensor>(ValueOf(Interpret(*model.graph, inputs)).at(0));
}

inline Tensor Ramp(int count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return Floats(values);
}

inline Model Negating(const Tensor& weight) {
  Model model;
  Builder b(*model.graph);
  model.graph->SetOutputs({b.Add(ops::Neg{}, b.Constant(weight))}, {"y"});
  return model;
}

inline const Tensor& WeightOf(const Model& model) { return *model.graph->last()->operand(0)->constant(); }

inline std::string Contents(const std::filesystem::path& path) { return std::string(ValueOf(ReadFile(path)).view); }

inline int64_t CountEntries(const std::filesystem::path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

}  // namespace graphopt::testing
