#include "lowering/runtime/runtime.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_join.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/pipelines.h"
#include "ir/eval/limit_checks.h"
#include "ir/graph/disputes.h"
#include "ir/graph/inference.h"
#include "ir/ops/common/strided.h"
#include "ir/support/brief_lock.h"
#include "ir/support/fork_gate.h"
#include "ir/types/spill.h"
#include "lowering/passes.h"
#include "lowering/placement/transfers.h"
#include "passes/autodiff/passes.h"
#include "passes/graph/builtin.h"
#include "passes/manager/selection.h"

namespace graphopt {
namespace {

// A file's size no longer matters, but a constant that is a broadcast is still better left as one.
constexpr int64_t kDefaultGrowth = int64_t{256} << 20U;

// The only node in the body of an If, a Loop or a Scan once that is compiled. The interpreter steps through the control
// flow, and this hands each run of the body back to the runtime.
struct CompiledBody {
  static constexpr OpInfo kInfo{"CompiledBody", 0, kAnyOperands | kNondeterministic, "graphopt"};
  Runtime* runtime = nullptr;
  Runtime::Program program;

  // A loop without trips asks what the body would give for the arguments that it has.
  absl::Status Infer(InferContext& c) const {
    const std::unique_ptr<Graph> typed = program->Clone();
    for (int i = 0; i < c.num_operands(); ++i) typed->SetInputType(i, c.type(i));
    return c.YieldAll(TypesOf(typed->ReinferAll().ok() ? typed->outputs() : program->outputs()));
  }
  absl::Status Evaluate(EvalContext& c) const {
    std::vector<Datum> inputs(c.num_operands());
    for (int i = 0; i < c.num_operands(); ++i) inputs[i] = c.datum(i);
    return runtime->Run(program, inputs, absl::OkStatus, c.results());
  }
};

void CompileBody(Runtime& runtime, Graph& body) {
  absl::StatusOr<std::unique_ptr<Graph>> detached = DetachBody(body);
  // A body that cannot be typed fails on the interpreter too, but only if it is ever run.
  if (!detached.ok()) return;
  const int num_results = static_cast<int>(body.outputs().size());
  body.SetOutputs({});
  while (body.last()) body.Erase(*body.last());
  const CompiledBody op{&runtime, *std::move(detached)};
  body.SetOutputs(Builder(body).AddNode({op, {body.inputs().begin(), body.inputs().end()}, num_results}));
}

std::pair<DType, Sizes> ShapeOf(const Datum& datum) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  return tensor ? std::pair(tensor->dtype(), tensor->sizes()) : std::pair(DType::kUndefined, Sizes{});
}

bool HasShape(const Datum& datum, const std::pair<DType, Sizes>& shape) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  return tensor ? tensor->dtype() == shape.first && tensor->sizes() == shape.second : shape.first == DType::kUndefined;
}

std::vector<Datum> Pick(const std::vector<Datum>& values, const std::vector<size_t>& positions) {
  std::vector<Datum> picked;
  picked.reserve(positions.size());
  for (const size_t position : positions) picked.push_back(values[position]);
  return picked;
}

// The results may be the model's own constants or the caller's inputs, which a later run must not be able to write to.
void DeliverOutputs(const std::vector<Datum>& results, absl::Span<const Datum> inputs, std::vector<Datum>& outputs) {
  outputs.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&results[i])) {
      CopyElements(*tensor, 0, PrepareOutput(tensor->dtype(), tensor->sizes(), inputs, outputs[i]), 0,
                   tensor->num_elements());
    } else {
      outputs[i] = results[i];
    }
  }
}

bool IsWhollyPlannable(const Graph& graph) {
  const auto is_plain = [](const Value* input) {
    return input->type().is_static() && input->type().dtype != DType::kString;
  };
  return std::ranges::all_of(graph.inputs(), is_plain) && std::ranges::all_of(graph.nodes(), IsPlannable);
}

void Append(Pipeline& pipeline, const Pipeline& more) { pipeline.insert(pipeline.end(), more.begin(), more.end()); }

Pipeline Decomposition(const Backend& backend) {
  static const Pass kSpecialize = SpecializePass();
  return {{{Required(DeadCodePass()), kSpecialize, DecomposePass(backend)}, true}};
}

Pipeline PlanPipeline(const Backend& backend, int num_variables = 0, bool allow_fallback = true) {
  Pipeline pipeline = backend.Passes(Backend::Stage::kSelection);
  pipeline.push_back({{AssignLayoutsPass(backend)}});
  if (backend.device()) pipeline.push_back({{PlaceTransfersPass(backend, num_variables, allow_fallback)}});
  Append(pipeline, backend.Passes(Backend::Stage::kFinal));
  return pipeline;
}

}  // namespace

std::vector<Pass> LoweringPasses(const Backend& backend) {
  Pipeline pipeline = backend.Passes(Backend::Stage::kSymbolic);
  Append(pipeline, Decomposition(backend));
  Append(pipeline, PlanPipeline(backend));
  return PassesOf(pipeline);
}

Runtime::Runtime(std::shared_ptr<const Backend> backend, CompileOptions options, int opset)
    : backend_(std::move(backend)), options_(std::move(options)), opset_(opset) {
  options_.passes.target = backend_->target();
  if (!options_.passes.max_growth) options_.passes.max_growth = kDefaultGrowth;
  if (!options_.pipeline) options_.pipeline = DefaultPipeline();
}

absl::Status Runtime::RunPasses(Model& model, Pipeline pipeline) {
  for (Phase& phase : pipeline) {
    std::erase_if(phase.passes, [&](const Pass& pass) { return !options_.optimize && !pass.is_required; });
  }
  PassManager manager(model, options_.passes);
  const absl::Status status = manager.Run(pipeline);
  options_.passes.max_rewrites -= manager.num_rewrites();
  return status;
}

absl::Status Runtime::Optimize(Model& model) {
  const ForkDelay delay;
  // A device that is missing says so before any time is spent.
  if (backend_->device()) ABSL_RETURN_IF_ERROR(backend_->device()->Wait());
  Pipeline pipeline = {{{ExpandGradientOpsPass(), Required(DeadCodePass())}}};
  Append(pipeline, *options_.pipeline);
  Append(pipeline, backend_->Passes(Backend::Stage::kSymbolic));
  ABSL_RETURN_IF_ERROR(RunPasses(model, std::move(pipeline)));
  // Only now, so that no weight is copied that folding has replaced.
  SecureWeights(model);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Plan>> Runtime::MakePlan(std::unique_ptr<Graph> graph, int num_variables) {
  Model model{std::move(graph), opset_};
  ABSL_RETURN_IF_ERROR(RunPasses(model, PlanPipeline(*backend_, num_variables, options_.allow_fallback)));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Plan> plan, Plan::Build(std::move(model.graph), *backend_, weights_,
                                                                num_variables, options_.allow_fallback));
  ABSL_RETURN_IF_ERROR(CheckMemory("a run", static_cast<double>(plan->HostBytes()), options_.limits));
  ABSL_RETURN_IF_ERROR(plan->Reserve(*arenas_.Take()));
  if (options_.on_plan) options_.on_plan(plan->summary());
  return plan;
}

absl::StatusOr<std::shared_ptr<const StepInfo>> Runtime::PrepareDynamic(Graph& graph) {
  std::vector<std::string> ops;
  StepInfo info{.implementation = "interpreter"};
  for (Node& node : graph.nodes()) {
    if (node.Is<ops::Constant>()) continue;
    if (std::ranges::count(ops, node.op().name()) == 0) ops.emplace_back(node.op().name());
    if (info.node.empty()) info.node = node.Describe();
    for (int i = 0; i < node.num_bodies(); ++i) CompileBody(*this, graph.mutable_body(node, i));
    if (node.num_bodies() > 0 || !CountsAsFallback(node)) continue;
    info.fallback = "its results are no static tensors";
    if (!options_.allow_fallback) {
      return Unsupported("backend ", backend_->name(), " cannot run ", node.Describe(), " (", info.fallback,
                         "); allow the fallback to the interpreter");
    }
  }
  info.op = ops.empty() ? "Constant" : absl::StrJoin(ops, "+");
  return std::make_shared<const StepInfo>(std::move(info));
}

absl::StatusOr<Runtime::Shared> Runtime::Specialize(const Program& program, absl::Span<const Datum> inputs) {
  const SettledDisputes settled;
  auto result = std::make_shared<Specialization>(program);
  Model model{program->Clone(), opset_};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    result->shapes.push_back(ShapeOf(inputs[i]));
    const bool is_tensor = std::holds_alternative<Tensor>(inputs[i]);
    if (is_tensor && program->inputs()[i]->type().container == Container::kTensor)
      model.graph->SetInputType(i, TypeOf(inputs[i]));
  }
  ABSL_ASSIGN_OR_RETURN(const bool retyped, model.graph->ReinferAll());
  Pipeline pipeline = retyped ? *options_.pipeline : Pipeline{};
  Append(pipeline, Decomposition(*backend_));
  ABSL_RETURN_IF_ERROR(RunPasses(model, std::move(pipeline)));
  ABSL_RETURN_IF_ERROR(CheckLimits(*model.graph, options_.limits));
  if (IsWhollyPlannable(*model.graph)) {
    const auto num_variables = static_cast<int>(program->inputs().size() - inputs.size());
    ABSL_ASSIGN_OR_RETURN(result->plan, MakePlan(std::move(model.graph), num_variables));
    return result;
  }
  ABSL_ASSIGN_OR_RETURN(result->segments, SplitIntoSegments(*model.graph));
  Segments& segments = *result->segments;
  if (segments.planned.graph) {
    ABSL_ASSIGN_OR_RETURN(result->plan, MakePlan(std::move(segments.planned.graph)));
  }
  if (segments.dynamic.graph) {
    ABSL_ASSIGN_OR_RETURN(result->dynamic_info, PrepareDynamic(*segments.dynamic.graph));
  }
  result->rest = std::move(segments.rest.graph);
  return result;
}

Runtime::Shared Runtime::FindCached(const Program& program, absl::Span<const Datum> inputs) {
  const auto lock = LockBriefly(&cache_);
  const auto found = std::ranges::find_if(cache_, [&](const Shared& known) {
    return !known->program.owner_before(program) && !program.owner_before(known->program) &&
           std::ranges::equal(inputs, known->shapes, HasShape);
  });
  if (found == cache_.end()) return nullptr;
  cache_.splice(cache_.begin(), cache_, found);
  return *found;
}

absl::StatusOr<Runtime::Shared> Runtime::Find(const Program& program, absl::Span<const Datum> inputs,
                                              InputCheck check) {
  if (Shared known = FindCached(program, inputs)) return known;
  ABSL_RETURN_IF_ERROR(check());
  const ForkDelay delay;
  const std::scoped_lock compiling(compile_mutex_);
  if (Shared known = FindCached(program, inputs)) return known;
  ABSL_ASSIGN_OR_RETURN(Shared made, Specialize(program, inputs));
  const auto lock = LockBriefly(&cache_);
  cache_.push_front(made);
  if (std::ssize(cache_) > std::max(options_.max_plans, 1)) cache_.pop_back();
  cache_.remove_if([](const Shared& known) { return known->program.expired(); });
  return made;
}

absl::Status Runtime::Prepare(const Program& program, absl::Span<const Datum> inputs, InputCheck check,
                              std::vector<Datum>* outputs) {
  ABSL_ASSIGN_OR_RETURN(const Shared found, Find(program, inputs, check));
  if (outputs && !found->segments) {
    const size_t given = outputs->size();
    found->plan->PrepareOutputs(inputs, *outputs);
    // Writing to new pages now keeps their faults out of the run.
    for (size_t i = given; i < outputs->size(); ++i) {
      auto& output = std::get<Tensor>((*outputs)[i]);
      std::memset(output.mutable_data(), 0, output.num_bytes());
    }
  }
  if (!options_.warms_up || !found->plan || found->is_warm.test_and_set()) return absl::OkStatus();
  return found->plan->WarmUp(*arenas_.Take());
}

// Leaves in `values` the inputs of the rest, or the outputs if there is none.
absl::Status Runtime::RunSegments(const Specialization& specialization, std::vector<Datum>& values, Profile* profile) {
  const Segments& segments = *specialization.segments;
  if (specialization.plan) {
    std::vector<Datum> results;
    ABSL_RETURN_IF_ERROR(
        specialization.plan->Run(Pick(values, segments.planned.inputs), results, nullptr, *arenas_.Take(), profile));
    values.insert(values.end(), results.begin(), results.end());
  }
  if (segments.dynamic.graph) {
    const auto start = std::chrono::steady_clock::now();
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> results,
                          Interpret(*segments.dynamic.graph, Pick(values, segments.dynamic.inputs)));
    values.insert(values.end(), results.begin(), results.end());
    if (profile) profile->push_back({specialization.dynamic_info, start, std::chrono::steady_clock::now() - start});
  }
  values = Pick(values, specialization.rest ? segments.rest.inputs : segments.outputs);
  return absl::OkStatus();
}

absl::Status Runtime::RunAllSegments(Shared first, absl::Span<const Datum> inputs, std::vector<Datum>& outputs,
                                     Profile* profile) {
  Shared current = std::move(first);
  std::vector<Datum> values(inputs.begin(), inputs.end());
  while (current->segments) {
    ABSL_RETURN_IF_ERROR(RunSegments(*current, values, profile));
    if (!current->rest) {
      DeliverOutputs(values, inputs, outputs);
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(current, Find(Program(current->rest), values, absl::OkStatus));
  }
  return current->plan->Run(values, outputs, nullptr, *arenas_.Take(), profile);
}

absl::Status Runtime::Run(const Program& program, absl::Span<const Datum> inputs, InputCheck check,
                          std::vector<Datum>& outputs, VariableStore* variables, Profile* profile) {
  ABSL_ASSIGN_OR_RETURN(const Shared found, Find(program, inputs, check));
  if (!found->segments) return found->plan->Run(inputs, outputs, variables, *arenas_.Take(), profile);
  if (!variables) return RunAllSegments(found, inputs, outputs, profile);

  // Segments pass their values through the host, so there the variables are inputs and outputs like the others.
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> values, variables->Read());
  std::vector<Datum> all_inputs(inputs.begin(), inputs.end());
  all_inputs.insert(all_inputs.end(), values.begin(), values.end());
  ABSL_RETURN_IF_ERROR(RunAllSegments(found, all_inputs, outputs, profile));
  for (size_t i = values.size(); i-- > 0; outputs.pop_back()) {
    ABSL_RETURN_IF_ERROR(CheckNextValue(*program->inputs()[inputs.size() + i], TypeOf(outputs.back())));
    values[i] = std::get<Tensor>(outputs.back());
  }
  return variables->Write(values);
}

}  // namespace graphopt
