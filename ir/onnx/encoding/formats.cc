#include "ir/onnx/encoding/formats.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/text_format.h"
#include "ir/onnx/export/text_printer.h"
#include "ir/onnx/import/nesting.h"
#include "onnx/common/visitor.h"
#include "onnx/defs/parser.h"

namespace graphopt {
namespace {

namespace protobuf = google::protobuf;

// A parser may quote all the rest of a line, and a whole model may be one.
absl::Status Malformed(std::string_view syntax, std::string_view cause) {
  constexpr size_t kLongest = 400;
  return Invalid("this is no model in ", syntax, ": ", cause.substr(0, kLongest), cause.size() > kLongest ? "..." : "");
}

absl::Status ParseOnnxText(const std::string& text, onnx::ModelProto& proto) try {
  ABSL_RETURN_IF_ERROR(CheckBrackets(text));
  const auto status = onnx::OnnxParser::Parse(proto, text);
  return status.IsOK() ? absl::OkStatus() : Invalid(status.ErrorMessage());
} catch (const std::logic_error&) {
  return Invalid("a number in it is malformed or out of range");
}

struct FirstError final : protobuf::io::ErrorCollector {
  absl::Status status;

  void RecordError(int line, protobuf::io::ColumnNumber /*column*/, absl::string_view message) override {
    status.Update(Malformed("Protobuf's text format", absl::StrCat("line ", line + 1, ": ", message)));
  }
};

absl::Status ParseTextProto(const std::string& text, onnx::ModelProto& proto) {
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  // A body is a graph in an attribute of a node.
  parser.SetRecursionLimit(3 * ModelLimits::kMostNesting + 16);
  if (!parser.ParseFromString(text, &proto)) error.RecordError(0, 0, "it cannot be parsed");
  return error.status;
}

// Finds what ONNX's text syntax has no way to say.
struct Unspellable final : onnx::internal::Visitor {
  std::string what;

  bool ProcessGraph(const onnx::GraphProto& graph) override {
    if (!graph.sparse_initializer().empty()) what = "a sparse tensor";
    return true;
  }
  bool ProcessAttribute(const onnx::AttributeProto& attribute) override {
    if (attribute.has_sparse_tensor() || !attribute.sparse_tensors().empty()) what = "a sparse tensor";
    if (!attribute.tensors().empty() || !attribute.type_protos().empty()) what = "a list of tensors or types";
    return true;
  }
};

}  // namespace

ModelFormat FormatOf(const std::filesystem::path& path) {
  using enum ModelFormat;
  constexpr std::pair<std::string_view, ModelFormat> kExtensions[] = {
      {".onnxtxt", kOnnxText},   {".onnxtext", kOnnxText}, {".textproto", kTextProto}, {".txtpb", kTextProto},
      {".prototxt", kTextProto}, {".pbtxt", kTextProto},   {".json", kJson},           {".onnxjson", kJson}};
  for (const auto& [extension, format] : kExtensions) {
    if (absl::EqualsIgnoreCase(path.extension().string(), extension)) return format;
  }
  return kBinary;
}

absl::Status ParseText(std::string text, ModelFormat format, onnx::ModelProto& proto) {
  if (absl::StrContains(text, '\0')) return Invalid("this is no text; name a binary model *.onnx");
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  // To the parsers, only a line feed ends a comment.
  if (!absl::StrContains(text, '\n')) std::ranges::replace(text, '\r', '\n');
  if (format == ModelFormat::kOnnxText) return ParseOnnxText(text, proto);
  if (format == ModelFormat::kTextProto) return ParseTextProto(text, proto);
  protobuf::json::ParseOptions options;
  // JavaScript writes a NaN as null, which would be read as 0.
  options.allow_legacy_nonconformant_behavior = false;
  const absl::Status status = protobuf::json::JsonStringToMessage(text, &proto, options);
  return status.ok() ? status : Malformed("JSON", status.message());
}

absl::StatusOr<std::string> PrintText(const ExportedModel& model, ModelFormat format) {
  std::string text;
  if (format == ModelFormat::kJson) {
    protobuf::json::PrintOptions options;
    options.add_whitespace = true;
    options.preserve_proto_field_names = true;
    ABSL_RETURN_IF_ERROR(protobuf::json::MessageToJsonString(*model.proto, &text, options));
  } else if (format == ModelFormat::kTextProto) {
    // Fields of a later ONNX would be written by their numbers, which no parser reads.
    protobuf::TextFormat::Printer printer;
    printer.SetHideUnknownFields(true);
    if (!printer.PrintToString(*model.proto, &text)) return Unsupported("the model is too large for text");
  } else {
    Unspellable found;
    found.VisitGraph(model.proto->graph());
    if (!model.proto->functions().empty()) found.what = "a function that cannot be inlined";
    if (!found.what.empty()) return Unsupported("the model has ", found.what, "; write it as *.onnx or *.textproto");
    text = PrintText(model);
  }
  return text;
}

}  // namespace graphopt
