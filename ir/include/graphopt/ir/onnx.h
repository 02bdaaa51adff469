// Reading and writing ONNX, in its binary form and its text forms.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "graphopt/ir/limits.h"
#include "graphopt/ir/model.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/target.h"

namespace graphopt {

// The name decides the form, as for onnx.load: ONNX's text syntax for ".onnxtxt" and ".onnxtext", JSON for ".json",
// Protobuf's text for ".textproto", and else binary. Weights are read when they are needed, which fails with
// kUnavailable if the file has been written to since.
absl::StatusOr<Model> LoadModel(const std::filesystem::path& path, const OpRegistry& ops = OpRegistry::Builtin(),
                                const ModelLimits& limits = {});
// These read a model that has no external data.
absl::StatusOr<Model> ModelFromBytes(std::string bytes, const OpRegistry& ops = OpRegistry::Builtin(),
                                     const ModelLimits& limits = {});
absl::StatusOr<Model> ModelFromText(std::string_view text, const OpRegistry& ops = OpRegistry::Builtin(),
                                    const ModelLimits& limits = {});

struct SaveOptions {
  // Puts large weights into "<file name>.data". A model over 2 GiB, and a text model, does so anyway.
  bool external_data = false;
  Target target = Target::OnnxRuntime();
};

// Writes the form that the name asks for. The file appears whole or not at all.
absl::Status SaveModel(const Model& model, const std::filesystem::path& path, const SaveOptions& options = {});
absl::StatusOr<std::string> ModelToBytes(const Model& model);
// ONNX's text syntax, with every weight spelled out, and types and provenance in comments.
absl::StatusOr<std::string> ModelToText(const Model& model);

}  // namespace graphopt
