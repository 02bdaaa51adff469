#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "graphopt/ir/onnx.h"
#include "ir/onnx/encoding/data_set.h"
#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

using Losses = std::vector<double>;

// At a learning rate of 0, the loss is the sum of the batch.
constexpr std::string_view kSum = R"(
  g (float[n] x) => (float loss) <float w = {1}> {
    y = Mul(x, w)
    loss = ReduceSum<keepdims = 0>(y)
  })";

constexpr std::string_view kNoisy = R"(
  g (float[n] x) => (float loss) <float w = {1}, float ratio = {0.25}, bool on = {1}> {
    kept = Dropout(x, ratio, on)
    y = Mul(kept, w)
    gap = Sub(y, x)
    loss = ReduceSumSquare<keepdims = 0>(gap)
  })";

void WriteNpy(const Shell& shell, const std::string& name, const std::vector<float>& values,
              std::string_view descr = "<f4") {
  std::filesystem::create_directories((shell / name).parent_path());
  const std::string header =
      absl::StrFormat("{'descr': '%s', 'fortran_order': False, 'shape': (%d,), }\n", descr, values.size());
  shell.Write(name, absl::StrCat(std::string_view("\x93NUMPY\1\0", 8), std::string{static_cast<char>(header.size()), 0},
                                 header, Tensor::Of({std::ssize(values)}, values).bytes()));
}

// Holds m.onnx, and five samples in data.
class Training : public Shell {
 public:
  explicit Training(std::string_view model) {
    WriteModel("m.onnx", model);
    WriteNpy(*this, "data/x.npy", {1, 2, 4, 8, 16});
  }

  Losses Train(const std::string& arguments) const {
    const Outcome outcome = Run("train m.onnx --json --threads 1 " + arguments);
    INFO(arguments << "\n" << outcome.error);
    REQUIRE(outcome.status == 0);
    const nlohmann::json report = nlohmann::json::parse(outcome.out);
    CHECK(report.at("median_step_ms") > 0);
    return report.at("losses");
  }

  // Sends SIGINT once the first step is shown, and returns the wait status.
  int Interrupt(const std::string& arguments) const {
    const auto binary = std::filesystem::read_symlink("/proc/self/exe").replace_filename("graph-opt");
    const std::string command = absl::StrCat(R"(cd "$1" && exec "$0" train m.onnx --threads 1 2>.error )", arguments);
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      dup2(ends[1], STDOUT_FILENO);
      execl("/bin/sh", "sh", "-c", command.c_str(), binary.c_str(), (*this / "").c_str(), nullptr);
      _exit(127);
    }
    close(ends[1]);
    int lines = 0;
    for (char byte = 0; read(ends[0], &byte, 1) == 1;) {
      if (byte == '\n' && ++lines == 2) kill(child, SIGINT);
    }
    close(ends[0]);
    int status = 0;
    waitpid(child, &status, 0);
    return status;
  }
};

TEST_CASE("train cuts arrays into batches, and takes folders in turn", "[train]") {
  const Training shell(kSum);
  const std::string frozen = "-o out.onnx --lr 0 --data-dir ";
  CHECK(shell.Train(frozen + "data --batch-size 2 --steps 4") == Losses{3, 12, 16, 3});
  CHECK(shell.Train(frozen + "data --input-shape x:2 --epochs 2") == Losses{3, 12, 3, 12});

  const Losses shuffled = shell.Train(frozen + "data --batch-size 1 --epochs 2 --shuffle");
  const Losses samples = {1, 2, 4, 8, 16};
  CHECK(std::is_permutation(samples.begin(), samples.end(), shuffled.begin()));
  CHECK(std::is_permutation(samples.begin(), samples.end(), shuffled.begin() + 5));
  CHECK_FALSE(std::equal(shuffled.begin(), shuffled.begin() + 5, shuffled.begin() + 5));

  for (const int number : {2, 10}) {
    const Datum batch = Tensor::Of({number}, std::vector<float>(number, 1));
    RequireOk(WriteInputFiles(shell / absl::StrCat("sets/test_data_set_", number), Parse(kSum), {batch}));
  }
  CHECK(shell.Train(frozen + "sets --steps 3") == Losses{2, 10, 2});
  CHECK_FALSE(shell.Has("out.onnx.ckpt"));
}

TEST_CASE("train shows its progress, and writes a model that has learned", "[train]") {
  const Training shell(kSum);
  shell.Check({
      {"train m.onnx --data-dir data --batch-size 5 --optimizer sgd --lr 0.5 --steps 2 -o out.onnx --profile",
       0,
       {"5 samples in batches of 5", "step 1/2 loss 31\n", "step 2/2 loss -449.5\n", "Wrote \"out.onnx\"", "Sgd"}},
      {"run out.onnx --input x=data/x.npy", 0, {"-930"}},
  });
}

TEST_CASE("train says what is wrong with its flags and its data", "[train]") {
  const Training shell(kSum);
  shell.WriteModel("two.onnx", R"(
    g (float[4] x, float[4] y) => (float loss) <float w = {1}> {
      z = Sum(x, y, w)
      loss = ReduceSum<keepdims = 0>(z)
    })");
  WriteNpy(shell, "uneven/x.npy", {1, 2, 3, 4, 5});
  WriteNpy(shell, "uneven/y.npy", {1, 2, 3, 4, 5, 6});
  WriteNpy(shell, "few/x.npy", {1, 2});
  WriteNpy(shell, "few/y.npy", {1, 2});
  std::filesystem::create_directories(shell / "empty/test_data_set_0");
  const std::string train = "train m.onnx -o out.onnx --data-dir ";
  shell.Check({
      {"train m.onnx -o out.onnx", 2, {"--data-dir"}},
      {"train m.onnx --data-dir data", 2, {"-o"}},
      {train + "data --optimizer lion", 2, {"\"lion\"", "adamw"}},
      {train + "data --lr fast", 2, {"--lr", "\"fast\""}},
      {train + "data --beta1 1", 2, {"less than 1"}},
      {train + "data --optimizer sgd --beta1 0.5", 2, {"does not apply"}},
      {train + "data --checkpoint m.onnx", 2, {"would replace"}},
      {train + "data", 1, {"--batch-size"}},
      {train + "missing", 1, {"\"missing\" is no folder"}},
      {train + "data --criterion hinge", 2, {"\"hinge\"", "bce"}},
      {train + "data --criterion mse --loss loss", 2, {"--prediction"}},
      {train + "data --criterion mse", 1, {"leave out --criterion"}},
      {train + "data --schedule step", 2, {"\"step\"", "cosine"}},
      {train + "data --clip-norm 0", 2, {"above 0"}},
      {train + "data --wrt fc.*", 1, {"\"fc.*\"", "patterns"}},
      {train + "empty", 1, {"test_data_set_0", "input \"x\""}},
      {train + "empty --batch-size 2", 1, {"leave out --batch-size"}},
      {train + "data --batch-size 1 --resume m.onnx", 1, {"no checkpoint"}},
      {"train m.onnx --data-dir data --batch-size 1 -o missing/out.onnx", 1, {"cannot write"}},
      {"train two.onnx -o out.onnx --data-dir data", 1, {"no \"y.npy\""}},
      {"train two.onnx -o out.onnx --data-dir uneven", 1, {"6 samples", "has 5"}},
      {"train two.onnx -o out.onnx --data-dir uneven --batch-size 2", 1, {"--batch-size 4"}},
      {"train two.onnx -o out.onnx --data-dir few", 1, {"do not fill one batch"}},
  });
  CHECK_FALSE(shell.Has("out.onnx"));
}

TEST_CASE("train resumes exactly, in the middle of a shuffled epoch", "[train]") {
  const Training shell(kNoisy);
  const std::string data = "--data-dir data --batch-size 2 --shuffle --seed 7 ";
  const Losses whole = shell.Train(data + "--lr 0.1 --steps 9 -o whole.onnx");
  Losses parts = shell.Train(data + "--lr 0.1 --steps 4 -o half.onnx --checkpoint c");
  for (const double loss : shell.Train(data + "--steps 9 -o parts.onnx --resume c")) parts.push_back(loss);
  CHECK(parts == whole);
  CHECK(shell.Read("parts.onnx") == shell.Read("whole.onnx"));
  shell.Check({
      {"train m.onnx -o o.onnx --resume c --steps 3 " + data, 1, {"is at step 4", "--steps"}},
      {"train m.onnx -o o.onnx --resume c --data-dir data --batch-size 3", 1, {"batches of 2, shuffled"}},
  });
}

TEST_CASE("Ctrl-C leaves a checkpoint from which the run goes on", "[train]") {
  const Training shell(kNoisy);
  const std::string data = "--data-dir data --batch-size 2 ";
  const int status = shell.Interrupt(data + "--steps 1000000000 -o out.onnx");
  const std::string message = shell.Read(".error");
  INFO(message);
  REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGINT));
  CHECK(message.ends_with("--resume \"out.onnx.ckpt\"\n"));
  CHECK_FALSE(shell.Has("out.onnx"));

  const std::string rest = absl::StrCat(data, "--steps ", std::stoi(message.substr(message.find("step ") + 5)) + 3);
  CHECK(shell.Train(rest + " -o out.onnx --resume out.onnx.ckpt").size() == 3);
  shell.Train(rest + " -o whole.onnx");
  CHECK(shell.Read("out.onnx") == shell.Read("whole.onnx"));
}

TEST_CASE("a loss that is not finite stops the run, and the checkpoint stays a good one", "[train]") {
  const Training shell(R"(
    g (float[n] x) => (float loss) <float w = {1}> {
      y = Mul(x, w)
      loss = ReduceSumSquare<keepdims = 0>(y)
    })");
  // Each step makes w about 7e7 times as large, so that of step 3 is finite, but too large to be squared.
  const std::string run = "--data-dir data --batch-size 5 --optimizer sgd --steps 9 -o out.onnx ";
  shell.Check({
      {"train m.onnx --lr 1e5 " + run, 1, {"step 4 is not finite", "--lr", "no checkpoint was written"}},
      {"train m.onnx --lr 1e5 --checkpoint-every 1 " + run, 1, {"step 2 is kept in \"out.onnx.ckpt\""}},
  });
  CHECK_FALSE(shell.Has("out.onnx"));
  CHECK(shell.Train(run + "--lr 0.001 --resume out.onnx.ckpt").size() == 7);
}

}  // namespace
}  // namespace graphopt::testing
