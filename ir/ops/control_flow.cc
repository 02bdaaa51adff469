#include "graphopt/ir/ops/control_flow.h"

#include <algorithm>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "graphopt/ir/graph.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/graph/inference.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"

namespace graphopt::ops {
namespace {

// After this many rounds, whatever still changes about a carried value's shape is given up.
constexpr int kPreciseRounds = 3;
// Each round of a loop takes all the rounds of those within it. So this many loops down, shapes are given up at once.
constexpr int kPreciseDepth = 4;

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

// Infers the body, whose `count` results from `handed` on are the next trip's arguments from `first` on. These start
// with the types of the operands, and widen until they cover what the body hands on. Returns the body's result types.
absl::StatusOr<std::vector<Type>> InferTrips(const InferContext& c, std::vector<Type>& arguments, int first, int handed,
                                             int count) {
  static thread_local int depth = 0;
  ++depth;
  const absl::Cleanup leave = [] { --depth; };
  for (int i = 0; depth > kPreciseDepth && i < count; ++i) arguments[first + i].shape.reset();
  for (int round = 1;; ++round) {
    std::vector<Type> results = c.InferBody(0, &arguments);
    if (std::ssize(results) < handed + std::max(count, c.num_results())) {
      return Invalid("the body gives too few values: ", results.size());
    }
    bool widened = false;
    for (int i = 0; i < count; ++i) {
      const DType given = arguments[first + i].dtype;
      const Type& next = results[handed + i];
      if (given != DType::kUndefined && next.dtype != DType::kUndefined && given != next.dtype) {
        return Invalid("the body is given ", Name(given), " as argument ", first + i, ", but hands on ",
                       Name(next.dtype));
      }
      Type joined = JoinCarried(arguments[first + i], next);
      if (round > kPreciseRounds) joined.shape.reset();
      widened |= !joined.IsSpelledLike(arguments[first + i]);
      arguments[first + i] = std::move(joined);
    }
    if (!widened) return results;
  }
}

// The types of the operands from `first` on, as a body's arguments.
absl::StatusOr<std::vector<Type>> ArgumentTypes(const InferContext& c, int first) {
  std::vector<Type> types;
  for (int i = first; i < c.num_operands(); ++i) {
    if (!c.has(i)) return Invalid("operand ", i, " is missing");
    types.push_back({c.dtype(i), c.type(i).shape, c.type(i).container});
  }
  return types;
}

// What holds for a body's result on every trip. Without a trip, a size that only the body knows has no value.
Type OverAllTrips(Type type) {
  type.contents.reset();
  if (type.shape) std::ranges::replace_if(*type.shape, [](const Dim& dim) { return !dim.is_static(); }, Dim::Unknown());
  return type;
}

Type TypeWithContents(const Datum& datum) {
  Type type = TypeOf(datum);
  if (CanHaveContents(type)) type.contents = ToDims(std::get<Tensor>(datum).ToInts());
  return type;
}

// What the body would give on its own `arguments` and the actual captures. The types that it has stored say more or
// less than that, depending on how far the model is optimized and specialized.
std::vector<Type> TypesOfFirstTrip(const EvalContext& c, std::vector<Type> arguments) {
  const std::unique_ptr<Graph> body = c.body(0).Clone();
  for (int i = c.num_operands(); arguments.size() < body->inputs().size(); ++i) {
    arguments.push_back(TypeWithContents(c.datum(i)));
  }
  for (const Value* input : body->inputs()) {
    if (arguments[input->index()].is_tensor()) body->SetInputType(input->index(), arguments[input->index()]);
  }
  // Inference in a body does not fail.
  body->ReinferAll().IgnoreError();
  std::vector<Type> types = TypesOf(body->outputs());
  for (size_t i = 0; i < types.size(); ++i) {
    const Type& stored = c.body(0).outputs()[i]->type();
    if (!types[i].is_ranked() || Contradict(stored, types[i])) types[i] = stored;
    for (int axis = 0; stored.is_ranked() && axis < stored.rank(); ++axis) {
      if (stored.dim(axis).is_static()) (*types[i].shape)[axis] = stored.dim(axis);
    }
  }
  return types;
}

// The scan output of no trips. A size that only a trip could tell is 0.
absl::StatusOr<Tensor> NoTrips(const Type& element) {
  if (!element.is_tensor()) return Invalid("there are no trips, and the type of a scan output is unknown");
  Sizes sizes = {0};
  for (const Dim& dim : element.shape.value_or(Dims{})) sizes.push_back(dim.is_static() ? dim.value() : 0);
  return Tensor(element.dtype, sizes);
}

int64_t EntryOrZero(const Sizes& list, int64_t index) { return index < std::ssize(list) ? list[index] : 0; }

absl::StatusOr<int64_t> AxisAt(const Sizes& axes, int64_t index, int64_t rank) {
  ABSL_ASSIGN_OR_RETURN(const Sizes axis, NormalizeAxes({EntryOrZero(axes, index)}, rank));
  return axis[0];
}

absl::StatusOr<int> CountCarried(const Scan& scan, int num_operands) {
  if (scan.num_scan_inputs < 1 || scan.num_scan_inputs > num_operands) {
    return Invalid("it cannot scan ", scan.num_scan_inputs, " of ", num_operands, " operands");
  }
  return static_cast<int>(num_operands - scan.num_scan_inputs);
}

// The scan inputs, each with its scanned axis first.
absl::StatusOr<std::vector<Tensor>> ScannedTensors(const Scan& scan, const EvalContext& c, int num_carried) {
  std::vector<Tensor> tensors;
  for (int i = 0; i < scan.num_scan_inputs; ++i) {
    const Tensor& tensor = c.tensor(num_carried + i);
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, AxisAt(scan.scan_input_axes, i, tensor.rank()));
    tensors.push_back(Transposed(tensor, MoveAxis(tensor.rank(), axis, 0)));
    if (tensors[i].size(0) != tensors[0].size(0)) return Invalid("the scan inputs differ in length");
  }
  return tensors;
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

absl::Status Loop::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(std::vector<Type> arguments, ArgumentTypes(c, 2));
  const int num_carried = static_cast<int>(arguments.size());
  arguments.insert(arguments.begin(), {{DType::kInt64, Dims{}}, {DType::kBool, c.has(1) ? c.type(1).shape : Dims{}}});
  ABSL_ASSIGN_OR_RETURN(const std::vector<Type> results, InferTrips(c, arguments, 2, 1, num_carried));
  if (results[0].dtype != DType::kUndefined && results[0].dtype != DType::kBool) {
    return Invalid("the body is given bool as argument 1, but hands on ", Name(results[0].dtype));
  }
  for (int i = 0; i < c.num_results(); ++i) {
    Type& type = c.results()[i] = i < num_carried ? arguments[i + 2] : OverAllTrips(results[i + 1]);
    if (i < num_carried) {
      if (results[i + 1].dtype != DType::kUndefined) type.container = results[i + 1].container;
    } else if (type.shape) {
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
  // The body may hand its condition on with any rank, but always takes it with the same.
  const Datum first_condition = state[0];
  const size_t state_size = state.size();
  if (c.body(0).outputs().size() < state_size) return Invalid("the body gives too few values");
  std::vector<std::vector<Tensor>> scans(c.body(0).outputs().size() - state_size);

  for (int64_t trip = 0; trip < most_trips; ++trip) {
    ABSL_ASSIGN_OR_RETURN(const int64_t go_on, OnlyElement(state[0], "condition"));
    if (go_on == 0) break;
    state[0] = first_condition;
    state.insert(state.begin(), Tensor::FromInts(DType::kInt64, {}, {trip}));
    ABSL_ASSIGN_OR_RETURN(state, c.RunBody(0, std::move(state)));
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(std::get<Tensor>(state[state_size + i]));
    state.resize(state_size);
  }
  std::vector<Type> types;
  if (!scans.empty() && scans[0].empty()) {
    std::vector<Type> arguments = {{DType::kInt64, Dims{}}};
    std::ranges::transform(state, std::back_inserter(arguments), TypeWithContents);
    types = TypesOfFirstTrip(c, std::move(arguments));
  }
  state.erase(state.begin());
  for (size_t i = 0; i < scans.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(state.emplace_back(), types.empty() ? Stack(scans[i]) : NoTrips(types[state_size + i]));
  }
  return c.YieldAll(std::move(state));
}

absl::Status Scan::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const int num_carried, CountCarried(*this, c.num_operands()));
  ABSL_ASSIGN_OR_RETURN(std::vector<Type> arguments, ArgumentTypes(c, 0));
  Dim trips = Dim::Unknown();
  for (int i = 0; i < num_scan_inputs; ++i) {
    Type& slice = arguments[num_carried + i];
    if (!slice.shape) continue;
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, AxisAt(scan_input_axes, i, slice.rank()));
    if (!trips.is_static()) trips = slice.dim(axis);
    slice.shape = WithoutAxis(slice.dims(), axis);
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Type> results, InferTrips(c, arguments, 0, 0, num_carried));
  for (int i = 0; i < c.num_results(); ++i) {
    Type& type = c.results()[i] = i < num_carried ? arguments[i] : OverAllTrips(results[i]);
    if (i < num_carried || !type.shape) continue;
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, AxisAt(scan_output_axes, i - num_carried, type.rank() + 1));
    type.shape->insert(type.shape->begin() + axis, trips);
  }
  return absl::OkStatus();
}

absl::Status Scan::Evaluate(EvalContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const int num_carried, CountCarried(*this, c.num_operands()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> scanned, ScannedTensors(*this, c, num_carried));
  std::vector<Datum> state(num_carried);
  for (int i = 0; i < num_carried; ++i) state[i] = c.datum(i);
  if (std::ssize(c.body(0).outputs()) < num_carried) return Invalid("the body gives too few values");
  std::vector<std::vector<Tensor>> scans(c.body(0).outputs().size() - num_carried);

  const int64_t trips = scanned.front().size(0);
  for (int64_t trip = 0; trip < trips; ++trip) {
    for (int i = 0; i < num_scan_inputs; ++i) {
      const int64_t position = EntryOrZero(scan_input_directions, i) != 0 ? trips - 1 - trip : trip;
      state.emplace_back(Cut(scanned[i], 0, position, 1).Reshaped(WithoutAxis(scanned[i].sizes(), 0)));
    }
    ABSL_ASSIGN_OR_RETURN(state, c.RunBody(0, std::move(state)));
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(std::get<Tensor>(state[num_carried + i]));
    state.resize(num_carried);
  }
  std::vector<Type> types;
  if (trips == 0) {
    std::vector<Type> arguments;
    std::ranges::transform(state, std::back_inserter(arguments), TypeWithContents);
    for (const Tensor& tensor : scanned) arguments.push_back({tensor.dtype(), ToDims(WithoutAxis(tensor.sizes(), 0))});
    types = TypesOfFirstTrip(c, std::move(arguments));
  }
  for (int i = 0; i < std::ssize(scans); ++i) {
    if (EntryOrZero(scan_output_directions, i) != 0) std::ranges::reverse(scans[i]);
    ABSL_ASSIGN_OR_RETURN(const Tensor stack, trips > 0 ? Stack(scans[i]) : NoTrips(types[num_carried + i]));
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, AxisAt(scan_output_axes, i, stack.rank()));
    state.emplace_back(Transposed(stack, MoveAxis(stack.rank(), 0, axis)));
  }
  return c.YieldAll(std::move(state));
}

absl::Status SequenceMap::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(std::vector<Type> arguments, ArgumentTypes(c, 0));
  for (Type& type : arguments) type.container = Container::kTensor;
  std::vector<Type> results = c.InferBody(0, &arguments);
  for (Type& type : results) type = {type.dtype, OverAllTrips(type).shape, Container::kSequence};
  return c.YieldAll(std::move(results));
}

absl::Status SequenceMap::Evaluate(EvalContext& c) const {
  const size_t length = std::get<Sequence>(c.datum(0)).tensors.size();
  std::vector<Sequence> collected;
  for (const Value* output : c.body(0).outputs()) collected.push_back({output->type().dtype});
  for (size_t position = 0; position < length; ++position) {
    std::vector<Datum> arguments;
    for (int i = 0; i < c.num_operands(); ++i) {
      const auto* sequence = std::get_if<Sequence>(&c.datum(i));
      if (sequence && sequence->tensors.size() != length) return Invalid("the sequences differ in length");
      arguments.emplace_back(sequence ? sequence->tensors[position] : c.tensor(i));
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> results, c.RunBody(0, std::move(arguments)));
    for (size_t i = 0; i < results.size(); ++i) {
      collected[i].dtype = collected[i].tensors.emplace_back(std::get<Tensor>(results[i])).dtype();
    }
  }
  return c.YieldAll({collected.begin(), collected.end()});
}

void RegisterControlFlowOps(OpRegistry& registry) { registry.Register<If, Loop, Scan, SequenceMap>(); }

}  // namespace graphopt::ops
