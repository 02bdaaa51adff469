// What users stored with any release still opens.
#include <catch2/catch_approx.hpp>
#include <nlohmann/json.hpp>

#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

namespace fs = std::filesystem;

TEST_CASE("the dumps, rule files and checkpoints of each release open whole", "[stored]") {
  const fs::path stored = SourceRoot() / "tests/stored";
  int releases = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(stored)) {
    const fs::path& folder = entry.path();
    if (!fs::exists(folder / "model.onnxtxt")) continue;
    INFO(folder);
    ++releases;
    const Shell shell;
    fs::copy(folder, shell / "", fs::copy_options::recursive);
    fs::copy(stored / "data", shell / "data");

    // The loss is the sum of the 512 weights, which are 1, 2, 3 and 4 in turn.
    shell.Check({{"run dump/000-input.onnxtxt --input x=data/x.npy", 0, {"1280"}},
                 {"run dump/001-simplify.onnxtxt --input x=data/x.npy", 0, {"1280"}},
                 {"model.onnxtxt --rules my.rules --verify", 0, {"inner-product"}}});

    // Under a constant gradient Adam moves each weight by the rate at each step, if it has not lost its averages.
    const Outcome outcome =
        shell.Run("train model.onnxtxt --data-dir data --steps 4 --resume adam.ckpt -o t.onnx --json");
    INFO(outcome.error);
    REQUIRE(outcome.status == 0);
    const std::vector<double> losses = nlohmann::json::parse(outcome.out).at("losses");
    REQUIRE(losses.size() == 2);
    CHECK(losses[0] == Catch::Approx(1280 - 512 * 2 * 0.125));
    CHECK(losses[1] == Catch::Approx(1280 - 512 * 3 * 0.125));
  }
  CHECK(releases > 0);
}

}  // namespace
}  // namespace graphopt::testing
