// GridSample and RoiAlign. With channels last, a result's pixel is a weighted sum of the image's.
#include <algorithm>
#include <map>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "ir/ops/images/grid_sample.h"
#include "ir/ops/images/roi_align.h"
#include "ir/types/numeric.h"

namespace graphopt::onednn {
namespace {

// Collects the pixels that one of the result is made of.
class PixelBlender {
 public:
  explicit PixelBlender(int64_t channels) : channels_(channels) {}

  void Add(int64_t pixel, double weight) {
    pixels_.push_back(pixel);
    weights_.push_back(static_cast<float>(weight));
  }

  // Writes their sum, and starts anew.
  void Finish(const float* image, float* result) {
    if (pixels_.empty()) return void(std::fill_n(result, channels_, 0.0F));
    BlendRows({1, std::ssize(pixels_), channels_, pixels_.data(), weights_.data(), channels_}, image, result);
    pixels_.clear();
    weights_.clear();
  }

 private:
  int64_t channels_;
  Sizes pixels_;
  std::vector<float> weights_;
};

absl::Status SamplesFloats(const Node& node) {
  const auto is_float = [&](int operand) { return node.operand(operand)->type().dtype == DType::kFloat32; };
  return is_float(0) && is_float(1) ? absl::OkStatus() : Unsupported("there is a kernel only for floats");
}

Kernel CompileGridSample(const Node& node, const CompileContext& context) {
  const Sizes image = SizesOf(node.operand(0)), spatial(image.begin() + 2, image.end());
  const int64_t channels = image[1], points = CountOf(node.result()) / channels, rank = std::ssize(spatial);
  const int64_t points_per_image = points / image[0], floats_per_image = CountOf(node.operand(0)) / image[0];
  // Finding the pixels of a point takes as long as blending a few hundred bytes.
  const int threads = ThreadsFor(points * (512 + 4 * channels * int64_t{sizeof(float)}), context.threads);
  const auto run = [=, op = *node.As<ops::GridSample>()](const Buffers& buffers) {
    ParallelFor(threads, points, [&](int64_t begin, int64_t end, int /*thread*/) {
      ops::Sampler sampler(spatial, op.mode, op.padding_mode, op.align_corners);
      PixelBlender blender(channels);
      std::vector<double> point(rank);
      for (int64_t i = begin; i < end; ++i) {
        for (int64_t axis = 0; axis < rank; ++axis) {
          point[axis] = op.Coordinate(buffers.operand(1)[(i + 1) * rank - 1 - axis], spatial[axis]);
        }
        sampler.MoveTo(point);
        for (const auto [pixel, weight] : sampler.taps()) blender.Add(pixel, weight);
        blender.Finish(buffers.operand(0) + i / points_per_image * floats_per_image, buffers.result() + i * channels);
      }
    });
    return absl::OkStatus();
  };
  return {"sample", run};
}

absl::Status SupportsRoiAlign(const Node& node) {
  const bool averages = node.As<ops::RoiAlign>()->mode == ops::RoiAlign::Mode::kAverage;
  return averages ? SamplesFloats(node) : Unsupported("there is a kernel only for averages");
}

// What each element along one axis adds to the mean of a bin's samples. However large the box, that is bounded by the
// image. A weight of 0 stays apart, since it turns an infinity into NaN.
using AxisShares = std::map<std::pair<int64_t, bool>, double>;

absl::StatusOr<std::vector<AxisShares>> SharesOfBins(const ops::RoiAlign& op, float from, float to, int64_t count,
                                                     int64_t size) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ops::RoiAlign::Bin> bins, op.Bins(from, to, count, size));
  std::vector<AxisShares> all;
  for (const ops::RoiAlign::Bin& bin : bins) {
    AxisShares& shares = all.emplace_back();
    for (const auto& [index, weight] : bin) {
      for (const int side : {0, 1})
        shares[{index[side], weight[side] == 0}] += weight[side] / static_cast<double>(bin.size());
    }
  }
  return all;
}

Kernel CompileRoiAlign(const Node& node, const CompileContext& context) {
  const Sizes image = SizesOf(node.operand(0));
  const int64_t boxes = SizesOf(node.result())[0], channels = image[1];
  const auto pool = [=, op = *node.As<ops::RoiAlign>(), dtype = node.operand(2)->type().dtype](
                        const Buffers& buffers, int64_t box, PixelBlender& blender) -> absl::Status {
    int64_t entry = 0;
    LoadElements(dtype, buffers.operand<char>(2) + box * ElementSize(dtype), 1, 1, &entry);
    if (entry < 0 || entry >= image[0])
      return Invalid("the batch index ", entry, " is out of range for ", ToString(image));
    const float* corners = buffers.operand(1) + 4 * box;
    ABSL_ASSIGN_OR_RETURN(const auto rows, SharesOfBins(op, corners[1], corners[3], op.output_height, image[2]));
    ABSL_ASSIGN_OR_RETURN(const auto columns, SharesOfBins(op, corners[0], corners[2], op.output_width, image[3]));
    float* result = buffers.result() + box * op.output_height * op.output_width * channels;
    for (const AxisShares& row : rows) {
      for (const AxisShares& column : columns) {
        for (const auto& [y, of_y] : row) {
          for (const auto& [x, of_x] : column)
            blender.Add((entry * image[2] + y.first) * image[3] + x.first, of_y * of_x);
        }
        blender.Finish(buffers.operand(0), std::exchange(result, result + channels));
      }
    }
    return absl::OkStatus();
  };
  const int threads = ThreadsFor(16 * CountOf(node.result()) * int64_t{sizeof(float)}, context.threads);
  const auto run = [=, &node](const Buffers& buffers) {
    std::vector<absl::Status> statuses(threads);
    ParallelFor(threads, boxes, [&](int64_t begin, int64_t end, int thread) {
      PixelBlender blender(channels);
      for (int64_t box = begin; box < end && statuses[thread].ok(); ++box)
        statuses[thread] = pool(buffers, box, blender);
    });
    const auto failure = std::ranges::find_if_not(statuses, &absl::Status::ok);
    return failure == statuses.end() ? absl::OkStatus() : WithContext(node.Describe(), *failure);
  };
  return {"sample", run};
}

}  // namespace

KernelFamily SamplingKernels() {
  return {{Ops<ops::GridSample>(), SamplesFloats, ChannelsLastLayouts, CompileGridSample},
          {Ops<ops::RoiAlign>(), SupportsRoiAlign, ChannelsLastLayouts, CompileRoiAlign}};
}

}  // namespace graphopt::onednn
