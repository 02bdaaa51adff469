#include "tools/cli/data/npz.h"

#include <miniz.h>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/strip.h"
#include "tools/cli/data/npy.h"

namespace graphopt::cli {
namespace {

// `use` returns false if the library has failed.
absl::Status WithArchive(const std::filesystem::path& path, absl::FunctionRef<bool(mz_zip_archive&)> use) {
  mz_zip_archive archive{};
  const absl::Cleanup close = [&] { mz_zip_reader_end(&archive); };
  if (mz_zip_reader_init_file(&archive, path.c_str(), 0) && use(archive)) return absl::OkStatus();
  return Invalid("cannot read ", Quoted(path.string()), ": ", mz_zip_get_error_string(mz_zip_get_last_error(&archive)),
                 "; write it with numpy.savez");
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ArraysInNpz(const std::filesystem::path& path) {
  std::vector<std::string> names;
  ABSL_RETURN_IF_ERROR(WithArchive(path, [&](mz_zip_archive& archive) {
    for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&archive); ++index) {
      mz_zip_archive_file_stat entry;
      if (!mz_zip_reader_file_stat(&archive, index, &entry)) return false;
      std::string_view name = static_cast<const char*>(entry.m_filename);
      if (absl::ConsumeSuffix(&name, ".npy")) names.emplace_back(name);
    }
    return true;
  }));
  return names;
}

absl::StatusOr<Tensor> ReadFromNpz(const std::filesystem::path& path, const std::string& array) {
  size_t size = 0;
  std::unique_ptr<void, decltype(&mz_free)> bytes(nullptr, mz_free);
  ABSL_RETURN_IF_ERROR(WithArchive(path, [&](mz_zip_archive& archive) {
    bytes.reset(
        mz_zip_reader_extract_file_to_heap(&archive, (array + ".npy").c_str(), &size, MZ_ZIP_FLAG_CASE_SENSITIVE));
    return bytes != nullptr;
  }));
  absl::StatusOr<Tensor> tensor = ParseNpy({static_cast<const char*>(bytes.get()), size});
  if (!tensor.ok()) return WithContext(absl::StrCat(Quoted(array), " in ", Quoted(path.string())), tensor.status());
  return tensor;
}

}  // namespace graphopt::cli
