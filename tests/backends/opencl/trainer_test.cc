// Whole training steps, held against the oneDNN backend.
#include "graphopt/lowering/trainer.h"

#include <cmath>

#include "graphopt/backends/onednn.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

constexpr std::string_view kVgg = R"(
  g (float[3,2,6,7] images, int64[3] labels, float[5,2,3,3] w1, float[5] scale, float[5] shift, float[6,5,3,3] w2,
     float[6] b2, float[9,24] w3, float[9] b3) => (float loss)
  <float[5] mean = {0,0,0,0,0}, float[5] variance = {1,1,1,1,1}, float ratio = {0.3}, bool on = {1}> {
    c1 = Conv<pads=[1,1,1,1]>(images, w1)
    n1, new_mean, new_variance = BatchNormalization<training_mode=1>(c1, scale, shift, mean, variance)
    r1 = Relu(n1)
    d1 = Dropout(r1, ratio, on)
    p1 = MaxPool<kernel_shape=[2,2],strides=[2,2]>(d1)
    c2 = Conv<pads=[1,1,1,1]>(p1, w2, b2)
    r2 = Relu(c2)
    p2 = AveragePool<kernel_shape=[2,2]>(r2)
    flat = Flatten(p2)
    d2 = Dropout(flat, ratio, on)
    logits = Gemm<transB=1>(d2, w3, b3)
    loss = SoftmaxCrossEntropyLoss(logits, labels)
  })";

constexpr std::string_view kTransformer = R"(
  g (int64[2,5] tokens, int64[10] labels, float[9,6] w_tokens, float[5,6] w_places, float[6] scale, float[6] shift,
     float[6,18] w_qkv, float[6,7] w_up, float[7] b_up, float[7,6] w_down) => (float loss)
  <int64[4] apart = {2,5,2,9}, int64[3] together = {2,5,6}, int64[2] rows = {10,6}> {
    words = Gather(w_tokens, tokens)
    x = Add(words, w_places)
    normal = LayerNormalization(x, scale, shift)
    qkv = MatMul(normal, w_qkv)
    split = Reshape(qkv, apart)
    heads = Transpose<perm=[0,2,1,3]>(split)
    q, k, v = Split<axis=3,num_outputs=3>(heads)
    attended = Attention<is_causal=1>(q, k, v)
    beside = Transpose<perm=[0,2,1,3]>(attended)
    mixed = Reshape(beside, together)
    h = Add(x, mixed)
    up = MatMul(h, w_up)
    biased = Add(up, b_up)
    active = Gelu(biased)
    down = MatMul(active, w_down)
    out = Add(h, down)
    flat = Reshape(out, rows)
    logits = Gemm<transB=1>(flat, w_tokens)
    loss = SoftmaxCrossEntropyLoss(logits, labels)
  })";

// The first two inputs are the batch, and the others get seeded defaults and are trained.
void CheckTrainsAlike(std::string_view text, const Operator& optimizer, Shaped shape) {
  Model model = Parse(text);
  TrainOptions options{optimizer, 0.01F};
  std::vector<Datum> inputs = ValueOf(SampleInputs(model, {1, 2, 7}));
  for (const Value* input : model.graph->inputs().subspan(2)) {
    const Tensor sample = std::get<Tensor>(std::exchange(inputs[input->index()], {}));
    std::vector<double> values = sample.ToDoubles();
    for (double& value : values) value /= 4;
    model.defaults[input->name()] = Tensor::FromDoubles(sample.dtype(), sample.sizes(), values);
    options.trainable.push_back(input->name());
  }
  Trainer expected = ValueOf(Trainer::Create(model, OnednnBackend({1}), options));
  Trainer actual = ValueOf(Trainer::Create(model, OpenClShaped(shape), options, {.allow_fallback = false}));
  const Checkpoint start = ValueOf(expected.TakeCheckpoint());
  for (int step = 0; step < 3; ++step) {
    INFO(optimizer.name() << ", step " << step);
    const double loss = ValueOf(expected.Step(inputs));
    CHECK(std::abs(ValueOf(actual.Step(inputs)) - loss) < 1e-5 * loss);
  }
  const Checkpoint wanted = ValueOf(expected.TakeCheckpoint());
  const Checkpoint got = ValueOf(actual.TakeCheckpoint());
  REQUIRE(got.tensors.size() == wanted.tensors.size());
  for (size_t i = 0; i < wanted.tensors.size(); ++i) {
    const auto& [name, tensor] = wanted.tensors[i];
    const std::string mismatch = Compare(got.tensors[i].second, tensor, {1e-4, 1e-6}).mismatch;
    INFO(name << ": " << mismatch);
    CHECK(mismatch.empty());
    CHECK(tensor != start.tensors[i].second);
  }
}

TEST_CASE("a VGG with dropout trains on OpenCL as it does on oneDNN", "[opencl][trainer]") {
  CheckTrainsAlike(kVgg, ops::Adam{.epsilon = 1e-3F}, Shaped::kLikeGpu);
  CheckTrainsAlike(kVgg, ops::Momentum{}, Shaped::kLikeCpu);
}

// The large epsilon keeps Adam from making a full step of a gradient that is only a rounding error.
TEST_CASE("a transformer trains on OpenCL as it does on oneDNN", "[opencl][trainer]") {
  CheckTrainsAlike(kTransformer, ops::AdamW{{.weight_decay = 0.1F, .epsilon = 1e-3F}}, Shaped::kLikeGpu);
}

}  // namespace
}  // namespace graphopt::testing
