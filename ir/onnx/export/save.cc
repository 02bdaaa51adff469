// From a Model to files, bytes and text.
#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "graphopt/ir/onnx.h"
#include "ir/onnx/encoding/formats.h"
#include "ir/onnx/encoding/wire.h"
#include "ir/onnx/envelope.h"
#include "ir/onnx/export/text_printer.h"
#include "ir/onnx/export/weight_file.h"
#include "ir/support/guard.h"

namespace graphopt {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();
// The digits of the number in a spare name, which are enough for any id of a process. Other numbers, such as those of
// shards, backups and dates, are somebody else's.
constexpr int kLeastSpare = 100;
constexpr int kMostSpare = 9'999'999;

using Sink = absl::FunctionRef<bool(std::string_view)>;

int64_t RawSize(const Tensor& tensor) { return RawSize(tensor.dtype(), tensor.num_elements()); }

int64_t TotalSize(const ExportedModel& model) {
  constexpr int64_t kFieldHeaders = 16;
  auto size = static_cast<int64_t>(model.proto->ByteSizeLong());
  for (const auto& [header, tensor, body] : model.weights)
    size += header.ByteSizeLong() + RawSize(tensor) + kFieldHeaders;
  return size;
}

void MoveWeightsTo(WeightFile* file, ExportedModel& model) {
  for (auto& [header, tensor, body] : model.weights) {
    if (file) {
      const WeightFile::Place place = file->Store(tensor);
      SetExternal(header, file->location(), place.offset, place.length);
    } else {
      header.set_data_location(onnx::TensorProto::EXTERNAL);
    }
    *(body ? body : model.proto->mutable_graph())->add_initializer() = std::move(header);
  }
  model.weights.clear();
}

void CopyIntoMessage(const ExportedModel::Weight& weight, ExportedModel& model) {
  onnx::TensorProto& initializer = *(weight.body ? weight.body : model.proto->mutable_graph())->add_initializer();
  initializer = weight.header;
  ToProto(weight.tensor, initializer);
}

// Streams the message, with the weights appended to its graph straight from where they lie.
absl::Status Serialize(ExportedModel& model, Sink sink) {
  if (TotalSize(model) > kMaxMessageBytes) return Unsupported("the model is over 2 GiB, the limit of one ONNX message");
  for (const ExportedModel::Weight& weight : model.weights) {
    if (weight.body) CopyIntoMessage(weight, model);
  }
  std::erase_if(model.weights, [](const ExportedModel::Weight& weight) { return weight.body != nullptr; });
  const std::string graph = model.proto->graph().SerializeAsString();
  int64_t graph_size = std::ssize(graph);
  std::vector<std::string> prefixes;
  for (const auto& [header, tensor, body] : model.weights) {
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

absl::StatusOr<std::string> ToText(ExportedModel model, ModelFormat format) {
  for (const ExportedModel::Weight& weight : model.weights) CopyIntoMessage(weight, model);
  return PrintText(model, format);
}

absl::Status Write(ExportedModel model, ModelFormat format, OutputFile& file) {
  if (format == ModelFormat::kBinary) {
    ABSL_RETURN_IF_ERROR(Serialize(model, [&](std::string_view bytes) { return file.Write(bytes); }));
  } else {
    ABSL_ASSIGN_OR_RETURN(const std::string text, ToText(std::move(model), format));
    file.Write(text);
  }
  return file.Flush();
}

// Writing replaces a link, and not the file that it leads to.
bool Replaces(const fs::path& written, const fs::path& read) {
  std::error_code error;
  const auto entry = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error).parent_path(), error) / path.filename();
  };
  return fs::exists(read, error) && (entry(written) == entry(read) || entry(written) == fs::canonical(read, error));
}

std::vector<fs::path> SourceFiles(const Model& model) {
  return model.envelope ? model.envelope->source_files : std::vector<fs::path>();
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

// Removes what ReplaceWithData has written beside `path`, now or in a run that was killed.
void RemoveSpares(const Model& model, const fs::path& path) {
  const std::string prefix = path.filename().string() + ".data.";
  // A directory_iterator ends the process if it runs out of memory.
  DIR* const folder = opendir((path.parent_path() / ".").c_str());
  if (!folder) return;
  const absl::Cleanup closer = [folder] { closedir(folder); };
  while (const dirent* entry = readdir(folder)) {
    const std::string_view name = static_cast<const char*>(entry->d_name);
    int number = 0;
    if (!name.starts_with(prefix) || !absl::SimpleAtoi(name.substr(prefix.size()), &number)) continue;
    if (name != absl::StrCat(prefix, number) || number < kLeastSpare || number > kMostSpare) continue;
    const fs::path spare = path.parent_path() / name;
    const std::vector<fs::path> sources = SourceFiles(model);
    const bool is_source = !sources.empty() && Replaces(spare, sources[0]);
    if (!is_source && CheckSourceSurvives(model, path, spare).ok()) unlink(spare.c_str());
  }
}

// Two files cannot be replaced at once, and the old model would read the new data wrongly. So the data goes under a
// spare name first, with a model that names it: at every moment, `path` is a whole model. The data is
// written twice, since ONNX refuses to read a file that has two names.
absl::Status ReplaceWithData(const Model& model, const Target& target, ModelFormat format, const fs::path& path,
                             const fs::path& data) {
  std::error_code error;
  // One that is taken may be what an interrupted run left the model with.
  int number = std::max(getpid(), kLeastSpare);
  while (fs::exists(absl::StrCat(data.string(), ".", number), error)) ++number;
  const fs::path spare = absl::StrCat(data.string(), ".", number);
  WeightFile interim_weights(spare);
  WeightFile final_weights(data);
  OutputFile interim(path);
  OutputFile final(path);
  for (const auto& [file, weights] : {std::pair(&interim, &interim_weights), std::pair(&final, &final_weights)}) {
    ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model, target));
    MoveWeightsTo(weights, exported);
    ABSL_RETURN_IF_ERROR(Write(std::move(exported), format, *file));
    ABSL_RETURN_IF_ERROR(weights->Sync());
    ABSL_RETURN_IF_ERROR(file->Sync());
  }
  absl::Cleanup remove_spare = [&] { unlink(spare.c_str()); };
  ABSL_RETURN_IF_ERROR(interim_weights.Commit());
  ABSL_RETURN_IF_ERROR(interim.Commit());
  std::move(remove_spare).Cancel();
  // The model is saved by now. After a failure it keeps the spare name.
  if (final_weights.Commit().ok() && final.Commit().ok()) RemoveSpares(model, path);
  return absl::OkStatus();
}

absl::Status Save(const Model& model, const std::filesystem::path& path, const SaveOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckSourceSurvives(model, path, path));
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model, options.target));
  const ModelFormat format = FormatOf(path);
  const bool is_stream = IsStream(path);
  const fs::path data = path.string() + ".data";
  WeightFile weights(data);
  // A byte takes up to four characters of text, whose parsers have the same limit.
  const bool is_too_large = TotalSize(exported) > kMaxMessageBytes / (format == ModelFormat::kBinary ? 1 : 4);
  const bool is_for_reading = format == ModelFormat::kOnnxText && !is_stream;
  if (!exported.weights.empty() && (is_for_reading || options.external_data || is_too_large)) {
    if (is_stream) {
      return Invalid(is_too_large ? "a model this large needs external data, and " : "", Quoted(path.string()),
                     " is a stream, which can have no data file beside it; write to a file");
    }
    ABSL_RETURN_IF_ERROR(CheckSourceSurvives(model, path, data));
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && fs::is_regular_file(data, ignored)) {
      return ReplaceWithData(model, options.target, format, path, data);
    }
    MoveWeightsTo(&weights, exported);
  }
  // The model appears only after its data.
  OutputFile file(path);
  ABSL_RETURN_IF_ERROR(Write(std::move(exported), format, file));
  ABSL_RETURN_IF_ERROR(weights.Commit());
  ABSL_RETURN_IF_ERROR(file.Commit());
  if (!is_stream) RemoveSpares(model, path);
  return absl::OkStatus();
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

}  // namespace

WeightFile::Place WeightFile::Store(const Tensor& tensor) {
  if (const auto found = stored_.find(tensor.identity()); found != stored_.end()) return found->second.second;
  if (!file_) file_.emplace(path_);
  // A runtime can map a tensor that starts a page, and use it where it is. Small ones get that while it wastes little.
  constexpr int64_t kPage = 4096;
  constexpr int64_t kCacheLine = 64;
  const bool starts_page = RawSize(tensor) >= 16 * kPage || padding_ <= kPage + file_->size() / 64;
  const int64_t alignment = starts_page ? kPage : kCacheLine;
  const int64_t gap = (alignment - file_->size() % alignment) % alignment;
  file_->Write(std::string(gap, '\0'));
  padding_ += gap;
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
  return Guarded("print the model", [&]() -> absl::StatusOr<std::string> {
    ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model));
    return ToText(std::move(exported), ModelFormat::kOnnxText);
  });
}

absl::StatusOr<std::string> DumpText(const Model& model, WeightFile* weights) {
  ABSL_ASSIGN_OR_RETURN(ExportedModel exported, Export(model, Target::OnnxRuntime(), Strictness::kLenient));
  MoveWeightsTo(weights, exported);
  if (weights) ABSL_RETURN_IF_ERROR(weights->Commit());
  return PrintText(exported);
}

}  // namespace graphopt
