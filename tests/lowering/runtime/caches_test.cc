// Caches that a caller hands back.
#include <random>

#include "graphopt/lowering/state.h"
#include "tests/lowering/runtime/compiled.h"

namespace graphopt::testing {
namespace {

// Each takes new keys, a past and where that ends, and gives what attends to them and the present.
constexpr char kJoined[] = R"(g (float[b,2,s,4] x, float[b,2,p,4] past, int64[b] at) => (float[] y, float[] present) {
  k = Tanh(x) present = Concat <axis = 2> (past, k) y = Attention(x, present, present) })";
constexpr char kWithPast[] = R"(g (float[b,2,s,4] x, float[b,2,p,4] past, int64[b] at) => (float[] y, float[] present) {
  k = Tanh(x) y, present = Attention <is_causal = 1> (x, k, k, , past, past) })";
constexpr char kInBranch[] = R"(g (float[b,2,s,4] x, float[b,2,p,4] past, int64[b] at) => (float[] y, float[] present)
    <int64 none = {-1}> {
  least = ReduceMin <keepdims = 0> (at) c = Greater(least, none)
  y, present = If (c) <then_branch = t () => (float[] a, float[] all) {
                         all = Concat <axis = 2> (past, x) a = Attention(x, all, all) },
                       else_branch = e () => (float[] n, float[] m) { n = Neg(x) m = Abs(x) }> })";
constexpr char kScattered[] = R"(g (float[2,2,1,4] x, float[2,2,80,4] past, int64[2] at) => (float[] y, float[] present)
    <int64 one = {1}> {
  k = Tanh(x) present = TensorScatter(past, k, at) count = Add(at, one)
  y = Attention <is_causal = 1> (x, present, present, , , , count) })";

const void* AddressOf(const Tensor& tensor) { return tensor.scattering() ? tensor.scattering()->first : tensor.data(); }

// A tensor of its own with the same elements. Reading `tensor` itself would gather it.
Tensor Snapshot(const Tensor& tensor) {
  Tensor copy = tensor.scattering() ? Tensor::Scattered(tensor.dtype(), tensor.sizes(), *tensor.scattering()) : tensor;
  return Tensor::FromDoubles(tensor.dtype(), tensor.sizes(), copy.ToDoubles());
}

struct Decoder : Compiled {
  explicit Decoder(const char* text) : Compiled(text), is_fixed(text == &kScattered[0]) {}

  Tensor First() const { return {DType::kFloat32, {2, 2, is_fixed ? 80 : 0, 4}}; }
  // Checks the step against the interpreter.
  Tensor Step(const Tensor& past, int64_t at, float flavour = 0) const {
    const Tensor x = Ramp({2, 2, 1, 4}, 0.1F * static_cast<float>(at + 1) + flavour),
                 starts = Tensor::Ints({at, at / 2});
    const std::vector<Datum> expected = ValueOf(Interpret(*model.graph, {x, Snapshot(past), starts}));
    const std::vector<Datum> actual = ValueOf(executable.Run({x, past, starts}));
    CHECK(Compare(actual[0], expected[0], {1e-5, 1e-5}).mismatch.empty());
    CHECK(Compare(Snapshot(std::get<Tensor>(actual[1])), expected[1], {1e-5, 1e-5}).mismatch.empty());
    return std::get<Tensor>(actual[1]);
  }

  bool is_fixed;
};

TEST_CASE("a cache that is handed back is seldom copied", "[caches]") {
  for (const char* text : {kJoined, kWithPast, kInBranch, kScattered}) {
    INFO(text);
    const Decoder decoder(text);
    Tensor cache = decoder.First();
    std::vector<const void*> addresses;
    for (int64_t at = 0; at < 70; ++at) {
      cache = decoder.Step(cache, at);
      CHECK((cache.scattering() != nullptr) == (at > 0));
      addresses.push_back(AddressOf(cache));
    }
    const size_t lag = decoder.is_fixed ? 2 : 1;
    int moves = 0;
    for (size_t at = lag; at < addresses.size(); ++at) moves += addresses[at] != addresses[at - lag];
    CHECK(moves <= 4);
  }
}

TEST_CASE("caches that are held never change, and any of them can be gone on from", "[caches]") {
  for (const char* text : {kJoined, kWithPast, kInBranch, kScattered}) {
    INFO(text);
    const Decoder decoder(text);
    struct Held {
      Tensor cache;
      Tensor snapshot;
      int64_t length;
    };
    std::vector<Held> held = {{decoder.First(), decoder.First(), 0}};
    std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    for (int turn = 0; turn < 150; ++turn) {
      const size_t from = random() % 3 == 0 ? random() % held.size() : held.size() - 1;
      const int64_t length = std::min<int64_t>(held[from].length, 70);
      const Tensor cache = decoder.Step(held[from].cache, length, static_cast<float>(turn));
      held.push_back({cache, Snapshot(cache), length + 1});
      for (const Held& earlier : held) REQUIRE(Snapshot(earlier.cache) == earlier.snapshot);
      if (random() % 4 != 0) held.erase(held.begin() + static_cast<int64_t>(random() % held.size()));
    }
  }
}

TEST_CASE("layers that are alike may have their caches in different places", "[caches]") {
  const Compiled layers(R"(g (float[1,2,s,4] x, float[1,2,p,4] a, float[1,2,p,4] b, float[1,2,p,4] g)
 => (float[] z, float[] c, float[] d, float[] f) {
    c = Concat <axis = 2> (a, x) w = Abs(x) f = Concat <axis = 2> (g, w) nc = Attention(x, c, f) y = Tanh(nc) e = Neg(y) d = Concat <axis = 2> (b, e)
    v = Exp(y) z = Attention(v, d, f) })");
  std::vector<Datum> inputs = {Ramp({1, 2, 1, 4}), Ramp({1, 2, 3, 4}), Ramp({1, 2, 3, 4}, 2), Ramp({1, 2, 3, 4}, 3)};
  for (int turn = 0; turn < 4; ++turn) {
    const std::vector<Datum> outputs = ValueOf(layers.executable.Run(inputs));
    for (Datum& input : inputs) input = Snapshot(std::get<Tensor>(input));
    CHECK(Compare(outputs[0], ValueOf(Interpret(*layers.model.graph, inputs))[0], {1e-5, 1e-5}).mismatch.empty());
    inputs = {inputs[0], outputs[1], Snapshot(std::get<Tensor>(outputs[2])), outputs[3]};
  }
}

TEST_CASE("a state feeds outputs to the next run, and a copy of it goes its own way", "[caches]") {
  const Decoder decoder(kJoined);
  CheckFails(State::Of(decoder.executable, {{"past", "future"}}).status(), "no output " + Quoted("future"));
  State state = ValueOf(State::Of(decoder.executable, {{"past", "present"}}));
  const auto step = [](State& from, float flavour) {
    return from.Run({Ramp({2, 2, 1, 4}, flavour), {}, Tensor::Ints({0, 0})});
  };
  CheckFails(step(state, 1).status(), "was not given");
  RequireOk(state.Set("past", decoder.First()));
  Tensor expected = decoder.First();
  for (int64_t at = 0; at < 3; ++at) {
    RequireOk(step(state, 0.1F * static_cast<float>(at + 1)).status());
    expected = decoder.Step(expected, at);
  }
  State other = state;
  RequireOk(step(other, 9).status());
  RequireOk(step(state, 0.1F * 4).status());
  CHECK(ValueOf(state.Get("past")) == decoder.Step(expected, 3));
  CHECK(ValueOf(other.Get("past")) != ValueOf(state.Get("past")));
}

}  // namespace
}  // namespace graphopt::testing
