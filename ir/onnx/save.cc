// From a Model to files, bytes and text.
#include <limits>

#include "graphopt/ir/onnx.h"
#include "ir/onnx/text_printer.h"
#include "ir/onnx/weight_file.h"
#include "ir/onnx/wire.h"

namespace graphopt {
namespace {

constexpr int64_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();
// Lets a runtime map the weights and use them where they are.
constexpr int64_t kWeightAlignment = 64;

using Sink = absl::FunctionRef<bool(std::string_view)>;

int64_t RawSize(const Tensor& tensor) { return RawSize(tensor.dtype(), tensor.num_elements()); }

int64_t TotalSize(const ExportedModel& model) {
  constexpr int64_t kFieldHeaders = 16;
  auto size = static_cast<int64_t>(model.proto->ByteSizeLong());
  for (const auto& [header, tensor] : model.weights) size += header.ByteSizeLong() + RawSize(tensor) + kFieldHeaders;
  return size;
}

void MoveWeightsTo(WeightFile* file, ExportedModel& model) {
  for (auto& [header, tensor] : model.weights) {
    if (file) {
      const WeightFile::Place place = file->Store(tensor);
      SetExternal(header, file->location(), place.offset, place.length);
    } else {
      header.set_data_location(onnx::TensorProto::EXTERNAL);
    }
    *model.proto->mutable_graph()->add_initializer() = std::move(header);
  }
  model.weights.clear();
}

// Streams the message, with the weights appended to its graph straight from where they lie.
absl::Status Serialize(ExportedModel& model, Sink sink) {
  if (TotalSize(model) > kMaxMessageBytes) return Unsupported("the model is over 2 GiB, the limit of one ONNX message");
  const std::string graph = model.proto->graph().SerializeAsString();
  int64_t graph_size = std::ssize(graph);
  std::vector<std::string> prefixes;
  for (const auto& [header, tensor] : model.weights) {
    const std::string fields =
        header.SerializeAsString() + FieldHeader(onnx::TensorProto::kRawDataFieldNumber, RawSize(tensor));
    prefixes.push_back(FieldHeader(onnx::GraphProto::kInitializerFieldNumber, std::ssize(fields) + RawSize(tensor)) +
                       fields);
    graph_size += std::ssize(prefixes.back()) + RawSize(tensor);
  }
  model.proto->clear_graph();
  bool go_on = sink(model.proto->SerializeAsString()) &&
               sink(FieldHeader(onnx::ModelProto::kGraphFieldNumber, graph_size)) && sink(graph);
  for (size_t i = 0; go_on && i < prefixes.size(); ++i)
    go_on = sink(prefixes[i]) && ForEachRawChunk(model.weights[i].tensor, sink);
  return absl::OkStatus();
}

}  // namespace

WeightFile::Place WeightFile::Store(const Tensor& tensor) {
  if (const auto found = stored_.find(tensor.identity()); found != stored_.end()) return found->second.second;
  if (!file_) file_.emplace(path_);
  file_->Write(std::string((kWeightAlignment - file_->size() % kWeightAlignment) % kWeightAlignment, '\0'));
  const Place place{file_->size(), RawSize(tensor)};
  ForEachRawChunk(tensor, [&](std::string_view chunk) { return file_->Write(chunk); });
  stored_.emplace(tensor.identity(), std::pair(tensor, place));
  return place;
}

absl::Status SaveModel(const Model& model, const std::filesystem::path& path, const SaveOptions& options) {
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model));
  const bool is_text = path.extension() == ".onnxtxt";
  WeightFile weights(path.string() + ".data");
  if (is_text || options.external_data || TotalSize(exported) > kMaxMessageBytes) MoveWeightsTo(&weights, exported);
  OutputFile file(path);
  if (is_text) {
    file.Write(PrintText(exported));
  } else {
    ABSL_RETURN_IF_ERROR(Serialize(exported, [&](std::string_view bytes) { return file.Write(bytes); }));
  }
  // Neither file is replaced until both are written.
  ABSL_RETURN_IF_ERROR(file.Flush());
  ABSL_RETURN_IF_ERROR(weights.Commit());
  return file.Commit();
}

absl::StatusOr<std::string> ModelToBytes(const Model& model) {
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model));
  std::string bytes;
  ABSL_RETURN_IF_ERROR(Serialize(exported, [&](std::string_view piece) {
    bytes.append(piece);
    return true;
  }));
  return bytes;
}

absl::StatusOr<std::string> ModelToText(const Model& model) {
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model));
  for (const auto& [header, tensor] : exported.weights) {
    onnx::TensorProto& initializer = *exported.proto->mutable_graph()->add_initializer();
    initializer.set_name(header.name());
    ToProto(tensor, initializer);
  }
  return PrintText(exported);
}

absl::StatusOr<std::string> DumpText(const Model& model, WeightFile* weights) {
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model, Strictness::kLenient));
  MoveWeightsTo(weights, exported);
  if (weights) ABSL_RETURN_IF_ERROR(weights->Commit());
  return PrintText(exported);
}

}  // namespace graphopt
