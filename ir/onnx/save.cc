// From a Model to files, bytes and text.
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "graphopt/ir/onnx.h"
#include "ir/guard.h"
#include "ir/onnx/envelope.h"
#include "ir/onnx/text_printer.h"
#include "ir/onnx/weight_file.h"
#include "ir/onnx/wire.h"

namespace graphopt {
namespace {

namespace fs = std::filesystem;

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

absl::Status Write(ExportedModel model, bool is_text, OutputFile& file) {
  if (is_text) {
    file.Write(PrintText(model));
  } else {
    ABSL_RETURN_IF_ERROR(Serialize(model, [&](std::string_view bytes) { return file.Write(bytes); }));
  }
  return file.Flush();
}

// Two files cannot be replaced at once, and the old model would read the new data wrongly. So the data goes under a
// spare name first, with a model that names it: at every moment, `path` is a whole model. The data is
// written twice, since ONNX refuses to read a file that has two names.
absl::Status ReplaceWithData(const Model& model, bool is_text, const fs::path& path, const fs::path& data) {
  std::error_code error;
  // One that is taken may be what an interrupted run left the model with.
  fs::path spare = absl::StrCat(data.string(), ".", getpid());
  while (fs::exists(spare, error)) spare += "0";
  WeightFile interim_weights(spare);
  WeightFile final_weights(data);
  OutputFile interim(path);
  OutputFile final(path);
  for (const auto& [file, weights] : {std::pair(&interim, &interim_weights), std::pair(&final, &final_weights)}) {
    ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model));
    MoveWeightsTo(weights, exported);
    ABSL_RETURN_IF_ERROR(Write(std::move(exported), is_text, *file));
    ABSL_RETURN_IF_ERROR(weights->Sync());
    ABSL_RETURN_IF_ERROR(file->Sync());
  }
  absl::Cleanup remove_spare = [&] { unlink(spare.c_str()); };
  ABSL_RETURN_IF_ERROR(interim_weights.Commit());
  ABSL_RETURN_IF_ERROR(interim.Commit());
  std::move(remove_spare).Cancel();
  // The model is saved by now. After a failure it keeps the spare name.
  if (final_weights.Commit().ok() && final.Commit().ok()) fs::remove(spare, error);
  return absl::OkStatus();
}

// Writing replaces a link, and not the file that it leads to.
bool Replaces(const fs::path& written, const fs::path& read) {
  std::error_code error;
  const auto entry = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error).parent_path(), error) / path.filename();
  };
  return fs::exists(read, error) && (entry(written) == entry(read) || entry(written) == fs::canonical(read, error));
}

// A model that was renamed or copied still reads its data under the old name.
absl::Status CheckSourceSurvives(const Model& model, const fs::path& path, const fs::path& written) {
  const std::vector<fs::path> files = SourceFiles(model);
  std::error_code ignored;
  if (files.empty() || !fs::exists(files[0], ignored) || Replaces(path, files[0])) return absl::OkStatus();
  if (std::none_of(files.begin() + 1, files.end(), [&](const fs::path& file) { return Replaces(written, file); })) {
    return absl::OkStatus();
  }
  return Invalid(Quoted(written.string()), " holds the weights of ", Quoted(files[0].string()),
                 "; write to another name or folder");
}

absl::Status Save(const Model& model, const std::filesystem::path& path, const SaveOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckSourceSurvives(model, path, path));
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model));
  const bool is_text = absl::EqualsIgnoreCase(path.extension().string(), ".onnxtxt");
  const fs::path data = path.string() + ".data";
  WeightFile weights(data);
  if (!exported.weights.empty() && (is_text || options.external_data || TotalSize(exported) > kMaxMessageBytes)) {
    ABSL_RETURN_IF_ERROR(CheckSourceSurvives(model, path, data));
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && fs::is_regular_file(data, ignored)) {
      return ReplaceWithData(model, is_text, path, data);
    }
    MoveWeightsTo(&weights, exported);
  }
  // The model appears only after its data.
  OutputFile file(path);
  ABSL_RETURN_IF_ERROR(Write(std::move(exported), is_text, file));
  ABSL_RETURN_IF_ERROR(weights.Commit());
  return file.Commit();
}

absl::StatusOr<std::string> ToBytes(const Model& model) {
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model));
  std::string bytes;
  ABSL_RETURN_IF_ERROR(Serialize(exported, [&](std::string_view piece) {
    bytes.append(piece);
    return true;
  }));
  return bytes;
}

absl::StatusOr<std::string> ToText(const Model& model) {
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model));
  for (const auto& [header, tensor] : exported.weights) {
    onnx::TensorProto& initializer = *exported.proto->mutable_graph()->add_initializer();
    initializer.set_name(header.name());
    ToProto(tensor, initializer);
  }
  return PrintText(exported);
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

absl::Status SaveModel(const Model& model, const fs::path& path, const SaveOptions& options) {
  return Guarded("save the model", [&] { return Save(model, path, options); });
}

absl::StatusOr<std::string> ModelToBytes(const Model& model) {
  return Guarded("serialize the model", [&] { return ToBytes(model); });
}

absl::StatusOr<std::string> ModelToText(const Model& model) {
  return Guarded("print the model", [&] { return ToText(model); });
}

absl::StatusOr<std::string> DumpText(const Model& model, WeightFile* weights) {
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model, Strictness::kLenient));
  MoveWeightsTo(weights, exported);
  if (weights) ABSL_RETURN_IF_ERROR(weights->Commit());
  return PrintText(exported);
}

}  // namespace graphopt
