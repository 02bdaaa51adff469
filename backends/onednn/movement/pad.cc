// Padding of any axes in any mode, in whatever layout the operand has.
#include <algorithm>
#include <cstring>

#include "backends/onednn/kernels.h"
#include "backends/onednn/movement/spaced_pixels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/lowering/layouts.h"
#include "ir/ops/common/resolved.h"

namespace graphopt::onednn {
namespace {

using Mode = ops::Pad::Mode;

constexpr int64_t kFill = -1;

// For each place along a padded axis, the place that it is read from.
Sizes SourcesAlong(int64_t size, int64_t before, int64_t after, Mode mode) {
  const int64_t cropped = std::max<int64_t>(-before, 0);
  const int64_t kept = size - cropped - std::max<int64_t>(-after, 0);
  const auto modulo = [](int64_t a, int64_t b) { return (a % b + b) % b; };
  Sizes sources;
  for (int64_t at = -std::max<int64_t>(before, 0); std::ssize(sources) < size + before + after; ++at) {
    if (at >= 0 && at < kept) {
      sources.push_back(cropped + at);
    } else if (mode == Mode::kConstant || kept <= 0) {
      sources.push_back(kFill);
    } else if (mode == Mode::kEdge || kept == 1) {
      sources.push_back(cropped + std::clamp<int64_t>(at, 0, kept - 1));
    } else if (mode == Mode::kWrap) {
      sources.push_back(cropped + modulo(at, kept));
    } else {
      sources.push_back(cropped + kept - 1 - std::abs(modulo(at, 2 * kept - 2) - (kept - 1)));
    }
  }
  return sources;
}

// A row of the result runs along the innermost padded axis. It is a few pieces, each copied or filled at once.
class Padder {
 public:
  Padder(const Node& node, const CompileContext& context)
      : element_bytes_(ElementSize(node.result()->type().dtype)), has_fill_(node.operand(2) != nullptr) {
    const ops::PadAmounts amounts = *ops::ResolvePad(node);
    const Sizes sizes = SizesOf(node.operand(0));
    const Sizes strides = Strides(*node.operand(0));
    Sizes order = AxisOrder(*node.operand(0));
    while (order.size() > 1 && amounts.begin[order.back()] == 0 && amounts.end[order.back()] == 0) order.pop_back();
    for (const int64_t axis : order) {
      Sizes& offsets = offsets_.emplace_back(
          SourcesAlong(sizes[axis], amounts.begin[axis], amounts.end[axis], node.As<ops::Pad>()->mode));
      for (int64_t& offset : offsets) offset = offset == kFill ? kFill : offset * strides[axis] * element_bytes_;
    }
    const int64_t step_bytes = strides[order.back()] * element_bytes_;
    for (const int64_t offset : offsets_.back()) {
      const bool continues =
          !pieces_.empty() &&
          offset == (pieces_.back().from == kFill ? kFill : pieces_.back().from + pieces_.back().bytes);
      if (!continues) pieces_.push_back({offset, 0});
      pieces_.back().bytes += step_bytes;
      row_bytes_ += step_bytes;
    }
    offsets_.pop_back();
    rows_ = CountOf(node.result()) * element_bytes_ / row_bytes_;
    threads_ = ThreadsFor(2 * rows_ * row_bytes_, context.threads);
    writer_.emplace(node.result(), row_bytes_);
  }

  int64_t scratch_bytes() const { return threads_ * writer_->scratch_bytes(); }

  absl::Status operator()(const Buffers& buffers) const {
    static constexpr char kZero[16] = {};
    const char* fill = has_fill_ ? buffers.operand<char>(2) : kZero;
    ParallelFor(threads_, rows_, [&](int64_t begin, int64_t end, int thread) {
      char* staged = static_cast<char*>(buffers.scratch) + thread * writer_->scratch_bytes();
      for (int64_t row = begin; row < end; ++row) {
        char* to = writer_->Open(buffers.result<char>(), row, staged);
        const int64_t source = SourceOf(row);
        for (const auto [from, bytes] : pieces_) {
          if (source == kFill || from == kFill) {
            CopyRuns(fill, 0, to, element_bytes_, element_bytes_, bytes / element_bytes_);
          } else {
            std::memcpy(to, buffers.operand<char>(0) + source + from, bytes);
          }
          to += bytes;
        }
        writer_->Close(buffers.result<char>(), row, staged);
      }
    });
    return absl::OkStatus();
  }

 private:
  struct Piece {
    int64_t from;
    int64_t bytes;
  };

  int64_t SourceOf(int64_t row) const {
    int64_t source = 0;
    for (auto axis = offsets_.rbegin(); axis != offsets_.rend(); row /= std::ssize(*axis++)) {
      const int64_t offset = (*axis)[row % axis->size()];
      if (offset == kFill) return kFill;
      source += offset;
    }
    return source;
  }

  int64_t element_bytes_;
  bool has_fill_;
  // For each axis outside the row, in memory order: the byte offset in the operand of each of its places.
  std::vector<Sizes> offsets_;
  std::vector<Piece> pieces_;
  int64_t row_bytes_ = 0;
  int64_t rows_;
  int threads_;
  std::optional<RowWriter> writer_;
};

absl::Status SupportsPad(const Node& node) {
  if (node.result()->type().rank() == 0) return Unsupported("it pads a scalar");
  return !HasKnownSizes(node) || ops::ResolvePad(node) ? absl::OkStatus()
                                                       : Unsupported("its amounts are only known at run time");
}

absl::StatusOr<Kernel> CompilePad(const Node& node, const CompileContext& context) {
  const int rank = node.result()->type().rank();
  const Padder padder(node, context);
  return Kernel{rank > 2 ? absl::StrCat("pad", rank - 2, "d") : "pad", padder, padder.scratch_bytes()};
}

}  // namespace

KernelFamily PadKernels() {
  return {{Ops<ops::Pad>(), SupportsPad, LikeFirstOperand, ServingTwins<CompilePad>, false, {}, SpacesRowsOfPixels}};
}

}  // namespace graphopt::onednn
