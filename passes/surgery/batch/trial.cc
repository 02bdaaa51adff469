#include "passes/surgery/batch/trial.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/types/numeric.h"
#include "passes/checking/inputs/sample_inputs.h"

namespace graphopt {
namespace {

using Data = std::vector<Datum>;

// Entry `index` of each run, joined along `axis`.
absl::StatusOr<Tensor> JoinRuns(const std::vector<Data>& runs, size_t index, int64_t axis) {
  Graph graph;
  Builder b(graph);
  Values parts;
  Data tensors;
  for (const Data& run : runs) parts.push_back(b.Constant(std::get<Tensor>(tensors.emplace_back(run[index]))));
  const Value* joined = b.Add(ops::Concat{axis}, parts);
  ABSL_RETURN_IF_ERROR(b.status());
  ABSL_ASSIGN_OR_RETURN(const Data results, Evaluate(*joined->producer(), tensors));
  return std::get<Tensor>(results[0]);
}

// Other kernels run for more samples, and may round so that a code or a near tie goes the other way. A sample in
// another's place is off by about its own size.
bool IsAlike(const Tensor& actual, const Tensor& expected) {
  constexpr double kMostError = 0.02, kMostMisses = 0.1;
  constexpr double kNoise = 1e-6;  // What is left of sums that cancel.
  if (actual.sizes() != expected.sizes() || !IsNumeric(expected.dtype())) return actual == expected;
  double errors = 0, squares = 0, misses = 0;
  for (int64_t i = 0; i < expected.num_elements(); ++i) {
    const double is = actual.DoubleAt(i), wanted = expected.DoubleAt(i);
    if (IsFloat(expected.dtype()) && std::isfinite(is - wanted)) {
      errors += (is - wanted) * (is - wanted), squares += wanted * wanted;
    } else if (is != wanted && !(std::isnan(is) && std::isnan(wanted))) {
      ++misses;
    }
  }
  const auto count = static_cast<double>(expected.num_elements());
  return errors <= kMostError * kMostError * squares + kNoise * kNoise * count && misses <= kMostMisses * count;
}

}  // namespace

absl::Status CheckSamplesAlone(const Model& fixed, const Model& wide, const std::map<int, Dim>& inputs,
                               const ModelCompiler& compile) {
  constexpr int kBatches = 3;
  if (!std::ranges::all_of(fixed.graph->nodes(), &Node::IsDeterministic)) return absl::OkStatus();
  const absl::StatusOr<ModelRunner> run_fixed = compile(fixed);
  if (!run_fixed.ok()) return absl::OkStatus();
  std::vector<Data> fed, alone;
  for (uint64_t seed = 0; seed < kBatches; ++seed) {
    const absl::StatusOr<Data> drawn = SampleInputs(fixed, {.seed = seed});
    if (!drawn.ok()) return absl::OkStatus();
    fed.push_back(seed == 0 ? *drawn : fed[0]);
    for (const auto& [index, dim] : inputs) fed.back()[index] = (*drawn)[index];
    const absl::StatusOr<Data> outputs = (*run_fixed)(fed.back());
    if (!outputs.ok()) return absl::OkStatus();
    alone.push_back(*outputs);
  }
  Data all = fed[0];
  for (const auto& [index, dim] : inputs) {
    ABSL_ASSIGN_OR_RETURN(all[index], JoinRuns(fed, index, 0));
  }
  ABSL_ASSIGN_OR_RETURN(const ModelRunner run_wide, compile(wide));
  const absl::StatusOr<Data> together = run_wide(all);
  if (!together.ok()) return WithContext("the batch cannot be made dynamic", together.status());
  for (size_t i = 0; i < together->size(); ++i) {
    const auto *actual = std::get_if<Tensor>(&(*together)[i]), *first = std::get_if<Tensor>(&alone[0][i]);
    if (!actual || !first) continue;
    const int64_t axis = std::ranges::mismatch(actual->sizes(), first->sizes()).in1 - actual->sizes().begin();
    const absl::StatusOr<Tensor> expected = axis < actual->rank() ? JoinRuns(alone, i, axis) : *first;
    if (expected.ok() && IsAlike(*actual, *expected)) continue;
    return Invalid("the batch cannot be made dynamic, since output ", Quoted(wide.graph->output_names()[i]),
                   " would not give each sample what it gave alone; export the model with a dynamic axis");
  }
  return absl::OkStatus();
}

}  // namespace graphopt
