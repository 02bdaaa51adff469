// NonZero and NonMaxSuppression, whose results are as long as they turn out to be.
#include <cmath>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "ir/ops/images/suppression.h"
#include "ir/types/numeric.h"

namespace graphopt::onednn {
namespace {

absl::Status SupportsNonZero(const Node& node) {
  const Type& data = node.operand(0)->type();
  return data.rank() > 0 && IsNumeric(data.dtype) ? absl::OkStatus() : Unsupported("it searches no array of numbers");
}

template <typename T>
void FindNonZero(const T* elements, int64_t first, int64_t count, Sizes& positions) {
  for (int64_t i = 0; i < count; ++i) {
    if (elements[i] != 0) positions.push_back(first + i);
  }
}

Kernel CompileNonZero(const Node& node, const CompileContext& /*context*/) {
  const auto search = [sizes = SizesOf(node.operand(0)), count = CountOf(node.operand(0)),
                       dtype = node.operand(0)->type().dtype](const Buffers& buffers) {
    Sizes positions;
    std::array<double, 256> wide;
    if (dtype == DType::kBool) FindNonZero(buffers.operand<uint8_t>(0), 0, count, positions);
    for (int64_t first = 0; dtype != DType::kBool && first < count; first += std::ssize(wide)) {
      const int64_t some = std::min(std::ssize(wide), count - first);
      LoadElements(dtype, buffers.operand<char>(0) + first * ElementSize(dtype), 1, some, wide.data());
      FindNonZero(wide.data(), first, some, positions);
    }
    Tensor result(DType::kInt64, {std::ssize(sizes), std::ssize(positions)});
    for (size_t axis = sizes.size(); axis-- > 0;) {
      int64_t* coordinate = result.mutable_values<int64_t>().data() + axis * positions.size();
      for (int64_t& position : positions)
        *coordinate++ = axis == 0 ? position : std::exchange(position, position / sizes[axis]) % sizes[axis];
    }
    return std::vector{result};
  };
  return {.implementation = "search", .make_results = search};
}

class Suppressor {
 public:
  Suppressor(const Node& node, const CompileContext& context)
      : is_centered_(node.As<ops::NonMaxSuppression>()->center_point_box),
        scores_(SizesOf(node.operand(1))),
        threads_(ThreadsFor(4 * CountOf(node.operand(1)) * int64_t{sizeof(float)}, context.threads)) {
    for (int i = kLimit; i < node.num_operands(); ++i)
      dtypes_[i] = node.operand(i) ? node.operand(i)->type().dtype : DType::kUndefined;
  }

  std::vector<Tensor> operator()(const Buffers& buffers) const {
    std::vector<Sizes> chosen(scores_[0] * scores_[1]);
    ParallelFor(threads_, std::ssize(chosen), [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t list = begin; list < end; ++list) chosen[list] = Choose(buffers, list);
    });
    Sizes rows;
    for (int64_t list = 0; list < std::ssize(chosen); ++list) {
      for (const int64_t box : chosen[list]) rows.insert(rows.end(), {list / scores_[1], list % scores_[1], box});
    }
    return {Tensor::Of({std::ssize(rows) / 3, 3}, rows)};
  }

 private:
  static constexpr int kLimit = 2, kMostOverlap = 3, kLeastScore = 4;

  template <typename T>
  std::optional<T> Number(const Buffers& buffers, int operand) const {
    if (dtypes_[operand] == DType::kUndefined) return std::nullopt;
    T number = 0;
    LoadElements(dtypes_[operand], buffers.operands[operand], 1, 1, &number);
    return number;
  }

  // The candidates are a heap, since the limit is often reached long before their end.
  Sizes Choose(const Buffers& buffers, int64_t list) const {
    const float* scores = buffers.operand(1) + list * scores_[2];
    const float* corners = buffers.operand(0) + list / scores_[1] * scores_[2] * 4;
    const int64_t limit = Number<int64_t>(buffers, kLimit).value_or(0);
    const double most_overlap = Number<double>(buffers, kMostOverlap).value_or(0);
    const std::optional<double> least_score = Number<double>(buffers, kLeastScore);
    std::vector<std::pair<float, int64_t>> candidates;
    for (int64_t i = 0; i < scores_[2]; ++i) {
      if (least_score ? scores[i] > *least_score : !std::isnan(scores[i])) candidates.emplace_back(scores[i], -i);
    }
    std::ranges::make_heap(candidates);
    Sizes chosen;
    std::vector<ops::Box> kept;
    for (; !candidates.empty() && std::ssize(chosen) < limit; candidates.pop_back()) {
      std::ranges::pop_heap(candidates);
      const int64_t index = -candidates.back().second;
      const ops::Box box = ops::Box::Read(corners + 4 * index, is_centered_);
      const auto covers = [&](const ops::Box& better) { return box.IntersectionOverUnion(better) > most_overlap; };
      if (std::ranges::any_of(kept, covers)) continue;
      kept.push_back(box);
      chosen.push_back(index);
    }
    return chosen;
  }

  bool is_centered_;
  Sizes scores_;
  int threads_;
  std::array<DType, kLeastScore + 1> dtypes_{};
};

Kernel CompileSuppression(const Node& node, const CompileContext& context) {
  return {.implementation = "suppress", .make_results = Suppressor(node, context)};
}

}  // namespace

KernelFamily SelectionKernels() {
  return {{{OpNamed("NonZero")}, SupportsNonZero, nullptr, CompileNonZero},
          {Ops<ops::NonMaxSuppression>(), Always, nullptr, CompileSuppression}};
}

}  // namespace graphopt::onednn
