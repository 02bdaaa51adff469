#include "backends/onednn/movement/channel_shuffle.h"

#include <algorithm>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/conv/channels.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"

namespace graphopt::onednn {
namespace {

constexpr const char* kName = "fuse-channel-shuffle";
constexpr const char* kDescription = "Joining two images, shuffling their channels and splitting them is one copy.";

// Whether transposing an image that is reshaped to `grouped` makes [batch, 2, channels, ...] [batch, channels, 2, ...].
bool SwapsHalvesInward(const Dims& image, const Dims& grouped, const Sizes& perm) {
  Sizes swap = AllAxes(std::ssize(perm));
  const int64_t axis = std::ranges::mismatch(swap, perm).in1 - swap.begin();
  if (axis + 1 >= std::ssize(perm)) return false;
  std::swap(swap[axis], swap[axis + 1]);
  return swap == perm && Product({grouped.begin(), grouped.begin() + axis}) == image[0] && grouped[axis] == 2 &&
         grouped[axis + 1] == image[1];
}

Rule FuseShuffle() {
  const Pattern first = Any(), second = Any(), joined = Op<ops::Concat>(first, second).UsedOnce();
  const Pattern grouped = Op<ops::Reshape>(joined).UsedOnce(), swapped = Op<ops::Transpose>(grouped).UsedOnce();
  const Pattern shuffled = Op<ops::Reshape>(swapped);
  return {kName, kDescription, shuffled, [=](const Match& m, Builder& b) -> Rewrite {
            const Dims& image = m.type(first).dims();
            if (m.node(joined).num_operands() != 2 || m.attrs<ops::Concat>(joined).axis != 1 ||
                m.type(second).dims() != image || m.type(first).dtype != DType::kFloat32 || IsEmpty(m[first]) ||
                !image[1].is_static()) {
              return Refuse("it joins no two float images of one shape");
            }
            if (m.type(shuffled).dims() != m.type(joined).dims() ||
                !SwapsHalvesInward(image, m.type(grouped).dims(), m.attrs<ops::Transpose>(swapped).perm)) {
              return Refuse("it does not take their channels in turn");
            }
            return b.Add(ChannelShuffle{{2 * image[1].value()}}, m[first], m[second]);
          }};
}

Rule FuseSplit() {
  const Pattern first = Any(), second = Any(), shuffled = Op<ChannelShuffle>(first, second).UsedOnce();
  return {kName, kDescription, Pattern::OfOps(Ops<ops::Split>(), {shuffled}),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.node(shuffled).num_results() > 1) return Refuse("it is split already");
            if (m.root().As<ops::Split>()->axis != 1) return Refuse("it splits another axis");
            ChannelShuffle op;
            for (const Value* part : m.root().results()) {
              const Dim& channels = part->type().dim(1);
              op.parts.push_back(channels.is_static() ? channels.value() : 0);
            }
            if (std::ranges::any_of(op.parts, [](int64_t part) { return part == 0 || part % 2 != 0; }))
              return Refuse("a part is not made of pairs");
            return b.AddNode({op, {m[first], m[second]}, m.root().num_results()});
          }};
}

NodeLayouts ShuffleLayouts(const Node& node) {
  const Layout layout = ChannelsLast(node.result()->type().rank());
  return {{layout, layout}, std::vector<Layout>(node.num_results(), layout)};
}

absl::StatusOr<Kernel> CompileShuffle(const Node& node, const CompileContext& context) {
  const int64_t channels = SizesOf(node.operand(0))[1];
  const int64_t pixels = CountOf(node.operand(0)) / channels;
  const int threads = ThreadsFor(4 * pixels * channels * int64_t{sizeof(float)}, context.threads);
  const auto run = [=, parts = node.As<ChannelShuffle>()->parts](const Buffers& buffers) {
    ParallelFor(threads, pixels, [&](int64_t begin, int64_t end, int) {
      int64_t from = begin * channels;
      for (int i = 0; i < std::ssize(parts); from += parts[i++] / 2) {
        InterleaveChannels(buffers.operand(0) + from, buffers.operand(1) + from, channels, end - begin, parts[i] / 2,
                           buffers.result(i) + begin * parts[i]);
      }
    });
    return absl::OkStatus();
  };
  return Kernel{"shuffle", run};
}

}  // namespace

absl::Status ChannelShuffle::Infer(InferContext& c) const {
  std::vector<Type> types;
  for (const int64_t part : parts) {
    Dims dims = c.dims(0);
    dims[1] = part;
    types.push_back({c.dtype(0), std::move(dims)});
  }
  return c.YieldAll(std::move(types));
}

absl::StatusOr<Values> ChannelShuffle::Decompose(const Node& node, Builder& b) const {
  const auto with_pair_axis = [&](int operand) { return b.Add(ops::Unsqueeze{}, node.operand(operand), b.Ints({2})); };
  Value* shape = b.Add(ops::Shape{}, b.Add(ops::Concat{1}, node.operand(0), node.operand(1)));
  Value* shuffled =
      b.Add(ops::Reshape{.allowzero = true}, b.Add(ops::Concat{2}, with_pair_axis(0), with_pair_axis(1)), shape);
  return b.AddNode({ops::Split{1}, {shuffled, b.Ints(parts)}, node.num_results()});
}

Rules ChannelShuffleRules() { return {FuseShuffle(), FuseSplit()}; }

KernelFamily ChannelShuffleKernels() { return {{Ops<ChannelShuffle>(), NeedsFloat, ShuffleLayouts, CompileShuffle}}; }

}  // namespace graphopt::onednn
