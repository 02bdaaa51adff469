#include "passes/checking/inputs/steering.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "graphopt/ir/ops/control_flow.h"
#include "ir/types/numeric.h"
#include "passes/checking/forks.h"

namespace graphopt {
namespace {

constexpr size_t kMostThresholds = 8;
constexpr double kLargestSize = 4096;

template <typename T>
void AddOnce(std::vector<T>& list, const T& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

// The constants in the comparisons among `sources`, and the numbers on either side of each.
std::vector<double> Thresholds(const std::vector<const Value*>& sources) {
  std::vector<double> numbers;
  for (const Value* source : sources) {
    if (!source->producer() || source->type().dtype != DType::kBool) continue;
    for (const Value* operand : source->producer()->operands()) {
      // Exporters leave a Cast or an Unsqueeze between a constant and its use.
      while (operand && !operand->constant() && operand->producer() && operand->producer()->num_operands() > 0 &&
             (operand->producer()->op().Has(kReshapes) || operand->producer()->op().name().starts_with("Cast"))) {
        operand = operand->producer()->operand(0);
      }
      const Tensor* constant = operand ? operand->constant() : nullptr;
      if (!constant || !IsNumeric(constant->dtype()) || constant->num_elements() != 1) continue;
      const double value = constant->DoubleAt(0);
      if (!std::isfinite(value) || numbers.size() >= 3 * kMostThresholds) continue;
      for (const double number : {value, value + 1, value - 1}) AddOnce(numbers, number);
    }
  }
  return numbers;
}

}  // namespace

const Tensor* Steer::ApplyTo(const Model& model, Inputs& inputs) const {
  const auto* found = std::ranges::find(model.graph->inputs(), input, &Value::name);
  Tensor* tensor = found == model.graph->inputs().end() ? nullptr : std::get_if<Tensor>(&inputs[(*found)->index()]);
  if (!tensor || !IsNumeric(tensor->dtype())) return nullptr;
  std::vector<double> values = tensor->ToDoubles();
  const bool stay_varied = IsFloat(tensor->dtype()) && values.size() > 1 && value != 0;
  for (double& element : values) element = value + (stay_varied ? std::copysign(element, value) : 0);
  *tensor = Tensor::FromDoubles(tensor->dtype(), tensor->sizes(), values);
  return tensor;
}

void Clues::Gather(const Node& node) {
  if (!node.Is<ops::If, ops::Loop>() || IsSettled(node)) return;
  const std::vector<const Value*> sources = ConditionSources(node);
  std::vector<double> numbers = Thresholds(sources);
  for (const double number : numbers) {
    if (number > 1 && number <= kLargestSize) AddOnce(sizes, static_cast<int64_t>(number));
  }
  for (const double number : {0.0, 1.0, 3.0, -1.0}) AddOnce(numbers, number);
  for (const Value* source : sources) {
    const DType dtype = source->type().dtype;
    if (source->producer() || source->graph().is_body() || !IsNumeric(dtype)) continue;
    for (const double number : dtype == DType::kBool ? std::vector<double>{0, 1} : numbers) {
      if (number >= 0 || !IsUnsigned(dtype)) AddOnce(steers, {source->name(), number});
    }
  }
}

Inputs WithPositiveFloats(const Model& model, Inputs inputs, bool changes_all) {
  constexpr int64_t kFewElements = 4;
  for (const Value* input : model.graph->inputs()) {
    if (!IsFloat(input->type().dtype) || model.defaults.contains(input->name())) continue;
    auto& tensor = std::get<Tensor>(inputs[input->index()]);
    if (!changes_all && (!input->type().is_static() || tensor.num_elements() > kFewElements)) continue;
    std::vector<double> values = tensor.ToDoubles();
    for (double& value : values) value = std::abs(value) / 2;
    tensor = Tensor::FromDoubles(tensor.dtype(), tensor.sizes(), values);
  }
  return inputs;
}

Inputs WithFullLengths(const Model& model, Inputs inputs) {
  std::optional<int64_t> length;
  for (const Value* input : model.graph->inputs()) {
    for (int axis = 1; !length && input->type().is_ranked() && axis < input->type().rank(); ++axis) {
      if (!input->type().dim(axis).is_static()) length = std::get<Tensor>(inputs[input->index()]).size(axis);
    }
  }
  for (const Value* input : model.graph->inputs()) {
    if (!length || !IsInteger(input->type().dtype) || model.defaults.contains(input->name())) continue;
    auto& tensor = std::get<Tensor>(inputs[input->index()]);
    if (tensor.rank() > 1 || !absl::StrContainsIgnoreCase(input->name(), "len")) continue;
    Sizes values(tensor.num_elements());
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = std::max(*length - i, *length / 2);
    tensor = Tensor::FromInts(tensor.dtype(), tensor.sizes(), values);
  }
  return inputs;
}

}  // namespace graphopt
