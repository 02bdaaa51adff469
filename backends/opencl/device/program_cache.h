// Keeps built programs on disk. It is only ever a shortcut: what cannot be read or written is built again.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace graphopt::opencl {

class ProgramCache {
 public:
  // See OpenClOptions::cache_folder.
  explicit ProgramCache(const std::optional<std::filesystem::path>& folder);

  bool is_enabled() const { return !folder_.empty(); }
  // `key` is all that the binary depends on. Nothing if the entry is missing or damaged.
  std::optional<std::string> Find(std::string_view key) const;
  void Store(std::string_view key, std::string_view binary) const;

 private:
  std::filesystem::path PathOf(std::string_view key) const;

  std::filesystem::path folder_;
};

}  // namespace graphopt::opencl
