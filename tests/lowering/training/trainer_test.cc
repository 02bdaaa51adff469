#include "graphopt/lowering/trainer.h"

#include <algorithm>
#include <cmath>

#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/normalization.h"
#include "ir/support/files.h"
#include "passes/checking/compare.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// The gradient is 2 * (w - x).
constexpr std::string_view kDistance = R"(
  g (float[2] x) => (float loss) <float[2] w = {1, -2}> {
    gap = Sub(w, x)
    loss = ReduceSumSquare<keepdims = 0>(gap)
  })";

// Both statistics start from one initializer, as they may after an exporter has merged equal ones.
constexpr std::string_view kLayers = R"(
  g (float[n,2] x) => (float loss, float[n,2] y)
  <float[2] scale = {1, 2}, float[2] bias = {0.5, 0}, float[2] ones = {1, 1}, float ratio = {0.25}, bool on = {1}> {
    mean = Identity(ones)
    h, new_mean, new_variance = BatchNormalization<training_mode = 1, momentum = 0.75>(x, scale, bias, mean, ones)
    y = Dropout(h, ratio, on)
    loss = ReduceSumSquare<keepdims = 0>(y)
  })";

Datum Floats(Sizes sizes, const std::vector<float>& values) { return Tensor::Of(std::move(sizes), values); }
Datum Batch() { return Floats({4, 2}, {1, 0, 3, 4, 1, 8, 3, 12}); }

Trainer MakeTrainer(std::string_view text, const TrainOptions& options) {
  return ValueOf(Trainer::Create(Parse(text), OnednnBackend({1}), options));
}

std::vector<double> Train(Trainer& trainer, const Datum& batch, int steps) {
  std::vector<double> losses(steps);
  for (double& loss : losses) loss = ValueOf(trainer.Step({batch}));
  return losses;
}

const Node& FirstNode(const Model& model) {
  const auto nodes = model.graph->nodes();
  return *std::ranges::find_if(nodes, [](const Node& node) { return node.num_operands() > 0; });
}

void CheckClose(const Datum& actual, const Datum& expected) {
  const std::string mismatch = Compare(actual, expected, {1e-5, 1e-6}).mismatch;
  INFO(mismatch);
  CHECK(mismatch.empty());
}

TEST_CASE("three steps of each optimizer end where PyTorch's do", "[trainer]") {
  // From torch.optim with lr=0.1, and a weight decay of 0.5.
  const std::pair<Operator, std::vector<float>> cases[] = {
      {ops::Sgd{0.5F}, {0.653125F, 0.54375F}},
      {ops::Momentum{0.5F}, {0.329125F, 2.91975F}},
      {ops::Adam{0.5F}, {0.7035416F, -1.700246F}},
      {ops::AdamW{{0.5F}}, {0.5823221F, -1.429957F}},
  };
  for (const auto& [optimizer, expected] : cases) {
    for (const auto& backend : {OnednnBackend({2}), ReferenceBackend()}) {
      INFO(optimizer.name() << " on " << backend->name());
      Trainer trainer = ValueOf(Trainer::Create(Parse(kDistance), backend, {optimizer, 0.1F}));
      CHECK(Train(trainer, Floats({2}, {0.5, 3}), 3).front() == 25.25);
      const Model trained = ValueOf(trainer.TrainedModel());
      CHECK(FirstNode(trained).operand(0)->name() == "w");
      CheckClose(*FirstNode(trained).operand(0)->constant(), Floats({2}, expected));
    }
  }
}

TEST_CASE("the trained model has its running statistics, and nothing of training mode", "[trainer]") {
  Trainer trainer = MakeTrainer(kLayers, {.loss = "loss"});
  Train(trainer, Batch(), 2);
  CHECK(trainer.num_parameters() == 4);
  const Model trained = ValueOf(ModelFromBytes(ValueOf(ModelToBytes(ValueOf(trainer.TrainedModel())))));
  CHECK(trained.graph->inputs().size() == 1);
  CHECK(trained.graph->output_names() == std::vector<std::string>{"loss", "y"});
  CHECK(OpNames(*trained.graph) == "BatchNormalization ReduceSumSquare");
  const Node& norm = FirstNode(trained);
  REQUIRE(norm.Is<ops::BatchNormalization>());
  // 9/16 of the first value, and 7/16 of the batch's: its means are 2 and 6, and its variances 1 and 20.
  CheckClose(*norm.operand(3)->constant(), Floats({2}, {23.0F / 16, 51.0F / 16}));
  CheckClose(*norm.operand(4)->constant(), Floats({2}, {1, 149.0F / 16}));
}

TEST_CASE("a weight that is an input with a default stays one, and only chosen weights move", "[trainer]") {
  const std::string_view text = R"(
    g (float[2] x, double[2] w) => (double[2] y) <double[2] w = {1, 2}, double[2] frozen = {3, 4}> {
      wide = Cast<to = 11>(x)
      product = Mul(wide, w)
      y = Add(product, frozen)
      total = ReduceSum<keepdims = 0>(y)
    })";
  Trainer trainer = MakeTrainer(text, {ops::Sgd{}, 0.5F, "total", {"w"}});
  const Datum x = Floats({2}, {2, -2});
  CheckFails(trainer.Step({x, Tensor::Of<double>({2}, {0, 0})}).status(), "is being trained");
  CHECK(ValueOf(trainer.Step({x, {}})) == 5);
  const Model trained = ValueOf(trainer.TrainedModel());
  CHECK(trained.graph->output_names() == std::vector<std::string>{"y"});
  CheckClose(ValueOf(Interpret(*trained.graph, {x, trained.defaults.at("w")}))[0], Tensor::Of<double>({2}, {3, -2}));
}

TEST_CASE("the training modes of an old opset are left too", "[trainer]") {
  const Model model = Parse(R"(
    g (float[4,2] x) => (float loss) <float[2] scale = {1, 2}, float[2] zeros = {0, 0}, float[2] ones = {1, 1}> {
      h, mean, variance, a, b = BatchNormalization<momentum = 0.5>(x, scale, zeros, zeros, ones)
      y = Dropout<ratio = 0.5>(h)
      loss = ReduceSumSquare<keepdims = 0>(y)
    })",
                            6);
  Trainer trainer = ValueOf(Trainer::Create(model, OnednnBackend({1})));
  Train(trainer, Batch(), 1);
  const Model trained = ValueOf(ModelFromBytes(ValueOf(ModelToBytes(ValueOf(trainer.TrainedModel())))));
  CHECK(OpNames(*trained.graph) == "BatchNormalization ReduceSumSquare");
  CheckClose(*FirstNode(trained).operand(3)->constant(), Floats({2}, {1, 3}));
}

TEST_CASE("Dropout follows a mode that is an input, and its mask is that of its result", "[trainer]") {
  // The loss counts the elements that are dropped, and those whose mask disagrees count a thousand times.
  Trainer trainer = MakeTrainer(R"(
    g (float[1000] x, bool mode) => (float loss) <float w = {1}, float ratio = {0.25}, float many = {1000}> {
      scaled = Mul(x, w)
      y, mask = Dropout(scaled, ratio, mode)
      kept = Cast<to = 1>(mask)
      sign = Sign(y)
      gap = Sub(sign, kept)
      wrong = Mul(gap, many)
      dropped = Sub(scaled, kept)
      both = Add(wrong, dropped)
      loss = ReduceL1<keepdims = 0>(both)
    })",
                                {.learning_rate = 0, .trainable = {"w"}});
  const Datum ones = Floats({1000}, std::vector<float>(1000, 1));
  CHECK(ValueOf(trainer.Step({ones, Tensor::Scalar(DType::kBool, 0)})) == 0);
  CHECK(std::abs(ValueOf(trainer.Step({ones, Tensor::Scalar(DType::kBool, 1)})) - 250) < 50);
}

TEST_CASE("Dropout differs from step to step and from seed to seed", "[trainer]") {
  const auto losses = [](int64_t seed) {
    Trainer trainer = MakeTrainer(kLayers, {.learning_rate = 0, .loss = "loss", .seed = seed});
    return Train(trainer, Batch(), 8);
  };
  const std::vector<double> first = losses(1);
  CHECK(first == losses(1));
  CHECK(first != losses(2));
  CHECK(std::ranges::min(first) < std::ranges::max(first));
}

TEST_CASE("a run that resumes from a checkpoint goes on exactly", "[trainer]") {
  const TemporaryFolder folder;
  Trainer whole = MakeTrainer(kLayers, {ops::AdamW{}, 0.05F, "loss"});
  Train(whole, Batch(), 3);
  RequireOk(SaveCheckpoint(ValueOf(whole.TakeCheckpoint()), folder / "c"));
  Trainer resumed = MakeTrainer(kLayers, {.optimizer = ops::AdamW{}, .loss = "loss"});
  RequireOk(resumed.Resume(ValueOf(LoadCheckpoint(folder / "c"))));
  CHECK(resumed.num_steps() == 3);
  CHECK(Train(resumed, Batch(), 4) == Train(whole, Batch(), 4));
  CHECK(ValueOf(ModelToBytes(ValueOf(resumed.TrainedModel()))) == ValueOf(ModelToBytes(ValueOf(whole.TrainedModel()))));
}

TEST_CASE("a checkpoint that is damaged, newer or of another run is refused", "[trainer]") {
  const TemporaryFolder folder;
  const Checkpoint checkpoint = ValueOf(MakeTrainer(kLayers, {.loss = "loss"}).TakeCheckpoint());
  RequireOk(SaveCheckpoint(checkpoint, folder / "good"));
  const std::string good(ValueOf(ReadFile(folder / "good")).view);
  auto try_bytes = [&, count = 0](const std::string& bytes) mutable {
    RequireOk(WriteFile(folder / absl::StrCat(++count), bytes));
    return LoadCheckpoint(folder / absl::StrCat(count)).status();
  };
  CheckFails(try_bytes("a text"), "no checkpoint");
  CheckFails(try_bytes(std::string(good).replace(8, 1, "\2")), "format version 2");
  for (size_t at = 16; at < good.size(); at += 13) {
    CheckFails(try_bytes(good.substr(0, at)), "damaged");
    CheckFails(try_bytes(std::string(good).replace(at, 1, 1, static_cast<char>(~good[at]))), "damaged");
  }

  CheckFails(MakeTrainer(kDistance, {}).Resume(checkpoint), "has the model");
  CheckFails(MakeTrainer(kLayers, {.optimizer = ops::Sgd{}, .loss = "loss"}).Resume(checkpoint),
             "the optimizer \"Adam(");
  CheckFails(MakeTrainer(kLayers, {.loss = "loss", .seed = 1}).Resume(checkpoint), "the seed \"0\"");
  Trainer with_data = MakeTrainer(kLayers, {.loss = "loss"});
  with_data.DescribeData("other");
  CheckFails(with_data.Resume(checkpoint), "has no data");
  CheckFails(MakeTrainer(kLayers, {.loss = "loss", .trainable = {"bias"}}).Resume(checkpoint), "8 tensors");
}

TEST_CASE("nothing is saved once a number is not finite, until a checkpoint is resumed", "[trainer]") {
  Trainer trainer = MakeTrainer(kDistance, {ops::Sgd{}});
  const Datum batch = Floats({2}, {0, 0});
  const Checkpoint start = ValueOf(trainer.TakeCheckpoint());
  CheckFails(trainer.Step({Floats({2}, {0, NAN})}).status(), "the loss of step 1 is not finite");
  CHECK(absl::IsOutOfRange(trainer.Step({batch}).status()));
  CHECK(absl::IsOutOfRange(trainer.TakeCheckpoint().status()));

  RequireOk(trainer.Resume(start));
  trainer.set_learning_rate(3e38F);
  CHECK(ValueOf(trainer.Step({batch})) == 5);
  CheckFails(trainer.TakeCheckpoint().status(), "\"w\" is not finite after step 1");
  CHECK(absl::IsOutOfRange(trainer.TrainedModel().status()));
}

}  // namespace
}  // namespace graphopt::testing
