#include "graphopt/ir/ops/control_flow.h"

#include <algorithm>
#include <limits>

#include "graphopt/ir/graph.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/strided.h"

namespace graphopt::ops {
namespace {

// After this many rounds, whatever still changes about a carried value's shape is given up.
constexpr int kPreciseRounds = 3;

absl::StatusOr<int64_t> OnlyElement(const Datum& datum, std::string_view role) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  if (!tensor || tensor->num_elements() != 1 || !(IsInteger(tensor->dtype()) || tensor->dtype() == DType::kBool)) {
    return Invalid("the ", role, " must be one element, not ", TypeOf(datum).ToString());
  }
  return tensor->IntAt(0);
}

// A Loop may be given an optional and hand on its element, or the reverse.
Type JoinCarried(const Type& given, Type handed_on) {
  if (given.dtype == handed_on.dtype) handed_on.container = given.container;
  if (handed_on.dtype == DType::kUndefined) handed_on = {given.dtype, std::nullopt, given.container};
  return Join(given, handed_on);
}

// What a scan output is when there were no trips.
Tensor EmptyStack(const Type& element) {
  Sizes sizes = {0};
  for (const Dim& dim : element.shape.value_or(Dims{})) sizes.push_back(dim.is_static() ? dim.value() : 0);
  return {element.dtype, sizes};
}

}  // namespace

absl::Status If::Infer(InferContext& c) const {
  std::vector<Type> branches[] = {c.InferBody(0), c.InferBody(1)};
  for (const std::vector<Type>& results : branches) {
    if (std::ssize(results) != c.num_results()) {
      return Invalid("it has ", c.num_results(), " results, but a branch gives ", results.size());
    }
  }
  if (const std::optional<Sizes> condition = c.ints(0); condition && condition->size() == 1) {
    return c.YieldAll(std::move(branches[condition->front() != 0 ? 0 : 1]));
  }
  for (int i = 0; i < c.num_results(); ++i) {
    // Both branches have one element type, even if inference lost track of it in one.
    const Type& known = branches[branches[0][i].dtype != DType::kUndefined ? 0 : 1][i];
    const Type joined = Join(branches[0][i], branches[1][i]);
    c.results()[i] = joined.dtype != DType::kUndefined ? joined : Type{known.dtype, std::nullopt, known.container};
  }
  return absl::OkStatus();
}

absl::Status If::Evaluate(EvalContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const int64_t condition, OnlyElement(c.datum(0), "condition"));
  ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, c.RunBody(condition != 0 ? 0 : 1, {}));
  return c.YieldAll(std::move(results));
}

// The types of the carried values start as those of the operands, and widen until they cover what the body hands on.
absl::Status Loop::Infer(InferContext& c) const {
  const int num_carried = std::max(c.num_operands() - 2, 0);
  std::vector<Type> arguments = {{DType::kInt64, Dims{}}, {DType::kBool, c.has(1) ? c.type(1).shape : Dims{}}};
  for (int i = 2; i < c.num_operands(); ++i) {
    if (!c.has(i)) return Invalid("operand ", i, " is missing");
    arguments.push_back(c.type(i));
    arguments.back().contents.reset();
  }
  std::vector<Type> results;
  for (int round = 1, widened = 1; widened > 0; ++round) {
    results = c.InferBody(0, &arguments);
    if (std::ssize(results) <= std::max(c.num_results(), num_carried)) {
      return Invalid("the body gives ", results.size(), " values, too few for the condition and the results");
    }
    widened = 0;
    for (int i = 0; i <= num_carried; ++i) {
      Type joined = JoinCarried(arguments[i + 1], results[i]);
      if (round > kPreciseRounds) joined.shape.reset();
      widened += !joined.IsSpelledLike(arguments[i + 1]);
      arguments[i + 1] = std::move(joined);
    }
  }
  for (int i = 0; i < c.num_results(); ++i) {
    Type& type = c.results()[i] = i < num_carried ? arguments[i + 2] : results[i + 1];
    if (i < num_carried) {
      if (results[i + 1].dtype != DType::kUndefined) type.container = results[i + 1].container;
    } else if (type.shape) {
      type.contents.reset();
      // Without a trip, a size that only the body knows has no value.
      std::ranges::replace_if(*type.shape, [](const Dim& dim) { return !dim.is_static(); }, Dim::Unknown());
      type.shape->insert(type.shape->begin(), Dim::Unknown());
    }
  }
  return absl::OkStatus();
}

absl::Status Loop::Evaluate(EvalContext& c) const {
  int64_t most_trips = std::numeric_limits<int64_t>::max();
  if (c.has(0)) {
    ABSL_ASSIGN_OR_RETURN(most_trips, OnlyElement(c.datum(0), "trip count"));
  }
  // The condition, then the carried values.
  std::vector<Datum> state = {c.has(1) ? c.datum(1) : Tensor::Scalar(DType::kBool, 1)};
  for (int i = 2; i < c.num_operands(); ++i) state.push_back(c.datum(i));
  const size_t state_size = state.size();
  if (c.body(0).outputs().size() < state_size) return Invalid("the body gives too few values");
  std::vector<std::vector<Tensor>> scans(c.body(0).outputs().size() - state_size);

  for (int64_t trip = 0; trip < most_trips; ++trip) {
    ABSL_ASSIGN_OR_RETURN(const int64_t go_on, OnlyElement(state[0], "condition"));
    if (go_on == 0) break;
    state.insert(state.begin(), Tensor::FromInts(DType::kInt64, {}, {trip}));
    ABSL_ASSIGN_OR_RETURN(state, c.RunBody(0, std::move(state)));
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(std::get<Tensor>(state[state_size + i]));
    state.resize(state_size);
  }
  state.erase(state.begin());
  for (size_t i = 0; i < scans.size(); ++i) {
    if (scans[i].empty()) {
      state.emplace_back(EmptyStack(c.body(0).outputs()[state_size + i]->type()));
    } else {
      ABSL_ASSIGN_OR_RETURN(state.emplace_back(), Stack(scans[i]));
    }
  }
  return c.YieldAll(std::move(state));
}

void RegisterControlFlowOps(OpRegistry& registry) { registry.Register<If, Loop>(); }

}  // namespace graphopt::ops
