// The forms in which a file holds a model.
#pragma once

#include <filesystem>
#include <string>

#include "ir/onnx/export/export_graph.h"

namespace graphopt {

enum class ModelFormat : uint8_t { kBinary, kOnnxText, kTextProto, kJson };

// By the extension, as onnx.load decides it.
ModelFormat FormatOf(const std::filesystem::path& path);

// These two are for any format but the binary one. `model` has no weights apart from its message.
absl::Status ParseText(std::string text, ModelFormat format, onnx::ModelProto& proto);
absl::StatusOr<std::string> PrintText(const ExportedModel& model, ModelFormat format);

}  // namespace graphopt
