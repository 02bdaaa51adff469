// An entry is a line with the format's name and a checksum of the binary, the whole key, and the binary.
#include "backends/opencl/device/program_cache.h"

#include <cstdlib>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "ir/support/files.h"

namespace graphopt::opencl {
namespace {

std::filesystem::path DefaultFolder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (cache && *cache) return std::filesystem::path(cache) / "graph-opt" / "opencl";
  return home && *home ? std::filesystem::path(home) / ".cache" / "graph-opt" / "opencl" : std::filesystem::path();
}

uint32_t Checksum(std::string_view bytes) { return static_cast<uint32_t>(absl::ComputeCrc32c(bytes)); }

// Its length depends on the key alone.
std::string Header(std::string_view key, std::string_view binary) {
  return absl::StrFormat("graph-opt OpenCL program 1 %08x\n%s\n", Checksum(binary), key);
}

}  // namespace

ProgramCache::ProgramCache(const std::optional<std::filesystem::path>& folder)
    : folder_(folder ? *folder : DefaultFolder()) {}

std::filesystem::path ProgramCache::PathOf(std::string_view key) const {
  return folder_ / absl::StrFormat("%08x-%x.program", Checksum(key), key.size());
}

std::optional<std::string> ProgramCache::Find(std::string_view key) const {
  if (!is_enabled()) return std::nullopt;
  const absl::StatusOr<SharedBytes> entry = ReadFile(PathOf(key));
  const size_t header_bytes = Header(key, "").size();
  if (!entry.ok() || entry->view.size() <= header_bytes) return std::nullopt;
  const std::string_view binary = entry->view.substr(header_bytes);
  return entry->view.starts_with(Header(key, binary)) ? std::optional<std::string>(binary) : std::nullopt;
}

void ProgramCache::Store(std::string_view key, std::string_view binary) const {
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  WriteFile(PathOf(key), absl::StrCat(Header(key, binary), binary)).IgnoreError();
}

}  // namespace graphopt::opencl
