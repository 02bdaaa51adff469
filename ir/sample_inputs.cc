#include "ir/sample_inputs.h"

#include <map>
#include <random>

#include "ir/numeric.h"

namespace graphopt {
namespace {

// The standard's distributions differ between libraries, so the numbers are made from the raw bits.
Tensor SampleTensor(DType dtype, const Sizes& sizes, std::mt19937_64& random) {
  if (!IsNumeric(dtype)) return {dtype, sizes};
  std::vector<double> values(CountElements(sizes).value_or(0));
  for (double& value : values) {
    const double uniform = static_cast<double>(random() >> 11U) * 0x1p-53;
    value = IsFloat(dtype) ? 4 * uniform - 2 : (uniform < 0.25 ? 0 : 1);
  }
  return Tensor::FromDoubles(dtype, sizes, values);
}

}  // namespace

absl::StatusOr<std::vector<Datum>> SampleInputs(const Model& model, const SampleOptions& options) {
  std::mt19937_64 random(options.seed);
  std::map<std::string, int64_t> symbols;
  std::vector<Datum> inputs;
  for (const Value* input : model.graph->inputs()) {
    const Type& type = input->type();
    if (const auto found = model.defaults.find(input->name()); found != model.defaults.end()) {
      inputs.emplace_back(found->second);
      continue;
    }
    if (!type.is_ranked()) {
      return Unsupported("input ", Quoted(input->name()), " is ", type.ToString(),
                         ", which cannot be made up; give it with --input");
    }
    Sizes sizes;
    for (const Dim& dim : type.dims()) {
      const int64_t size = dim.is_static() ? dim.value() : (sizes.empty() ? options.batch_size : options.other_size);
      sizes.push_back(dim.is_named() ? symbols.try_emplace(dim.ToString(), size).first->second : size);
    }
    if (!CountElements(sizes)) return Invalid("input ", Quoted(input->name()), " is too large");
    inputs.emplace_back(SampleTensor(type.dtype, sizes, random));
  }
  return inputs;
}

}  // namespace graphopt
