#include "ir/onnx/encoding/data_set.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "ir/onnx/encoding/datum_file.h"

namespace graphopt {
namespace {

namespace fs = std::filesystem;

fs::path NumberedFile(const fs::path& folder, std::string_view kind, size_t index) {
  return folder / absl::StrCat(kind, "_", index, ".pb");
}

// The entries of `folder` that are named `prefix`, a number and `suffix`, by that number.
std::map<size_t, fs::path> FindNumbered(const fs::path& folder, std::string_view prefix, std::string_view suffix) {
  std::map<size_t, fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    size_t number = 0;
    if (name.starts_with(prefix) && name.ends_with(suffix) &&
        absl::SimpleAtoi(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()), &number)) {
      found[number] = entry.path();
    }
  }
  return found;
}

absl::Status MakeFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return error ? Invalid("cannot create ", Quoted(folder.string()), ": ", error.message()) : absl::OkStatus();
}

}  // namespace

std::vector<fs::path> FindCases(const fs::path& root) {
  std::vector<fs::path> cases;
  std::error_code error;
  for (const auto& entry :
       fs::recursive_directory_iterator(root, fs::directory_options::skip_permission_denied, error)) {
    if (entry.path().filename() == "model.onnx") cases.push_back(entry.path().parent_path());
  }
  std::ranges::sort(cases);
  return cases;
}

std::vector<fs::path> FindDataSets(const fs::path& test_case) {
  std::vector<fs::path> data_sets;
  for (const auto& [number, path] : FindNumbered(test_case, "test_data_set_", "")) data_sets.push_back(path);
  return data_sets;
}

absl::StatusOr<std::map<std::string, Datum>> ReadInputFiles(const fs::path& folder, const Model& model) {
  if (std::error_code error; !fs::is_directory(folder, error)) return Invalid(Quoted(folder.string()), " is no folder");
  const auto inputs = model.graph->inputs();
  Values required(inputs.begin(), inputs.end());
  std::erase_if(required, [&](const Value* input) { return model.defaults.contains(input->name()); });
  std::map<std::string, Datum> given;
  for (const auto& [position, path] : FindNumbered(folder, "input_", ".pb")) {
    const Value* input = position < required.size() ? required[position] : nullptr;
    ABSL_ASSIGN_OR_RETURN(NamedDatum named, ReadDatumFile(path, input ? input->type() : Type{}));
    if (const auto* found = std::ranges::find(inputs, named.name, &Value::name); found != inputs.end()) input = *found;
    if (!input) return Invalid(Quoted(path.string()), " matches no input of the model");
    given[input->name()] = std::move(named.datum);
  }
  return given;
}

absl::StatusOr<std::vector<Datum>> OrderInputs(const Model& model, const std::map<std::string, Datum>& given) {
  for (const auto& [name, datum] : given) {
    if (std::ranges::count(model.graph->inputs(), name, &Value::name) == 0)
      return Invalid("the model has no input ", Quoted(name));
  }
  std::vector<Datum> inputs;
  for (const Value* input : model.graph->inputs()) {
    if (const auto found = given.find(input->name()); found != given.end()) {
      inputs.push_back(found->second);
    } else if (const auto fallback = model.defaults.find(input->name()); fallback != model.defaults.end()) {
      inputs.emplace_back(fallback->second);
    } else {
      return Invalid("input ", Quoted(input->name()), " was not given");
    }
  }
  return inputs;
}

absl::StatusOr<std::vector<Datum>> ReadOutputFiles(const fs::path& folder, const Model& model) {
  std::vector<Datum> outputs;
  for (const Value* output : model.graph->outputs()) {
    ABSL_ASSIGN_OR_RETURN(NamedDatum named,
                          ReadDatumFile(NumberedFile(folder, "output", outputs.size()), output->type()));
    outputs.push_back(std::move(named.datum));
  }
  return outputs;
}

absl::Status WriteInputFiles(const fs::path& folder, const Model& model, absl::Span<const Datum> inputs) {
  ABSL_RETURN_IF_ERROR(MakeFolder(folder));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value* input = model.graph->inputs()[i];
    ABSL_RETURN_IF_ERROR(WriteDatumFile(NumberedFile(folder, "input", i), {input->name(), inputs[i]}, input->type()));
  }
  return absl::OkStatus();
}

absl::Status WriteOutputFiles(const fs::path& folder, const Model& model, absl::Span<const Datum> outputs) {
  ABSL_RETURN_IF_ERROR(MakeFolder(folder));
  const Graph& graph = *model.graph;
  for (size_t i = 0; i < outputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(WriteDatumFile(NumberedFile(folder, "output", i), {graph.output_names()[i], outputs[i]},
                                        graph.outputs()[i]->type()));
  }
  return absl::OkStatus();
}

}  // namespace graphopt
