#include "graphopt/lowering/executable.h"

#include <algorithm>
#include <map>
#include <new>

#include "absl/strings/str_join.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/core.h"
#include "lowering/runtime.h"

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

// The optimizer has relied on all that the input types say, equal names for equal sizes included.
absl::Status CheckInputs(const Graph& graph, absl::Span<const Datum> inputs) {
  if (inputs.size() != graph.inputs().size()) {
    return Invalid("the model has ", graph.inputs().size(), " inputs, but was given ", inputs.size());
  }
  std::map<std::string, int64_t> symbols;
  for (const Value* input : graph.inputs()) {
    Type declared = input->type();
    const Type given = TypeOf(inputs[input->index()]);
    const bool is_optional =
        declared.container == Container::kOptionalTensor || declared.container == Container::kOptionalSequence;
    if (given.dtype == DType::kUndefined && !is_optional)
      return Invalid("input ", Quoted(input->name()), " was not given");
    if (is_optional)
      declared.container = declared.container == Container::kOptionalTensor ? Container::kTensor : Container::kSequence;
    if (Contradict(declared, given)) {
      return Invalid("input ", Quoted(input->name()), " must be ", declared.ToString(), ", not ", given.ToString());
    }
    for (int axis = 0; declared.is_ranked() && given.shape && axis < declared.rank(); ++axis) {
      if (!declared.dim(axis).is_named()) continue;
      const auto& [name, size] = *symbols.try_emplace(declared.dim(axis).ToString(), given.dim(axis).value()).first;
      if (given.dim(axis) != size) {
        return Invalid("input ", Quoted(input->name()), " is ", given.ToString(), ", but dim ", Quoted(name), " is ",
                       size, " elsewhere; give the two different names with --input-shape");
      }
    }
  }
  return absl::OkStatus();
}

// Kernel libraries and allocation report by exception.
absl::Status Guarded(absl::FunctionRef<absl::Status()> action) try { return action(); } catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("there is not enough memory to run the model at this size");
} catch (const std::exception& error) {
  return absl::UnknownError(error.what());
}

}  // namespace

struct Executable::State {
  State(std::shared_ptr<const Backend> backend, CompileOptions options, int opset)
      : runtime(std::move(backend), std::move(options), opset) {}

  // `inputs` with the defaults filled in, kept in `storage` if there are any to fill in.
  absl::Span<const Datum> Complete(absl::Span<const Datum> inputs, std::vector<Datum>& storage) const {
    for (const auto& [index, tensor] : defaults) {
      if (index >= inputs.size() || !std::holds_alternative<std::monostate>(inputs[index])) continue;
      if (storage.empty()) storage.assign(inputs.begin(), inputs.end());
      storage[index] = tensor;
    }
    return storage.empty() ? inputs : storage;
  }

  Runtime runtime;
  Runtime::Program program;
  std::map<size_t, Tensor> defaults;
};

absl::StatusOr<Executable> Executable::Compile(const Model& model, std::shared_ptr<const Backend> backend,
                                               CompileOptions options) {
  std::optional<Executable> executable;
  ABSL_RETURN_IF_ERROR(Guarded([&]() -> absl::Status {
    const auto state = std::make_shared<State>(std::move(backend), std::move(options), model.opset);
    Model optimized = model.Clone();
    ABSL_RETURN_IF_ERROR(state->runtime.Optimize(optimized));
    ABSL_RETURN_IF_ERROR(CheckAllOpsRun(optimized));
    state->program = std::move(optimized.graph);
    executable = Executable(state);

    std::vector<Datum> shapes;
    for (const Value* input : state->program->inputs()) {
      const Type& type = input->type();
      if (type.is_static() && CountElements(type.sizes()))
        shapes.emplace_back(Tensor::Borrow(type.dtype, type.sizes(), nullptr));
      if (model.defaults.contains(input->name())) state->defaults[input->index()] = model.defaults.at(input->name());
    }
    return shapes.size() == state->program->inputs().size() ? executable->Prepare(shapes) : absl::OkStatus();
  }));
  return *std::move(executable);
}

absl::Status Executable::Prepare(absl::Span<const Datum> inputs, std::vector<Datum>* /*outputs*/) const {
  return Guarded([&] {
    std::vector<Datum> storage;
    inputs = state_->Complete(inputs, storage);
    return state_->runtime.Prepare(state_->program, inputs, [&] { return CheckInputs(*state_->program, inputs); });
  });
}

absl::Status Executable::RunInto(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, Profile* profile) const {
  return Guarded([&] {
    std::vector<Datum> storage;
    // The inputs may be entries of `outputs`, which the run replaces.
    const auto is_first_input = [&](const Datum& output) { return &output == inputs.data(); };
    if (std::ranges::any_of(outputs, is_first_input)) storage.assign(inputs.begin(), inputs.end());
    inputs = state_->Complete(inputs, storage);
    return state_->runtime.Run(
        state_->program, inputs, [&] { return CheckInputs(*state_->program, inputs); }, outputs, profile);
  });
}

absl::StatusOr<std::vector<Datum>> Executable::Run(absl::Span<const Datum> inputs, Profile* profile) const {
  std::vector<Datum> outputs;
  ABSL_RETURN_IF_ERROR(RunInto(inputs, outputs, profile));
  return outputs;
}

}  // namespace graphopt
