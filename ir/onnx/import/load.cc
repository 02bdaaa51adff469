// From files, bytes and text to a Model.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "graphopt/ir/onnx.h"
#include "ir/onnx/encoding/formats.h"
#include "ir/onnx/encoding/wire.h"
#include "ir/onnx/envelope.h"
#include "ir/onnx/import/foreign_files.h"
#include "ir/onnx/import/import_graph.h"
#include "ir/onnx/import/local_functions.h"
#include "ir/onnx/import/nesting.h"
#include "ir/support/guard.h"

namespace graphopt {
namespace {

constexpr const char* kTask = "load the model";

using File = std::shared_ptr<const InputFile>;

// Says what a file that is no model seems to be, and what to do about it.
absl::Status NotAModel(std::string_view start) {
  if (start.empty()) return Invalid("the file is empty; download or export the model again");
  if (const auto foreign = RecognizeForeign(start)) return Invalid("this is ", *foreign);
  if (absl::StrContains(start.substr(0, 256), "ir_version") || absl::StrContains(start.substr(0, 256), "irVersion")) {
    return Invalid("this seems to be a text model; name it *.onnxtxt, *.textproto or *.json, after its syntax");
  }
  return Invalid("this is no ONNX model, or a truncated one; download or export it again");
}

absl::Status Parse(const InputFile& file, ModelFormat format, onnx::ModelProto& proto) {
  const std::string start = file.Read(0, kTellingBytes);
  if (format != ModelFormat::kBinary) {
    if (start.empty() || RecognizeForeign(start)) return NotAModel(start);
    if (absl::StrContains(start, '\0')) return Invalid("this is no text; name a binary model *.onnx");
    ABSL_RETURN_IF_ERROR(ParseText(file.Read(0, file.size()), format, proto));
    if (format == ModelFormat::kOnnxText) return absl::OkStatus();
    if (!proto.has_graph() || !proto.has_ir_version())
      return Invalid("it lacks the graph or the ir_version of a model");
  } else if (!ParseModelInPlace(file, proto) || !proto.has_graph() || !proto.has_ir_version()) {
    return NotAModel(start);
  }
  if (proto.ir_version() >= 3 && proto.opset_import().empty()) {
    return Invalid("it names no opset, so it may be truncated; download or export it again");
  }
  return absl::OkStatus();
}

absl::StatusOr<Model> Import(onnx::ModelProto& proto, const File& file,
                             const std::optional<std::filesystem::path>& path, const OpRegistry& ops,
                             const ModelLimits& limits) {
  if (!proto.training_info().empty()) {
    return Unsupported("it has training_info, which refers to the graph by name; export it for inference");
  }
  const auto source_bytes = static_cast<int64_t>(proto.ByteSizeLong());
  if (!proto.functions().empty()) ABSL_RETURN_IF_ERROR(InlineLocalFunctions(proto, limits));
  ABSL_RETURN_IF_ERROR(CheckNesting(proto.graph(), limits));
  ExternalData external(file, path);
  ABSL_ASSIGN_OR_RETURN(Model model, ImportModel(proto, external, ops, limits));
  ABSL_ASSIGN_OR_RETURN(Envelope envelope, SealEnvelope(proto, source_bytes, path, external));
  model.envelope = std::make_shared<const Envelope>(std::move(envelope));
  return model;
}

absl::StatusOr<Model> ParseAndImport(const File& file, ModelFormat format,
                                     const std::optional<std::filesystem::path>& path, const OpRegistry& ops,
                                     const ModelLimits& limits) {
  google::protobuf::Arena arena;
  onnx::ModelProto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  ABSL_RETURN_IF_ERROR(Parse(*file, format, proto));
  return Import(proto, file, path, ops, limits);
}

// ONNX reports by exception, in messages of several lines.
absl::StatusOr<Model> Load(const File& file, ModelFormat format, const std::optional<std::filesystem::path>& path,
                           const OpRegistry& ops, const ModelLimits& limits) {
  absl::StatusOr<Model> model = Guarded(kTask, [&] { return ParseAndImport(file, format, path, ops, limits); });
  if (model.ok()) return model;
  const absl::Status& failure = model.status();
  std::string line(failure.message());
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  return absl::IsUnknown(failure) ? Invalid(line) : absl::Status(failure.code(), line);
}

}  // namespace

absl::StatusOr<Model> LoadModel(const std::filesystem::path& path, const OpRegistry& ops,
                                const ModelLimits& limits) try {
  ABSL_ASSIGN_OR_RETURN(const File file, InputFile::Open(path));
  absl::StatusOr<Model> model = Load(file, FormatOf(path), path, ops, limits);
  if (!model.ok()) return WithContext(Quoted(path.string()), model.status());
  return model;
} catch (...) {
  return Caught(kTask);
}

absl::StatusOr<Model> ModelFromBytes(std::string bytes, const OpRegistry& ops, const ModelLimits& limits) try {
  return Load(InputFile::Holding(std::move(bytes)), ModelFormat::kBinary, std::nullopt, ops, limits);
} catch (...) {
  return Caught(kTask);
}

absl::StatusOr<Model> ModelFromText(std::string_view text, const OpRegistry& ops, const ModelLimits& limits) try {
  return Load(InputFile::Holding(std::string(text)), ModelFormat::kOnnxText, std::nullopt, ops, limits);
} catch (...) {
  return Caught(kTask);
}

}  // namespace graphopt
