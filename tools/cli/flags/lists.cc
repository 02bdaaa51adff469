#include "tools/cli/flags/lists.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace graphopt::cli {
namespace {

const Flag* FindFlag(const std::vector<FlagGroup>& groups, std::string_view name) {
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) {
      const std::vector<std::string_view> names = absl::StrSplit(flag.names, ',');
      if (std::ranges::count(names, name) > 0) return &flag;
    }
  }
  return nullptr;
}

bool IsList(const Flag& flag) {
  return std::holds_alternative<std::vector<std::string>*>(flag.target) ||
         std::holds_alternative<CommaSeparated>(flag.target);
}

// A slash does not tell, since exporters name values like paths. NAME=FILE is an input.
bool NamesModelFile(const std::string& word) {
  constexpr std::string_view kEndings[] = {".onnx", ".onnxtxt",   ".onnxtext", ".json",     ".onnxjson",
                                           ".pb",   ".textproto", ".txtpb",    ".prototxt", ".pbtxt"};
  if (word.starts_with("/dev/") || word.starts_with("/proc/")) return true;
  if (word.ends_with(".pb") && absl::StrContains(word, '=')) return false;
  return std::ranges::any_of(kEndings, [&](auto ending) { return absl::EndsWithIgnoreCase(word, ending); });
}

void AddImpliedValues(std::vector<std::string>& words, const std::vector<FlagGroup>& groups) {
  for (size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    const Flag* flag = FindFlag(groups, words[i]);
    const bool is_bare = i + 1 == words.size() || words[i + 1].starts_with('-');
    if (flag && is_bare && !flag->implied.empty()) words[i] += "=" + flag->implied;
  }
}

}  // namespace

std::vector<std::string> SpellOutLists(std::vector<std::string> arguments, const std::vector<FlagGroup>& groups) {
  AddImpliedValues(arguments, groups);
  int64_t missing = 0;
  for (const FlagGroup& group : groups) {
    missing += std::ranges::count_if(group.flags, [](const Flag& flag) { return absl::ascii_isupper(flag.names[0]); });
  }
  // For each word that continues a list, the flag of that list.
  std::vector<std::string> owners(arguments.size());
  std::string list;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    std::error_code error;
    if (word == "--") {
      missing -= static_cast<int64_t>(arguments.size() - i - 1);
      break;
    }
    if (word.starts_with('-')) {
      const std::string name = word.substr(0, word.find('='));
      const Flag* flag = FindFlag(groups, name);
      list = flag && IsList(*flag) ? name : "";
      if (flag && name == word && !std::holds_alternative<bool*>(flag->target) && i + 1 < arguments.size() &&
          (!list.empty() || !arguments[i + 1].starts_with('-'))) {
        ++i;
      }
    } else if (list.empty() || NamesModelFile(word) || (missing > 0 && std::filesystem::is_directory(word, error))) {
      list.clear();
      --missing;
    } else {
      owners[i] = list;
    }
  }
  for (size_t i = owners.size(); i-- > 0 && missing > 0;) missing -= std::exchange(owners[i], "").empty() ? 0 : 1;

  std::vector<std::string> words;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!owners[i].empty()) words.push_back(owners[i]);
    words.push_back(arguments[i]);
  }
  return words;
}

}  // namespace graphopt::cli
