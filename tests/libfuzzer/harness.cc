#include "tests/libfuzzer/harness.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <new>

#include "absl/log/absl_check.h"

// NOLINTBEGIN: these names and signatures are those of the language and the sanitizers.

// The sanitizer's own operator new aborts where this one throws.
void* operator new(size_t bytes) {
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, const std::nothrow_t&) noexcept { std::free(memory); }

extern "C" const char* __asan_default_options() { return "allocator_may_return_null=1:max_allocation_size_mb=32"; }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  graphopt::fuzz::TryInput({reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTEND

namespace graphopt::fuzz {

namespace fs = std::filesystem;

const fs::path& ScratchFolder() {
  struct Folder {
    Folder() { fs::create_directories(path); }
    ~Folder() { fs::remove_all(path); }
    fs::path path = fs::temp_directory_path() / absl::StrCat("graph-opt-fuzz-", getpid());
  };
  static const Folder kFolder;
  return kFolder.path;
}

fs::path ScratchFile(const fs::path& name, std::string_view bytes) {
  const fs::path path = ScratchFolder() / name;
  fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  ABSL_CHECK(file << bytes << std::flush);
  return path;
}

}  // namespace graphopt::fuzz
