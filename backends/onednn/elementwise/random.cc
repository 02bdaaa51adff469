// The ops that draw random numbers, which give the draws of the reference.
#include "ir/ops/math/random.h"

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "ir/types/numeric.h"

namespace graphopt::onednn {
namespace {

// A draw takes about as long as moving this many bytes.
constexpr int64_t kBytesPerDraw = 64;

absl::Status GivesFloats(const Node& node) {
  const DType dtype = node.result()->type().dtype;
  return dtype == DType::kFloat32 ? absl::OkStatus() : Unsupported("there is no kernel for ", Name(dtype));
}

absl::Status TakesFloats(const Node& node) {
  const DType dtype = node.operand(0)->type().dtype;
  return dtype == DType::kFloat32 ? absl::OkStatus() : Unsupported("there is no kernel for ", Name(dtype));
}

// The operand only gives its shape.
NodeLayouts RandomLayouts(const Node& node) {
  return node.operand(0) ? NodeLayouts{{node.operand(0)->layout()}} : NodeLayouts{};
}

// These write the draws from `begin`, which is even, to `end`.
void FillWithDraws(const ops::NormalDistribution& normal, const ops::Draws& draws, int64_t begin, int64_t end,
                   float* result) {
  for (int64_t i = begin; i < end; i += 2) {
    const auto [even, odd] = draws.NormalPair<float>(i / 2);
    result[i] = normal.mean + normal.scale * even;
    if (i + 1 < end) result[i + 1] = normal.mean + normal.scale * odd;
  }
}

void FillWithDraws(const ops::UniformDistribution& uniform, const ops::Draws& draws, int64_t begin, int64_t end,
                   float* result) {
  for (int64_t i = begin; i < end; ++i) result[i] = static_cast<float>(uniform.Draw(draws, i, DType::kFloat32));
}

template <typename Op>
KernelRow RandomRow() {
  const auto compile = [](const Node& node, const CompileContext& context) {
    const int64_t count = CountOf(node.result());
    const auto run = [count, op = *node.As<Op>(),
                      threads = ThreadsFor(count * kBytesPerDraw, context.threads)](const Buffers& buffers) {
      const ops::Draws draws(op.seed);
      ParallelFor(threads, CeilDiv(count, 2), [&](int64_t begin, int64_t end, int /*thread*/) {
        FillWithDraws(op.distribution, draws, 2 * begin, std::min(2 * end, count), buffers.result());
      });
      return absl::OkStatus();
    };
    return Kernel{.implementation = "random", .run = run, .unread = {0}};
  };
  return {Ops<Op>(), GivesFloats, RandomLayouts, compile};
}

Kernel CompileBernoulli(const Node& node, const CompileContext& context) {
  const int64_t count = CountOf(node.result());
  const auto run = [count, seed = node.As<ops::Bernoulli>()->seed, dtype = node.result()->type().dtype,
                    threads = ThreadsFor(count * kBytesPerDraw, context.threads)](const Buffers& buffers) {
    const ops::Draws draws(seed);
    ParallelFor(threads, count, [&](int64_t begin, int64_t end, int /*thread*/) {
      std::array<int64_t, 256> outcomes;
      for (int64_t first = begin; first < end; first += std::ssize(outcomes)) {
        const int64_t some = std::min(std::ssize(outcomes), end - first);
        for (int64_t i = 0; i < some; ++i)
          outcomes[i] = draws.Uniform(first + i) < buffers.operand(0)[first + i] ? 1 : 0;
        StoreElements(dtype, outcomes.data(), some, buffers.result<char>() + first * ElementSize(dtype));
      }
    });
    return absl::OkStatus();
  };
  return {"random", run};
}

Kernel CompileMultinomial(const Node& node, const CompileContext& /*context*/) {
  const ops::Multinomial& op = *node.As<ops::Multinomial>();
  const Sizes sizes = SizesOf(node.operand(0));
  const auto run = [&node, op, rows = sizes[0], classes = sizes[1]](const Buffers& buffers) {
    const ops::Draws draws(op.seed);
    const absl::Span<double> elements(static_cast<double*>(buffers.scratch), classes);
    auto* const samples = static_cast<int64_t*>(buffers.scratch) + classes;
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(buffers.operand(0) + row * classes, classes, elements.begin());
      const absl::Status status = op.Sample(draws, row, elements, samples);
      if (!status.ok()) return WithContext(node.Describe(), status);
      StoreElements(op.dtype, samples, op.sample_size,
                    buffers.result<char>() + row * op.sample_size * ElementSize(op.dtype));
    }
    return absl::OkStatus();
  };
  return {"random", run, (sizes[1] + op.sample_size) * int64_t{sizeof(double)}};
}

}  // namespace

KernelFamily RandomKernels() {
  return {RandomRow<ops::Random<ops::NormalDistribution, false>>(),
          RandomRow<ops::Random<ops::NormalDistribution, true>>(),
          RandomRow<ops::Random<ops::UniformDistribution, false>>(),
          RandomRow<ops::Random<ops::UniformDistribution, true>>(),
          {Ops<ops::Bernoulli>(), TakesFloats, nullptr, CompileBernoulli},
          {Ops<ops::Multinomial>(), TakesFloats, nullptr, CompileMultinomial}};
}

}  // namespace graphopt::onednn
