#include "passes/checking/inputs/sample_inputs.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_set>

#include "absl/strings/match.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/gather.h"
#include "ir/eval/work.h"
#include "ir/ops/common/reals.h"
#include "ir/types/numeric.h"
#include "passes/checking/inputs/sample_sizes.h"

namespace graphopt {
namespace {

// What the model does with the elements of an integer input.
struct Purpose {
  // The smallest table that they index, themselves or through arithmetic; 1 if its size is not known.
  std::optional<int64_t> table_size;
  // Whether a table is indexed by something computed from them, so that only the smallest values are safe.
  bool is_offset = false;
  bool divides = false;
};

std::optional<int64_t> IndexedAxis(const Node& node) {
  if (const auto* gather = node.As<ops::Gather>()) return gather->axis;
  if (const auto* gather = node.As<ops::GatherElements>()) return gather->axis;
  return std::nullopt;
}

bool HandsOn(const Node& node, int operand) {
  return node.op().Has(kMovesAllOperands) ||
         (operand == 0 && (node.op().Has(kReshapes | kMovesFirstOperand) || node.Is<ops::Cast, ops::Identity>()));
}

Purpose FindPurpose(const Value& input) {
  Purpose purpose;
  // Each value with whether it still holds the input's own elements.
  std::vector<std::pair<const Value*, bool>> pending = {{&input, true}};
  std::unordered_set<const Value*> seen[2];
  while (!pending.empty()) {
    const auto [value, is_copy] = pending.back();
    pending.pop_back();
    if (!IsInteger(value->type().dtype) || !seen[is_copy].insert(value).second) continue;
    for (const Use& use : value->uses()) {
      const Node& user = use.user();
      if (user.is_return()) continue;
      const std::string_view op = user.op().name();
      purpose.divides |= is_copy && use.index() == 1 && (op == "Div" || op == "Mod");
      if (const std::optional<int64_t> axis = IndexedAxis(user); axis && use.index() == 1) {
        const Type& table = user.operand(0)->type();
        const bool is_known = table.is_ranked() && *axis < table.rank() && *axis >= 0 && table.dim(*axis).is_static();
        purpose.table_size = std::min(purpose.table_size.value_or(INT64_MAX), is_known ? table.dim(*axis).value() : 1);
        purpose.is_offset |= !is_copy;
      } else if (HandsOn(user, use.index()) || user.op().Has(kElementwise)) {
        for (const Value* result : user.results()) pending.emplace_back(result, is_copy && HandsOn(user, use.index()));
      }
    }
  }
  return purpose;
}

class Sampler {
 public:
  explicit Sampler(const SampleOptions& options) : options_(&options), random_(options.seed) {}

  Tensor Sample(const Value& input, const Sizes& sizes) {
    const DType dtype = input.type().dtype;
    if (!IsNumeric(dtype)) return {dtype, sizes};
    const bool is_mask = absl::StrContainsIgnoreCase(input.name(), "mask") && sizes.size() == 2;
    if (IsFloat(dtype) && !is_mask) return SampleFloats(dtype, sizes);
    std::vector<double> values(CountElements(sizes).value_or(0));
    if (is_mask) {
      FillMask(values, sizes.back());
    } else {
      FillIntegers(values, input);
    }
    return Tensor::FromDoubles(dtype, sizes, values);
  }

 private:
  // The standard's distributions differ between libraries, so the numbers are made from the raw bits.
  double Uniform() { return static_cast<double>(random_() >> 11U) * 0x1p-53; }
  double Below(int64_t count) { return std::floor(Uniform() * static_cast<double>(count)); }

  // In blocks, since as doubles they would take more memory than the tensor.
  Tensor SampleFloats(DType dtype, const Sizes& sizes) {
    Tensor tensor(dtype, sizes);
    std::vector<double> block;
    for (int64_t done = 0; done < tensor.num_elements(); done += std::ssize(block)) {
      block.resize(std::min<int64_t>(4096, tensor.num_elements() - done));
      for (double& value : block) value = 4 * Uniform() - 2;
      ops::WriteReals(block, tensor, done);
    }
    return tensor;
  }

  // No row is masked altogether, which would make Softmax divide by 0.
  void FillMask(std::vector<double>& values, int64_t length) {
    for (auto row = values.begin(); row != values.end(); row += length) {
      std::fill_n(row, length - static_cast<int64_t>(Below((length + 1) / 2)), 1);
    }
  }

  void FillIntegers(std::vector<double>& values, const Value& input) {
    const Purpose purpose = FindPurpose(input);
    int64_t count = input.type().dtype == DType::kBool ? 2 : options_->largest_integer + 1;
    if (purpose.table_size) count = purpose.is_offset ? std::min<int64_t>(2, *purpose.table_size) : *purpose.table_size;
    count = std::min(count, int64_t{1} << std::max(1, std::min(BitWidth(input.type().dtype), 32) - 1));
    // A lone integer is often a count or a length, and at 0 most of the model would not run.
    const bool is_count = values.size() == 1 && !purpose.table_size && input.type().dtype != DType::kBool;
    for (double& value : values) {
      value = count == 2 ? (Uniform() < 0.25 ? 0 : 1) : Below(count);
      if ((purpose.divides || is_count) && value == 0) value = 1;
    }
  }

  const SampleOptions* options_;
  std::mt19937_64 random_;
};

}  // namespace

absl::StatusOr<std::vector<Datum>> SampleInputs(const Model& model, const SampleOptions& options) {
  Sampler sampler(options);
  const InputSizes chosen = ChooseSizes(model, options);
  // More could not be meant, and trying would only use up the machine's memory.
  constexpr int64_t kMostElements = int64_t{1} << 30;
  int64_t elements_left = kMostElements;
  std::vector<Datum> inputs;
  std::vector<std::pair<const Value*, Sizes>> to_make;
  for (const Value* input : model.graph->inputs()) {
    const Type& type = input->type();
    const bool has_sizes = options.sizes.contains(input->name());
    if (const auto found = model.defaults.find(input->name()); found != model.defaults.end() && !has_sizes) {
      inputs.emplace_back(found->second);
      continue;
    }
    if (has_sizes ? !type.is_tensor() : !type.is_ranked()) {
      return Unsupported("input ", Quoted(input->name()), " is ", type.ToString(),
                         ", which cannot be made up; give it with --input");
    }
    const Sizes& sizes = chosen.at(input->name());
    const int64_t count = CountElements(sizes).value_or(kMostElements + 1);
    elements_left -= type.dtype == DType::kString ? 8 * count : count;
    if (elements_left < 0) {
      return Invalid("input ", Quoted(input->name()), " is too large to make up at ", ToString(sizes));
    }
    inputs.emplace_back();
    to_make.emplace_back(input, sizes);
  }
  double bytes = 0;
  for (const auto& [input, sizes] : to_make) {
    bytes += static_cast<double>(*CountElements(sizes) * ElementSize(input->type().dtype));
  }
  ABSL_RETURN_IF_ERROR(CheckMemory("making up the inputs", bytes, WorkLimit::limits()));
  for (const auto& [input, sizes] : to_make) inputs[input->index()] = sampler.Sample(*input, sizes);
  return inputs;
}

}  // namespace graphopt
