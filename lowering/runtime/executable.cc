#include "graphopt/lowering/executable.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/lowering/layouts.h"
#include "ir/eval/work.h"
#include "ir/support/guard.h"
#include "ir/types/symbols.h"
#include "lowering/runtime/runtime.h"

namespace graphopt {
namespace {

absl::Status CheckAllOpsRun(const Model& model) {
  std::map<std::string, std::string> missing;
  Walk(*model.graph, [&](const Node& node) {
    if (CanEvaluate(node)) return;
    const auto* opaque = node.As<ops::Opaque>();
    const std::string op = absl::StrCat(Quoted(node.op().name()), " of domain ",
                                        Quoted(node.op().domain().empty() ? "ai.onnx" : node.op().domain()), ", opset ",
                                        opaque ? opaque->version : model.opset);
    const Origin& origin = node.origin();
    missing.try_emplace(op, Quoted(origin.name.empty() && !origin.sources.empty() ? origin.sources[0] : origin.name));
  });
  if (missing.empty()) return absl::OkStatus();
  const auto append = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.first, " (node ", entry.second, ")");
  };
  return Unsupported("these ops cannot be run: ", absl::StrJoin(missing, "; ", append),
                     "; add them with a plug-in, or cut them out");
}

// The optimizer has relied on all that the input types say, of equal sizes and of sizes that cannot be 0.
absl::Status CheckInputs(absl::Span<Value* const> declarations, absl::Span<const Datum> inputs) {
  if (inputs.size() != declarations.size()) {
    return Invalid("the model has ", declarations.size(), " inputs, but was given ", inputs.size());
  }
  struct Size {
    Dim dim;
    int64_t value;
  };
  std::vector<Size> sizes;
  for (const Value* input : declarations) {
    Type declared = input->type();
    const Type given = TypeOf(inputs[input->index()]);
    const bool is_optional =
        declared.container == Container::kOptionalTensor || declared.container == Container::kOptionalSequence;
    if (given.dtype == DType::kUndefined && !is_optional)
      return Invalid("input ", Quoted(input->name()), " was not given");
    if (is_optional)
      declared.container = declared.container == Container::kOptionalTensor ? Container::kTensor : Container::kSequence;
    if (Contradict(declared, given)) {
      const bool is_too_small = !Contradict(WithOwnSymbols(declared, 0), given);
      return Invalid("input ", Quoted(input->name()), " must be ", declared.ToString(), ", not ", given.ToString(),
                     is_too_small ? ", since the model cannot run on that empty axis" : "");
    }
    for (int axis = 0; declared.is_ranked() && given.shape && axis < declared.rank(); ++axis) {
      const Dim& dim = declared.dim(axis);
      const auto known = std::ranges::find(sizes, dim, &Size::dim);
      if (known == sizes.end()) {
        if (!dim.is_static()) sizes.push_back({dim, given.dim(axis).value()});
      } else if (given.dim(axis) != known->value) {
        return Invalid("input ", Quoted(input->name()), " is ", given.ToString(), ", but dim ", Quoted(dim.ToString()),
                       " is ", known->value, " elsewhere, and the two must be equal");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckVariables(const Graph& graph, int count) {
  if (count < 0 || count > std::ssize(graph.inputs()) || count > std::ssize(graph.outputs())) {
    return Invalid("the model has too few inputs or outputs for ", count, " variables");
  }
  for (const Value* variable : graph.inputs().last(count)) {
    if (variable->type().is_static() && variable->type().dtype != DType::kString) continue;
    return Invalid("variable ", Quoted(variable->name()), " is no static tensor of numbers");
  }
  return absl::OkStatus();
}

constexpr const char* kRun = "run the model at this size";

}  // namespace

struct Variables::State {
  // The state of the executable that made it, which keeps the device alive.
  std::shared_ptr<const void> maker;
  const Device* device;
  std::vector<Type> types;
  VariableStore store;
};

Variables::Variables(std::unique_ptr<State> state) : state_(std::move(state)) {}
Variables::Variables(Variables&&) noexcept = default;
Variables& Variables::operator=(Variables&&) noexcept = default;
Variables::~Variables() = default;

absl::StatusOr<std::vector<Tensor>> Variables::Read() const {
  return Guarded("read the variables", [&] { return state_->store.Read(); });
}

struct Executable::State {
  State(std::shared_ptr<const Backend> backend, CompileOptions options, int opset)
      : device(backend->device()),
        num_variables(options.num_variables),
        limits(options.limits),
        runtime(std::move(backend), std::move(options), opset) {}

  // The inputs that a caller gives, which leaves out the variables.
  absl::Span<Value* const> inputs() const {
    return program.graph().inputs().first(program.graph().inputs().size() - num_variables);
  }

  absl::Status Run(absl::Span<const Datum> given, std::vector<Datum>& outputs, VariableStore* variables,
                   Profile* profile) {
    return Guarded(kRun, [&] {
      const WorkLimit limit(limits);
      std::vector<Datum> storage;
      // The inputs may be entries of `outputs`, which the run replaces.
      const auto is_first_input = [&](const Datum& output) { return &output == given.data(); };
      if (std::ranges::any_of(outputs, is_first_input)) storage.assign(given.begin(), given.end());
      given = Complete(given, storage);
      return runtime.Run(program, given, [&] { return CheckInputs(inputs(), given); }, outputs, variables, profile);
    });
  }

  // `inputs` with the defaults filled in, kept in `storage` if there are any to fill in.
  absl::Span<const Datum> Complete(absl::Span<const Datum> inputs, std::vector<Datum>& storage) const {
    for (const auto& [index, tensor] : defaults) {
      if (index >= inputs.size() || !std::holds_alternative<std::monostate>(inputs[index])) continue;
      if (storage.empty()) storage.assign(inputs.begin(), inputs.end());
      storage[index] = tensor;
    }
    return storage.empty() ? inputs : storage;
  }

  const Device* device;
  int num_variables;
  ModelLimits limits;
  Runtime runtime;
  Runtime::Program program;
  std::map<size_t, Tensor> defaults;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
};

absl::StatusOr<Executable> Executable::Compile(const Model& model, std::shared_ptr<const Backend> backend,
                                               CompileOptions options) {
  std::optional<Executable> executable;
  ABSL_RETURN_IF_ERROR(Guarded(kRun, [&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(CheckVariables(*model.graph, options.num_variables));
    const auto state = std::make_shared<State>(std::move(backend), std::move(options), model.opset);
    Model optimized = model.Clone();
    ABSL_RETURN_IF_ERROR(state->runtime.Optimize(optimized));
    ABSL_RETURN_IF_ERROR(CheckAllOpsRun(optimized));
    state->program = state->runtime.NewProgram(std::move(optimized.graph));
    state->output_names = state->program.graph().output_names();
    state->output_names.resize(state->program.graph().outputs().size() - state->num_variables);
    executable = Executable(state);

    std::vector<Datum> shapes;
    for (const Value* input : state->inputs()) {
      state->input_names.push_back(input->name());
      const Type& type = input->type();
      if (type.is_static() && CountElements(type.sizes()))
        shapes.emplace_back(Tensor::Borrow(type.dtype, type.sizes(), nullptr));
      if (model.defaults.contains(input->name())) state->defaults[input->index()] = model.defaults.at(input->name());
    }
    return shapes.size() == state->inputs().size() ? executable->Prepare(shapes) : absl::OkStatus();
  }));
  return *std::move(executable);
}

const std::vector<std::string>& Executable::input_names() const { return state_->input_names; }
const std::vector<std::string>& Executable::output_names() const { return state_->output_names; }

absl::Status Executable::Prepare(absl::Span<const Datum> inputs, std::vector<Datum>* outputs) const {
  return Guarded(kRun, [&] {
    std::vector<Datum> storage;
    inputs = state_->Complete(inputs, storage);
    const auto check = [&] { return CheckInputs(state_->inputs(), inputs); };
    return state_->runtime.Prepare(state_->program, inputs, check, outputs);
  });
}

absl::Status Executable::RunInto(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, Profile* profile) const
    try {
  if (state_->num_variables > 0) return Invalid("the model has variables; run it on those that NewVariables gives");
  return state_->Run(inputs, outputs, nullptr, profile);
} catch (...) {
  return Caught(kRun);
}

absl::StatusOr<Variables> Executable::NewVariables(absl::Span<const Tensor> values) const try {
  if (std::ssize(values) != state_->num_variables) {
    return Invalid("the model has ", state_->num_variables, " variables, but was given ", values.size());
  }
  std::vector<Type> types;
  for (size_t i = 0; i < values.size(); ++i) {
    const Value* variable = state_->program.graph().inputs().last(values.size())[i];
    types.push_back(variable->type());
    if (values[i].dtype() == variable->type().dtype && values[i].sizes() == SizesOf(variable)) continue;
    return Invalid("variable ", Quoted(variable->name()), " must be ", variable->type().ToString(), ", not ",
                   values[i].type().ToString());
  }
  ABSL_ASSIGN_OR_RETURN(VariableStore store, VariableStore::Of(values, state_->device));
  return Variables(std::make_unique<Variables::State>(state_, state_->device, std::move(types), std::move(store)));
} catch (...) {
  return Caught("hold the variables");
}

absl::Status Executable::RunInto(Variables& variables, absl::Span<const Datum> inputs, std::vector<Datum>& outputs,
                                 Profile* profile) const try {
  const auto is_of = [](const Type& type, const Value* input) { return type.IsSpelledLike(input->type()); };
  const Variables::State* held = variables.state_.get();
  const auto own = state_->program.graph().inputs().last(state_->num_variables);
  if (!held ||
      (held->maker != state_ && (held->device != state_->device || !std::ranges::equal(held->types, own, is_of))))
    return Invalid("the variables are not this model's");
  return state_->Run(inputs, outputs, &variables.state_->store, profile);
} catch (...) {
  return Caught(kRun);
}

absl::StatusOr<std::vector<Datum>> Executable::Run(absl::Span<const Datum> inputs, Profile* profile) const {
  std::vector<Datum> outputs;
  ABSL_RETURN_IF_ERROR(RunInto(inputs, outputs, profile));
  return outputs;
}

}  // namespace graphopt
