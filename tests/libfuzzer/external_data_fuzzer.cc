// A model in a folder of data files and links. No byte from outside that folder may get into it.
#include <numeric>

#include "absl/log/absl_check.h"
#include "absl/strings/match.h"
#include "graphopt/ir/onnx.h"
#include "tests/libfuzzer/harness.h"
#include "tests/libfuzzer/pipeline.h"

namespace graphopt::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr size_t kFileBytes = 4096;
constexpr char kOutsideByte = '\xA5';

bool MakeFolder() {
  std::string counting(kFileBytes, 0);
  std::iota(counting.begin(), counting.end(), 0);
  const fs::path inside = ScratchFile("model/data", counting);
  ScratchFile("model/sub/data", counting);
  ScratchFile("model/empty", "");
  const fs::path outside = ScratchFile("outside", std::string(kFileBytes, kOutsideByte));
  fs::create_symlink(inside, ScratchFolder() / "model/in");
  fs::create_symlink(outside, ScratchFolder() / "model/out");
  fs::create_symlink("loop", ScratchFolder() / "model/loop");
  fs::create_directory_symlink(ScratchFolder(), ScratchFolder() / "model/up");
  return true;
}

}  // namespace

void TryInput(std::string_view bytes) {
  [[maybe_unused]] static const bool kIsMade = MakeFolder();
  const absl::StatusOr<Model> model = LoadModel(ScratchFile("model/model.onnx", bytes));
  if (!Passes(model.status())) return;
  if (const auto whole = ModelToBytes(*model); Passes(whole.status()) && !absl::StrContains(bytes, kOutsideByte)) {
    ABSL_CHECK(!absl::StrContains(*whole, std::string(16, kOutsideByte)));
  }
  RunPipeline(*model, bytes.size());
}

}  // namespace graphopt::fuzz
