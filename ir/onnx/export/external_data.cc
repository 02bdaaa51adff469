#include <algorithm>

#include "absl/strings/numbers.h"
#include "ir/onnx/encoding/protos.h"
#include "ir/onnx/import/foreign_files.h"

namespace graphopt {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

ExternalData::ExternalData(std::shared_ptr<const InputFile> model, std::optional<fs::path> model_path)
    : model_path_(std::move(model_path)), files_{{"", std::move(model)}} {}

// A model may only read files in its own folder. Hugging Face's cache links both the model and its data into one folder
// of blobs, so the folder that the model really is in counts too.
absl::StatusOr<std::shared_ptr<const InputFile>> ExternalData::Open(const std::string& location) const {
  if (!model_path_) return Invalid("it is in the file ", Quoted(location), "; load the model by its path");
  const fs::path relative(location);
  absl::Status outside = Invalid("its data file ", Quoted(location), " is outside the model's folder");
  if (relative.is_absolute() || std::ranges::count(relative, fs::path("..")) > 0) return outside;
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(*model_path_, error).parent_path(), error);
  const fs::path real_folder = fs::canonical(*model_path_, error).parent_path();
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) return Invalid("its data file ", Quoted(location), " is missing; keep it beside the model");
  if (!IsWithin(file, folder) && file.parent_path() != real_folder) return outside;
  if (!fs::is_regular_file(file, error)) return Invalid("its data file ", Quoted(location), " is no regular file");
  return InputFile::Open(file);
}

absl::StatusOr<ExternalData::Slice> ExternalData::Find(const onnx::TensorProto& proto, int64_t expected_length) {
  std::string location;
  int64_t offset = 0;
  int64_t length = expected_length;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    int64_t* number = entry.key() == "offset" ? &offset : (entry.key() == "length" ? &length : nullptr);
    if (number && (!absl::SimpleAtoi(entry.value(), number) || *number < 0)) {
      return Invalid("its ", entry.key(), " is ", Quoted(entry.value()));
    }
  }
  // ParseModelInPlace gives an empty location, together with an offset within the model.
  if ((location.empty() && offset == 0) || location.find('\0') != std::string::npos) {
    return Invalid("its data is external, but ", Quoted(location), " names no file");
  }
  if (!files_.contains(location)) {
    ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const InputFile> file, Open(location));
    files_[location] = std::move(file);
  }
  const std::shared_ptr<const InputFile>& file = files_[location];
  if (offset > file->size() || length > file->size() - offset) {
    if (const auto foreign = RecognizeForeign(file->Read(0, kTellingBytes)); foreign && !location.empty()) {
      return Invalid("its data file ", Quoted(location), " is ", *foreign);
    }
    return Invalid("it needs ", length, " bytes at offset ", offset, ", but its data file ", Quoted(location),
                   " has only ", file->size());
  }
  return Slice{file, offset, length};
}

}  // namespace graphopt
