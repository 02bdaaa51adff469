// Writes that fail or are killed, and files that must survive them.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "graphopt/ir/builder.h"
#include "graphopt/ir/onnx.h"
#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

namespace fs = std::filesystem;

Model WithWeight(int64_t count, float value) {
  Model model;
  const Tensor weight = Tensor::Of<float>({count}, std::vector<float>(count, value));
  model.graph->SetOutputs({Builder(*model.graph).Constant(weight)}, {"y"});
  return model;
}

std::optional<double> StoredIn(const fs::path& path) {
  return ValueOf(LoadModel(path)).graph->outputs()[0]->constant()->UniformValue();
}

int64_t CountFiles(const TemporaryFolder& folder) {
  return std::ranges::distance(fs::directory_iterator(folder.path()));
}

// A write past `room` bytes raises SIGXFSZ, and fails if `handler` returns.
absl::Status SaveWithin(rlim_t room, void (*handler)(int), const fs::path& path) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit lowered{room, before.rlim_max};
  const auto old_handler = std::signal(SIGXFSZ, handler);
  setrlimit(RLIMIT_FSIZE, &lowered);
  const absl::Cleanup restore = [&] { setrlimit(RLIMIT_FSIZE, &before), std::signal(SIGXFSZ, old_handler); };
  return SaveModel(WithWeight(2000, 2), path, {.external_data = true});
}

TEST_CASE("a model and its data survive a disk that fills up at any point", "[faults]") {
  const TemporaryFolder folder;
  RequireOk(SaveModel(WithWeight(1000, 1), folder / "m.onnx", {.external_data = true}));
  for (const rlim_t room : {0, 50, 4000, 7999, 8000}) {
    const absl::Status status = SaveWithin(room, SIG_IGN, folder / "m.onnx");
    CHECK(status.ok() == (room == 8000));
    CHECK(StoredIn(folder / "m.onnx") == (status.ok() ? 2 : 1));
    CHECK(CountFiles(folder) == 2);
  }
}

TEST_CASE("a kill in mid-write leaves the old model, and nothing else", "[faults]") {
  const TemporaryFolder folder;
  RequireOk(SaveModel(WithWeight(1000, 1), folder / "m.onnx", {.external_data = true}));
  for (const rlim_t room : {0, 4000, 7999}) {
    const pid_t child = fork();
    if (child == 0) _exit(SaveWithin(room, [](int) { raise(SIGKILL); }, folder / "m.onnx").raw_code());
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK(WTERMSIG(status) == SIGKILL);
    CHECK(StoredIn(folder / "m.onnx") == 1);
  }
  const int nameless = open(folder.path().c_str(), O_WRONLY | O_TMPFILE, 0600);
  if (nameless < 0) SKIP("this file system has no files without a name");
  close(nameless);
  CHECK(CountFiles(folder) == 2);
}

TEST_CASE("the data of the model that was read is replaced only with that model", "[faults]") {
  const Shell shell;
  RequireOk(SaveModel(WithWeight(1000, 1), shell / "m.onnx", {.external_data = true}));
  fs::rename(shell / "m.onnx", shell / "original.onnx");
  shell.Check({{"original.onnx m.onnx --external-data", 1, {"m.onnx.data\" holds the weights of", "original.onnx"}},
               {"original.onnx m.onnx.data", 1, {"holds the weights of"}},
               {"original.onnx m.onnx"},
               {"original.onnx ./original.onnx --external-data"},
               {"original.onnx ./original.onnx --external-data"}});
  CHECK(StoredIn(shell / "original.onnx") == 1);
}

TEST_CASE("a file that is replaced keeps its permissions", "[faults]") {
  const TemporaryFolder folder;
  const fs::perms private_file = fs::perms::owner_read | fs::perms::owner_write;
  RequireOk(SaveModel(WithWeight(1, 1), folder / "m.onnx"));
  fs::permissions(folder / "m.onnx", private_file);
  RequireOk(SaveModel(WithWeight(1, 2), folder / "m.onnx"));
  CHECK(fs::status(folder / "m.onnx").permissions() == private_file);
}

TEST_CASE("open descriptors are written to, and a closed standard output reaches no file", "[faults]") {
  const Shell shell;
  RequireOk(SaveModel(WithWeight(1000, 1), shell / "m.onnx"));
  shell.Check({{"m.onnx -o /dev/fd/3 3>copy.onnx"},
               {"m.onnx --dump-dir dumps --print-after simplify >&-", 1, {"cannot write to standard output"}}});
  CHECK(StoredIn(shell / "copy.onnx") == 1);
  CHECK(shell.Read("dumps/weights.data").size() == 4000);
}

}  // namespace
}  // namespace graphopt::testing
