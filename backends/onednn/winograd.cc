// 3x3 convolutions with a quarter of the multiplications. Each thread takes a block of tiles, transforms their patches,
// multiplies them with one panel of the transformed weights for each of the 36 points, and transforms the products
// back, all within its cache.
#include "backends/onednn/convolution.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/placement.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/winograd_transforms.h"
#include "lowering/pages.h"

namespace graphopt::onednn {
namespace {

// What the points of a block, before and after the products, may take of the second-level cache.
constexpr int64_t kBlockFloats = int64_t{96} << 10U;
// Weights that do not fit there beside them need this many tiles to be worth fetching.
constexpr int64_t kCachedWeights = int64_t{96} << 10U;
constexpr int64_t kTilesPerFetch = 36;
// Keeps the 36 points of a channel out of each other's cache sets.
constexpr int64_t kSkew = 16;

struct Geometry {
  explicit Geometry(const Node& node)
      : image(SizesOf(node.operand(kInput))),
        result(SizesOf(node.result())),
        tiles_across(CeilDiv(result[3], kTileSide)),
        tiles_per_image(tiles_across * CeilDiv(result[2], kTileSide)) {}

  int64_t inputs() const { return image[1]; }
  int64_t outputs() const { return result[1]; }
  int64_t tiles() const { return tiles_per_image * image[0]; }

  Sizes image;
  Sizes result;
  int64_t tiles_across;
  int64_t tiles_per_image;
};

// For each panel of result channels, its 36 points in turn.
Tensor TransformWeights(const Tensor& weights, int threads) {
  const int64_t outputs = weights.size(0);
  const int64_t inputs = weights.size(1);
  const int64_t width = PanelColumns();
  Tensor transformed = AllocateAligned(DType::kFloat32, {RoundUp(outputs, VectorLanes()), kPoints, inputs});
  float* points = transformed.mutable_values<float>().data();
  const char* source = weights.bytes().data();
  std::vector<float> all_taps(threads * 9 * inputs * width);
  ParallelFor(threads, CeilDiv(outputs, width), [&](int64_t begin, int64_t end, int thread) {
    float* taps = all_taps.data() + thread * 9 * inputs * width;
    for (int64_t first = begin * width; first < end * width; first += width) {
      const int64_t columns = std::min(width, outputs - first);
      const int64_t count = inputs * RoundUp(columns, VectorLanes());
      for (int64_t tap = 0; tap < 9; ++tap) {
        PackPanel(source + (first * inputs * 9 + tap) * sizeof(float), 9, inputs * 9, inputs, columns, 1,
                  taps + tap * count);
      }
      TransformKernel(taps, count, points + first * kPoints * inputs);
    }
  });
  return transformed;
}

class Winograd {
 public:
  Winograd(const Node& node, const Target& target)
      : g_(node),
        op_(*node.As<FusedConv>()),
        has_bias_(node.operand(kBias) != nullptr),
        has_residual_(node.operand(kResidual) != nullptr),
        threads_(target.threads),
        zeros_(g_.inputs()),
        written_{g_.result[0], PixelStride(node.result()), g_.result[2], g_.result[3]} {
    const Tensor& weights = *node.operand(kWeights)->constant();
    weights_ = target.weights.Get(weights, absl::StrCat("winograd", width_),
                                  [&] { return TransformWeights(weights, threads_); });
    int64_t most = std::max(kBlockFloats / (kPoints * (padded_inputs_ + product_width_)), 2 * kPanelRows);
    if (weights_.num_elements() > kCachedWeights) most = std::max(most, kTilesPerFetch);
    blocks_ = CeilDiv(g_.tiles(), most);
    if (blocks_ > 1 || panels_ % threads_ != 0) blocks_ = std::min(RoundUp(blocks_, threads_), g_.tiles());
    const int64_t block = CeilDiv(g_.tiles(), blocks_);
    patch_stride_ = block * padded_inputs_ + kSkew;
    product_stride_ = block * product_width_ + kSkew;
  }

  int64_t scratch_bytes() const { return threads_ * FloatsPerThread() * int64_t{sizeof(float)}; }

  absl::Status operator()(const Buffers& buffers) const {
    // Threads that share a block each transform it, which costs less than waiting for each other.
    ParallelFor(threads_, blocks_ * panels_, [&](int64_t begin, int64_t end, int thread) {
      const Points patches{static_cast<float*>(buffers.scratch) + thread * FloatsPerThread(), patch_stride_};
      const Points products{patches.data + kPoints * patch_stride_, product_stride_};
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = g_.tiles() * (task / panels_) / blocks_;
        const int64_t count = g_.tiles() * (task / panels_ + 1) / blocks_ - first;
        if (task == begin || task % panels_ == 0) TransformPatches(buffers, first, count, patches);
        // The transforms would wait for memory, which is idle during the products. So those fetch what comes next.
        FetchQueue fetches;
        if (task % panels_ == 0) Queue(buffers.result(), written_, first, count, kTileSide, {0, 0}, fetches);
        if (task % panels_ == panels_ - 1)
          Queue(buffers.operand(kInput), g_.image, first + count, count, kPatchSide, op_.conv.window.pads, fetches);
        fetches.SpreadOver(kPoints * CeilDiv(count, kPanelRows));
        Multiply(patches, count, task % panels_, products, fetches);
        TransformProducts(products, first, count, task % panels_, buffers);
      }
    });
    return absl::OkStatus();
  }

 private:
  int64_t FloatsPerThread() const { return kPoints * (patch_stride_ + product_stride_); }
  int64_t ColumnsOf(int64_t panel) const { return std::min(width_, g_.outputs() - panel * width_); }

  // Calls visit(position in the block, image, top, left).
  template <typename Visit>
  void ForEachTile(int64_t first, int64_t count, const Visit& visit) const {
    int64_t image = first / g_.tiles_per_image;
    int64_t top = first % g_.tiles_per_image / g_.tiles_across * kTileSide;
    int64_t left = first % g_.tiles_across * kTileSide;
    for (int64_t i = 0; i < count; ++i) {
      visit(i, image, top, left);
      left += kTileSide;
      if (left >= g_.result[3]) left = 0, top += kTileSide;
      if (top >= g_.result[2]) top = 0, ++image;
    }
  }

  void TransformPatches(const Buffers& buffers, int64_t first, int64_t count, const Points& patches) const {
    const Sizes& pads = op_.conv.window.pads;
    const int64_t height = g_.image[2], width = g_.image[3], channels = g_.inputs();
    ForEachTile(first, count, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
      TransformPatch(buffers.operand(kInput) + image * height * width * channels,
                     {height, width, channels, top - pads[0], left - pads[1], channels}, zeros_.data(),
                     {patches.data + i * padded_inputs_, patches.stride});
    });
  }

  // Queues the pixels of an image that some tiles cover, if each is `side` long and starts `pads` before its place.
  void Queue(const float* image, const Sizes& sizes, int64_t first, int64_t count, int64_t side,
             absl::Span<const int64_t> pads, FetchQueue& fetches) const {
    const int64_t channels = sizes[1], height = sizes[2], width = sizes[3];
    for (int64_t end = std::min(first + count, g_.tiles()), run = 0; first < end; first += run) {
      run = std::min(end - first, g_.tiles_across - first % g_.tiles_across);
      const int64_t top = first % g_.tiles_per_image / g_.tiles_across * kTileSide - pads[0];
      const int64_t left = first % g_.tiles_across * kTileSide - pads[1];
      const int64_t from = std::max<int64_t>(left, 0), to = std::min(left + (run - 1) * kTileSide + side, width);
      for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + side, height); ++y) {
        fetches.Add(image + ((first / g_.tiles_per_image * height + y) * width + from) * channels,
                    (to - from) * channels);
      }
    }
  }

  void Multiply(const Points& patches, int64_t count, int64_t panel, const Points& products,
                FetchQueue& fetches) const {
    const float* all = static_cast<const float*>(weights_.data());
    const int64_t columns = RoundUp(ColumnsOf(panel), lanes_);
    const float* weights = all + panel * width_ * kPoints * g_.inputs();
    for (int64_t point = 0; point < kPoints; ++point) {
      const float* next = weights + g_.inputs() * columns;
      MultiplyPanel({.rows = count,
                     .columns = columns,
                     .depth = g_.inputs(),
                     .left = patches.data + point * patches.stride,
                     .left_stride = padded_inputs_,
                     .panel = weights,
                     .result = products.data + point * products.stride,
                     .result_stride = product_width_,
                     .next_panel = next == all + weights_.num_elements() ? all : next,
                     .fetches = &fetches});
      weights = next;
    }
  }

  void TransformProducts(const Points& products, int64_t first, int64_t count, int64_t panel,
                         const Buffers& buffers) const {
    const int64_t height = g_.result[2], width = g_.result[3], channel = panel * width_;
    ForEachTile(first, count, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
      const int64_t start = image * height * width * written_[1] + channel;
      TransformTile({products.data + i * product_width_, products.stride},
                    has_bias_ ? buffers.operand(kBias) + channel : nullptr,
                    has_residual_ ? buffers.operand(kResidual) + start : nullptr, op_.activation,
                    {height, width, written_[1], top, left, ColumnsOf(panel)}, buffers.result() + start);
    });
  }

  Geometry g_;
  FusedConv op_;
  bool has_bias_;
  bool has_residual_;
  int threads_;
  std::vector<float> zeros_;
  // The image that the result is some channels of.
  Sizes written_;
  int64_t lanes_ = VectorLanes();
  int64_t width_ = PanelColumns();
  int64_t panels_ = CeilDiv(g_.outputs(), width_);
  int64_t padded_inputs_ = RoundUp(g_.inputs(), lanes_);
  int64_t product_width_ = std::min(width_, RoundUp(g_.outputs(), lanes_));
  int64_t blocks_ = 0;
  int64_t patch_stride_ = 0;
  int64_t product_stride_ = 0;
  Tensor weights_;
};

}  // namespace

// Both costs are in multiplications of one vector.
absl::Status SuitsWinograd(const Node& node) {
  const ops::Conv& conv = node.As<FusedConv>()->conv;
  if (conv.group != 1 || conv.window.kernel_shape != Sizes{3, 3} || conv.window.strides != Sizes{1, 1} ||
      conv.window.dilations != Sizes{1, 1}) {
    return Unsupported("it is no dense 3x3 convolution of stride 1");
  }
  if (!node.operand(kWeights)->constant()) return Unsupported("the weights are not constant");
  // What it costs to transform one vector of a tile either way, and to read a vector of weights from memory.
  constexpr int64_t kTransformCost = 250;
  const int64_t fetch_cost = VectorLanes() * 3 / 2;
  const Geometry g(node);
  const int64_t input_vectors = CeilDiv(g.inputs(), VectorLanes());
  const int64_t output_vectors = CeilDiv(g.outputs(), VectorLanes());
  const int64_t tap_vectors = g.inputs() * output_vectors;
  const int64_t direct = 9 * tap_vectors * std::max(CountOf(node.result()) / g.outputs(), fetch_cost);
  const int64_t winograd = kPoints * tap_vectors * std::max(g.tiles(), fetch_cost) +
                           g.tiles() * kTransformCost * (input_vectors + output_vectors);
  return 5 * winograd <= 4 * direct ? absl::OkStatus() : Unsupported("it would save too little");
}

Kernel CompileWinograd(const Node& node, const Target& target) {
  const Winograd winograd(node, target);
  Kernel kernel{
      .implementation = "winograd", .run = winograd, .scratch_bytes = winograd.scratch_bytes(), .unread = {kWeights}};
  if (node.operand(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

}  // namespace graphopt::onednn
