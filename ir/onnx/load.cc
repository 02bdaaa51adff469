// From files, bytes and text to a Model.
#include <new>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "graphopt/ir/onnx.h"
#include "ir/onnx/envelope.h"
#include "ir/onnx/import_graph.h"
#include "ir/onnx/local_functions.h"
#include "ir/onnx/nesting.h"
#include "ir/onnx/wire.h"
#include "onnx/defs/parser.h"

namespace graphopt {
namespace {

// Says what a file that is no model seems to be, and what to do about it.
absl::Status NotAModel(std::string_view bytes) {
  if (bytes.empty()) return Invalid("the file is empty; download or export the model again");
  const std::string start = absl::AsciiStrToLower(absl::StripLeadingAsciiWhitespace(bytes.substr(0, 256)));
  if (start.starts_with("version https://git-lfs")) return Invalid("this is a Git LFS pointer; run `git lfs pull`");
  if (start.starts_with("<!doctype") || start.starts_with("<html")) {
    return Invalid("this is an HTML page, not a model; download the raw file");
  }
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\x80\2")) {
    return Invalid("this is a zip archive or a PyTorch checkpoint; unpack it, or export it with torch.onnx.export");
  }
  if (bytes.size() > 10 && bytes.substr(5, 5) == std::string_view("\0\0\0{\"", 5)) {
    return Invalid("this is a safetensors file, which holds weights but no graph; export the model to ONNX");
  }
  if (start.find("ir_version") != std::string::npos) return Invalid("this seems to be a text model; name it *.onnxtxt");
  return Invalid("this is no ONNX model, or a truncated one; download or export it again");
}

absl::StatusOr<Model> Import(onnx::ModelProto& proto, ExternalData& external, const OpRegistry& ops,
                             const ModelLimits& limits) {
  if (!proto.training_info().empty()) {
    return Unsupported("it has training_info, which refers to the graph by name; export it for inference");
  }
  const auto source_bytes = static_cast<int64_t>(proto.ByteSizeLong());
  if (!proto.functions().empty()) ABSL_RETURN_IF_ERROR(InlineLocalFunctions(proto, limits));
  ABSL_RETURN_IF_ERROR(CheckNesting(proto.graph(), limits));
  ABSL_ASSIGN_OR_RETURN(Model model, ImportModel(proto, external, ops, limits));
  model.envelope = SealEnvelope(proto, source_bytes);
  return model;
}

absl::StatusOr<Model> ParseAndImport(const SharedBytes& bytes, bool is_text, std::optional<std::filesystem::path> path,
                                     const OpRegistry& ops, const ModelLimits& limits) {
  google::protobuf::Arena arena;
  onnx::ModelProto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  if (is_text) {
    const std::string text(absl::StripPrefix(bytes.view, "\xEF\xBB\xBF"));
    ABSL_RETURN_IF_ERROR(CheckBrackets(text));
    if (const auto status = onnx::OnnxParser::Parse(proto, text.c_str()); !status.IsOK()) {
      return Invalid(status.ErrorMessage());
    }
  } else if (!ParseModelInPlace(bytes.view, proto) || !proto.has_graph() || !proto.has_ir_version()) {
    return NotAModel(bytes.view);
  } else if (proto.ir_version() >= 3 && proto.opset_import().empty()) {
    return Invalid("it names no opset, so it may be truncated; download or export it again");
  }
  ExternalData external(bytes, std::move(path));
  return Import(proto, external, ops, limits);
}

// ONNX reports by exception, in messages of several lines.
absl::StatusOr<Model> Load(const SharedBytes& bytes, bool is_text, std::optional<std::filesystem::path> path,
                           const OpRegistry& ops, const ModelLimits& limits) {
  absl::Status failure;
  try {
    absl::StatusOr<Model> model = ParseAndImport(bytes, is_text, std::move(path), ops, limits);
    if (model.ok()) return model;
    failure = model.status();
  } catch (const std::bad_alloc&) {
    failure = absl::ResourceExhaustedError("there is not enough memory to load it");
  } catch (const std::exception& error) {
    failure = Invalid(error.what());
  }
  std::string line(failure.message());
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  return absl::Status(failure.code(), line);
}

}  // namespace

absl::StatusOr<Model> LoadModel(const std::filesystem::path& path, const OpRegistry& ops, const ModelLimits& limits) {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes bytes, ReadFile(path));
  absl::StatusOr<Model> model = Load(bytes, path.extension() == ".onnxtxt", path, ops, limits);
  if (!model.ok()) return WithContext(Quoted(path.string()), model.status());
  return model;
}

absl::StatusOr<Model> ModelFromBytes(std::string bytes, const OpRegistry& ops, const ModelLimits& limits) {
  return Load(SharedBytes::Own(std::move(bytes)), false, std::nullopt, ops, limits);
}

absl::StatusOr<Model> ModelFromText(std::string_view text, const OpRegistry& ops, const ModelLimits& limits) {
  return Load(SharedBytes::Own(std::string(text)), true, std::nullopt, ops, limits);
}

}  // namespace graphopt
