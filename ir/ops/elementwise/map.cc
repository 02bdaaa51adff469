#include "ir/ops/elementwise/map.h"

#include <algorithm>

#include "ir/graph/inference.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/elementwise/symbolic_formulas.h"

namespace graphopt::ops {
namespace {

constexpr int64_t kMapBlock = 512;

std::optional<Dims> MapContents(const InferContext& c, const Sizes& sizes, SymbolicFormula formula) {
  std::vector<Dims> contents;
  std::vector<Sizes> strides;
  for (int i = 0; i < c.num_operands(); ++i) {
    if (!c.has(i) || !CanHaveContents(c.type(i))) return std::nullopt;
    contents.push_back(*c.contents(i));
    strides.push_back(BroadcastStrides(c.type(i).sizes(), std::ssize(sizes)));
  }
  Dims results;
  Dims arguments(contents.size());
  ForEachRow(sizes, strides, [&](const Row& row) {
    for (int64_t step = 0; step < row.length; ++step) {
      for (size_t i = 0; i < contents.size(); ++i) arguments[i] = contents[i][row.offsets[i] + step * row.strides[i]];
      results.push_back(formula(arguments));
    }
  });
  return results;
}

}  // namespace

absl::Status InferBroadcast(InferContext& c, std::string_view name, DType dtype) {
  Type type{dtype, c.dims(0)};
  for (int i = 1; i < c.num_operands(); ++i) {
    if (!c.has(i)) continue;
    ABSL_ASSIGN_OR_RETURN(type.shape, BroadcastDims(type.dims(), c.dims(i)));
  }
  if (const SymbolicFormula formula = CanHaveContents(type) ? FindSymbolicFormula(name) : nullptr) {
    type.contents = MapContents(c, type.sizes(), formula);
    ForgetOverflows(type);
  }
  return c.Yield(std::move(type));
}

absl::Status InferMap(InferContext& c, std::string_view name, bool is_predicate) {
  ABSL_RETURN_IF_ERROR(c.CheckSameDType(0, c.num_operands() - 1));
  if (!IsNumeric(c.dtype(0))) return Invalid("it takes numbers, not ", Name(c.dtype(0)));
  return InferBroadcast(c, name, is_predicate ? DType::kBool : c.dtype(0));
}

template <typename Wide>
Tensor MapBlocks(const EvalContext& c, int count, BlockKernel<Wide> kernel) {
  // Splats give a splat, so one element is enough.
  bool uniform = CountElements(c.result_sizes()) > 1;
  for (int i = 0; i < count; ++i) uniform &= !c.has(i) || c.tensor(i).is_splat() || c.tensor(i).num_elements() == 1;
  Tensor result(c.result_type().dtype, uniform ? Sizes{} : c.result_sizes());

  const int64_t block = std::min(kMapBlock, result.num_elements());
  std::vector<Wide> buffer((count + 1) * block);
  std::vector<const Wide*> loaded(count);
  std::vector<Tensor> sources(count);
  std::vector<Sizes> strides(count, Sizes(result.rank()));
  for (int i = 0; i < count; ++i) {
    if (!c.has(i)) continue;
    sources[i] = c.tensor(i).is_splat() ? Tensor::Splat(c.tensor(i), {}) : c.tensor(i);
    if (!uniform) strides[i] = BroadcastStrides(sources[i].sizes(), result.rank());
    loaded[i] = buffer.data() + i * block;
  }
  char* target = static_cast<char*>(result.mutable_data());
  ForEachRow(result.sizes(), strides, [&](const Row& row) {
    for (int64_t done = 0; done < row.length; done += block) {
      const int64_t length = std::min(block, row.length - done);
      for (int i = 0; i < count; ++i) {
        if (!loaded[i]) continue;
        const DType dtype = sources[i].dtype();
        const char* start = sources[i].bytes().data() + (row.offsets[i] + done * row.strides[i]) * ElementSize(dtype);
        LoadElements(dtype, start, row.strides[i], length, buffer.data() + i * block);
      }
      kernel(loaded.data(), buffer.data() + count * block, length);
      StoreElements(result.dtype(), buffer.data() + count * block, length, target);
      target += length * ElementSize(result.dtype());
    }
  });
  return uniform ? Tensor::Splat(result, c.result_sizes()) : result;
}

template Tensor MapBlocks(const EvalContext&, int, BlockKernel<double>);
template Tensor MapBlocks(const EvalContext&, int, BlockKernel<int64_t>);
template Tensor MapBlocks(const EvalContext&, int, BlockKernel<uint64_t>);

}  // namespace graphopt::ops
