#include "graphopt/passes/observers.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "ir/onnx/weight_file.h"

namespace graphopt {
namespace {

namespace fs = std::filesystem;

class Dumper final : public PassObserver {
 public:
  explicit Dumper(fs::path folder) : folder_(std::move(folder)), weights_(folder_ / "weights.data") {}

  void BeforePass(const Pass& /*pass*/, const Model& model) override {
    if (count_ > 0) return;
    status_ = PrepareFolder();
    if (status_.ok()) status_ = Write("input", model);
  }

  absl::Status AfterPass(const Pass& pass, const Model& model, bool changed) override {
    return status_.ok() && changed ? Write(pass.name, model) : status_;
  }

 private:
  static bool IsDump(const fs::path& path) {
    const std::string name = path.filename().string();
    const size_t digits = name.find_first_not_of("0123456789");
    return path.extension() == ".onnxtxt" && digits >= 3 && name[digits] == '-';
  }

  // Earlier dumps would read the wrong bytes from the new file of weights.
  absl::Status PrepareFolder() const {
    std::error_code error;
    fs::create_directories(folder_, error);
    if (error) return Invalid("cannot create ", Quoted(folder_.string()), ": ", error.message());
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
      if (IsDump(entry.path())) fs::remove(entry.path(), error);
    }
    return absl::OkStatus();
  }

  absl::Status Write(std::string name, const Model& model) {
    std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }, '-');
    const fs::path path = folder_ / absl::StrFormat("%03d-%s.onnxtxt", count_++, name);
    ABSL_ASSIGN_OR_RETURN(const std::string text, DumpText(model, &weights_));
    return WriteFile(path, text);
  }

  fs::path folder_;
  WeightFile weights_;
  int count_ = 0;
  absl::Status status_;
};

}  // namespace

void Statistics::BeforePass(const Pass& pass, const Model& /*model*/) {
  current_ = std::ranges::find(passes_, pass.name, &PassRecord::name) - passes_.begin();
  if (current_ == passes_.size()) passes_.push_back({pass.name});
  start_ = std::chrono::steady_clock::now();
}

absl::Status Statistics::AfterPass(const Pass& /*pass*/, const Model& /*model*/, bool /*changed*/) {
  passes_[current_].time += std::chrono::steady_clock::now() - start_;
  ++passes_[current_].runs;
  return absl::OkStatus();
}

void Statistics::OnRewrite(const RewriteEvent& event) {
  ++passes_[current_].rewrites;
  ++rewrites_[std::string(event.rule)];
}

std::unique_ptr<PassObserver> DumpTo(fs::path folder) { return std::make_unique<Dumper>(std::move(folder)); }

}  // namespace graphopt
