#include "passes/algebra/axis_view.h"

#include <algorithm>

#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/axes.h"
#include "passes/algebra/axis_map.h"
#include "passes/algebra/reshaping.h"

namespace graphopt {
namespace {

using Factors = AxisView::Factors;

void ShiftPlacesAfter(Factors& factors, int64_t place, int64_t shift) {
  for (AxisView::Factor& factor : factors) factor.place += factor.place > place ? shift : 0;
}

// The permutation of `dims` that reorders `blocks` by `order`, if each block is the product of some whole axes.
std::optional<Sizes> PermutationOfBlocks(const Dims& dims, const Dims& blocks, const Sizes& order) {
  std::vector<Sizes> axes(blocks.size());
  int64_t axis = 0;
  for (size_t block = 0; block < blocks.size(); ++block) {
    for (Dim size = 1; size != blocks[block]; size = size * dims[axis++]) {
      if (axis == std::ssize(dims)) return std::nullopt;
      axes[block].push_back(axis);
    }
  }
  Sizes permutation;
  for (const int64_t block : order) std::ranges::copy(axes[block], std::back_inserter(permutation));
  for (; axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 1) return std::nullopt;
    permutation.push_back(axis);
  }
  return permutation;
}

// `permutation` with its axes of size 1 placed so that it takes `from` to `to`, if that can be done.
std::optional<Sizes> PlaceOnes(const Sizes& permutation, const Dims& from, const Dims& to) {
  const std::optional<AxisMap> map = AxisMapBetween(Permute(from, permutation), to);
  if (!map || from.size() != to.size()) return std::nullopt;
  Sizes placed = Compose(permutation, *map);
  for (const int64_t axis : AllAxes(std::ssize(from))) {
    if (!Contains(placed, axis)) *std::ranges::find(placed, kNewAxis) = axis;
  }
  return placed;
}

}  // namespace

AxisView::AxisView(const Dims& dims) : dims_(dims), axes_(dims.size()) {
  int64_t place = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1) axes_[axis] = {{dims[axis], place++}};
  }
}

void AxisView::Transpose(const Sizes& permutation) {
  dims_ = Permute(dims_, permutation);
  axes_ = Permute(axes_, permutation);
}

Factors AxisView::Runs() const {
  Factors runs;
  for (const Factors& axis : axes_) runs.insert(runs.end(), axis.begin(), axis.end());
  for (int64_t i = std::ssize(runs) - 1; i > 0; --i) {
    if (runs[i].place != runs[i - 1].place + 1) continue;
    runs[i - 1].size = runs[i - 1].size * runs[i].size;
    runs.erase(runs.begin() + i);
    ShiftPlacesAfter(runs, runs[i - 1].place, -1);
  }
  return runs;
}

bool AxisView::Reshape(const Dims& dims) {
  Factors factors = Runs();
  // Without elements there is no order to keep.
  if (factors.size() <= 1 || Product(dims) == 0) {
    *this = AxisView(dims);
    return true;
  }
  Sizes ends;
  int64_t next = 0;
  for (Dim rest : dims) {
    for (; rest != 1; ++next) {
      if (next == std::ssize(factors)) return false;
      const Factor factor = factors[next];
      if (const std::optional<Dim> left = DivideExactly(rest, factor.size)) {
        rest = *left;
        continue;
      }
      const std::optional<Dim> inner = DivideExactly(factor.size, rest);
      if (!inner) return false;
      ShiftPlacesAfter(factors, factor.place, 1);
      factors[next].size = std::exchange(rest, 1);
      factors.insert(factors.begin() + next + 1, {*inner, factor.place + 1});
    }
    ends.push_back(next);
  }
  dims_ = dims;
  axes_.clear();
  int64_t begin = 0;
  for (const int64_t end : ends) axes_.emplace_back(factors.begin() + std::exchange(begin, end), factors.begin() + end);
  return next == std::ssize(factors);
}

Value* AxisView::Build(Builder& b, Value* source, const Dims& non_zero) const {
  Dims sizes;
  Sizes order;
  for (const Factor& run : Runs()) sizes.push_back(run.size), order.push_back(run.place);
  if (order.size() <= 1) return BuildReshape(b, source, dims_, non_zero);

  const Dims& source_dims = source->type().dims();
  const Dims source_sizes = Permute(sizes, Inverse(order));
  // Each way is the shape before the transpose, and the permutation. The first three spare a reshape or two.
  std::vector<std::pair<Dims, Sizes>> ways;
  const std::optional<Sizes> forward = PermutationOfBlocks(source_dims, source_sizes, order);
  if (const std::optional<Sizes> exact = forward ? PlaceOnes(*forward, source_dims, dims_) : std::nullopt) {
    ways.emplace_back(source_dims, *exact);
  }
  if (const std::optional<Sizes> backward = PermutationOfBlocks(dims_, sizes, Inverse(order))) {
    ways.emplace_back(Permute(dims_, *backward), Inverse(*backward));
  }
  if (forward) ways.emplace_back(source_dims, *forward);
  ways.emplace_back(source_sizes, order);
  for (const auto& [dims, permutation] : ways) {
    Value* reshaped = BuildReshape(b, source, dims, non_zero);
    Value* view = reshaped ? BuildReshape(b, b.Add(ops::Transpose{permutation}, reshaped), dims_, non_zero) : nullptr;
    if (view) return view;
    b.Discard();
  }
  return nullptr;
}

}  // namespace graphopt
