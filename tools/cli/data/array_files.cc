#include "tools/cli/data/array_files.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tools/cli/data/npy.h"
#include "tools/cli/data/npz.h"

namespace graphopt::cli {
namespace {

using ArraysByName = std::multimap<std::string, ArrayFile>;

std::string FileStemOf(const std::string& name) { return absl::StrReplaceAll(name, {{"/", "_"}}); }

absl::StatusOr<ArraysByName> ListArrays(const std::filesystem::path& place) {
  std::set<std::filesystem::path> paths = {place};
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(place, error)) {
    // macOS leaves a hidden companion beside each file.
    if (!entry.path().filename().string().starts_with("._")) paths.insert(entry.path());
  }
  ArraysByName arrays;
  for (const std::filesystem::path& path : paths) {
    if (std::filesystem::is_directory(path, error)) continue;
    if (path.extension() == ".npy") arrays.emplace(path.stem().string(), ArrayFile{path});
    if (path.extension() != ".npz") continue;
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> members, ArraysInNpz(path));
    for (const std::string& member : members) {
      const bool is_nameless = member == "arr_0" && members.size() == 1;
      arrays.emplace(is_nameless && path != place ? path.stem().string() : FileStemOf(member), ArrayFile{path, member});
    }
  }
  return arrays;
}

}  // namespace

absl::StatusOr<Tensor> ArrayFile::Read() const { return member.empty() ? ReadNpy(path) : ReadFromNpz(path, member); }

std::string ArrayFile::Describe() const {
  return absl::StrCat(member.empty() ? "" : Quoted(member) + " in ", Quoted(path.filename().string()));
}

absl::StatusOr<std::vector<std::optional<ArrayFile>>> FindArrayFiles(const Model& model,
                                                                     const std::filesystem::path& place) {
  ABSL_ASSIGN_OR_RETURN(const ArraysByName arrays, ListArrays(place));
  std::vector<std::optional<ArrayFile>> files;
  for (int position = 0; const Value* input : model.graph->inputs()) {
    const std::string stem = FileStemOf(input->name());
    const bool has_default = model.defaults.contains(input->name());
    auto [first, end] = arrays.equal_range(stem);
    if (first == end && !has_default) std::tie(first, end) = arrays.equal_range(absl::StrCat("arr_", position++));
    // A file of its own comes before a part of another.
    const auto own = std::find_if(first, end, [](const auto& entry) { return entry.second.member.empty(); });
    if (own == end && std::distance(first, end) > 1) {
      return Invalid("both ", first->second.Describe(), " and ", std::next(first)->second.Describe(), " are for input ",
                     Quoted(input->name()), "; name one of those files in place of the folder");
    }
    if (first == end && !has_default) {
      const auto append = [](std::string* out, const auto& entry) { out->append(entry.second.Describe()); };
      return Invalid("it has no test_data_set_N folders, and no ", Quoted(stem + ".npy"),
                     " or array of that name for input ", Quoted(input->name()), "; write that with numpy.save",
                     arrays.empty() ? ""
                                    : ". It has " + absl::StrJoin(arrays.begin(),
                                                                  std::next(arrays.begin(),
                                                                            std::min<int64_t>(std::ssize(arrays), 8)),
                                                                  ", ", append));
    }
    files.push_back(first == end ? std::nullopt : std::optional((own == end ? first : own)->second));
  }
  return files;
}

}  // namespace graphopt::cli
