// From files, bytes and text to a Model.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "graphopt/ir/onnx.h"
#include "ir/guard.h"
#include "ir/onnx/envelope.h"
#include "ir/onnx/foreign_files.h"
#include "ir/onnx/import_graph.h"
#include "ir/onnx/local_functions.h"
#include "ir/onnx/nesting.h"
#include "ir/onnx/wire.h"
#include "onnx/defs/parser.h"

namespace graphopt {
namespace {

constexpr const char* kTask = "load the model";

// Says what a file that is no model seems to be, and what to do about it.
absl::Status NotAModel(std::string_view bytes) {
  if (bytes.empty()) return Invalid("the file is empty; download or export the model again");
  if (const auto foreign = RecognizeForeign(bytes)) return Invalid("this is ", *foreign);
  if (absl::StrContains(bytes.substr(0, 256), "ir_version")) {
    return Invalid("this seems to be a text model; name it *.onnxtxt");
  }
  return Invalid("this is no ONNX model, or a truncated one; download or export it again");
}

absl::Status ParseText(std::string_view bytes, onnx::ModelProto& proto) {
  if (bytes.empty() || RecognizeForeign(bytes)) return NotAModel(bytes);
  if (absl::StrContains(bytes, '\0')) return Invalid("this is no text; name a binary model *.onnx");
  std::string text(absl::StripPrefix(bytes, "\xEF\xBB\xBF"));
  // To ONNX's parser, only a line feed ends a comment.
  if (!absl::StrContains(text, '\n')) std::ranges::replace(text, '\r', '\n');
  ABSL_RETURN_IF_ERROR(CheckBrackets(text));
  try {
    const auto status = onnx::OnnxParser::Parse(proto, text.c_str());
    return status.IsOK() ? absl::OkStatus() : Invalid(status.ErrorMessage());
  } catch (const std::logic_error&) {
    return Invalid("a number in it is malformed or out of range");
  }
}

absl::StatusOr<Model> Import(onnx::ModelProto& proto, const SharedBytes& bytes,
                             const std::optional<std::filesystem::path>& path, const OpRegistry& ops,
                             const ModelLimits& limits) {
  if (!proto.training_info().empty()) {
    return Unsupported("it has training_info, which refers to the graph by name; export it for inference");
  }
  const auto source_bytes = static_cast<int64_t>(proto.ByteSizeLong());
  if (!proto.functions().empty()) ABSL_RETURN_IF_ERROR(InlineLocalFunctions(proto, limits));
  ABSL_RETURN_IF_ERROR(CheckNesting(proto.graph(), limits));
  ExternalData external(bytes, path);
  ABSL_ASSIGN_OR_RETURN(Model model, ImportModel(proto, external, ops, limits));
  model.envelope = SealEnvelope(proto, source_bytes, path);
  return model;
}

absl::StatusOr<Model> ParseAndImport(const SharedBytes& bytes, bool is_text,
                                     const std::optional<std::filesystem::path>& path, const OpRegistry& ops,
                                     const ModelLimits& limits) {
  google::protobuf::Arena arena;
  onnx::ModelProto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  if (is_text) {
    ABSL_RETURN_IF_ERROR(ParseText(bytes.view, proto));
  } else if (!ParseModelInPlace(bytes.view, proto) || !proto.has_graph() || !proto.has_ir_version()) {
    return NotAModel(bytes.view);
  } else if (proto.ir_version() >= 3 && proto.opset_import().empty()) {
    return Invalid("it names no opset, so it may be truncated; download or export it again");
  }
  return Import(proto, bytes, path, ops, limits);
}

// ONNX reports by exception, in messages of several lines.
absl::StatusOr<Model> Load(const SharedBytes& bytes, bool is_text, const std::optional<std::filesystem::path>& path,
                           const OpRegistry& ops, const ModelLimits& limits) {
  absl::StatusOr<Model> model = Guarded(kTask, [&] { return ParseAndImport(bytes, is_text, path, ops, limits); });
  if (model.ok()) return model;
  const absl::Status& failure = model.status();
  std::string line(failure.message());
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  return absl::IsUnknown(failure) ? Invalid(line) : absl::Status(failure.code(), line);
}

}  // namespace

absl::StatusOr<Model> LoadModel(const std::filesystem::path& path, const OpRegistry& ops,
                                const ModelLimits& limits) try {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes bytes, ReadFile(path));
  absl::StatusOr<Model> model =
      Load(bytes, absl::EqualsIgnoreCase(path.extension().string(), ".onnxtxt"), path, ops, limits);
  if (!model.ok()) return WithContext(Quoted(path.string()), model.status());
  return model;
} catch (...) {
  return Caught(kTask);
}

absl::StatusOr<Model> ModelFromBytes(std::string bytes, const OpRegistry& ops, const ModelLimits& limits) try {
  return Load(SharedBytes::Own(std::move(bytes)), false, std::nullopt, ops, limits);
} catch (...) {
  return Caught(kTask);
}

absl::StatusOr<Model> ModelFromText(std::string_view text, const OpRegistry& ops, const ModelLimits& limits) try {
  return Load(SharedBytes::Own(std::string(text)), true, std::nullopt, ops, limits);
} catch (...) {
  return Caught(kTask);
}

}  // namespace graphopt
