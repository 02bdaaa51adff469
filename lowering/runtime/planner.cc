// Making plans: which passes run, and what kind of plan a graph gets.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/pipelines.h"
#include "ir/eval/limit_checks.h"
#include "ir/eval/work.h"
#include "ir/graph/disputes.h"
#include "ir/support/fork_gate.h"
#include "ir/types/spill.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/caches.h"
#include "lowering/passes.h"
#include "lowering/placement/transfers.h"
#include "lowering/runtime/runtime.h"
#include "lowering/runtime/timing.h"
#include "passes/autodiff/passes.h"
#include "passes/graph/builtin.h"
#include "passes/manager/selection.h"

namespace graphopt {
namespace {

// A file's size no longer matters, but a constant that is a broadcast is still better left as one.
constexpr int64_t kDefaultGrowth = int64_t{256} << 20U;

bool IsWhollyPlannable(const Graph& graph, PlanKind kind) {
  const auto is_plannable = [&](const auto& part) { return IsPlannable(part, kind); };
  return std::ranges::all_of(graph.inputs(), is_plannable) && std::ranges::all_of(graph.nodes(), is_plannable);
}

void Extend(Pipeline& pipeline, const Pipeline& more) { pipeline.insert(pipeline.end(), more.begin(), more.end()); }

Pipeline Decomposition(const Backend& backend, PlanKind kind) {
  static const Pass kSpecialize = SpecializePass();
  return {{{Required(DeadCodePass()), kSpecialize, DecomposePass(backend, kind)}, true}};
}

Pipeline PlanPipeline(const Backend& backend, int num_variables = 0, bool allow_fallback = true) {
  Pipeline pipeline = backend.Passes(Backend::Stage::kSelection);
  pipeline.push_back({{AssignLayoutsPass(backend)}});
  if (backend.device()) pipeline.push_back({{PlaceTransfersPass(backend, num_variables, allow_fallback)}});
  Extend(pipeline, backend.Passes(Backend::Stage::kFinal));
  // A body gets these passes when it is planned itself.
  for (Phase& phase : pipeline) {
    for (Pass& pass : phase.passes) {
      pass.run = [run = pass.run](Graph& graph, PassManager& manager) -> absl::StatusOr<bool> {
        return graph.is_body() ? false : run(graph, manager);
      };
    }
  }
  return pipeline;
}

}  // namespace

std::vector<Pass> LoweringPasses(const Backend& backend) {
  Pipeline pipeline = backend.Passes(Backend::Stage::kSymbolic);
  pipeline.push_back({{ExpandContribOpsPass(), KeepTiedWeightsPass()}});
  Extend(pipeline, Decomposition(backend, PlanKind::kStatic));
  Extend(pipeline, PlanPipeline(backend));
  return PassesOf(pipeline);
}

Runtime::Runtime(std::shared_ptr<const Backend> backend, CompileOptions options, int opset)
    : backend_(std::move(backend)), options_(std::move(options)), opset_(opset), exact_plans_{options_.max_plans} {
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
  Pipeline pipeline = {{{ExpandGradientOpsPass(), Required(DeadCodePass()), ExpandContribOpsPass()}}};
  if (backend_->takes_symbolic_dims()) pipeline.push_back({{KeepTiedWeightsPass()}});
  Extend(pipeline, *options_.pipeline);
  Extend(pipeline, backend_->Passes(Backend::Stage::kSymbolic));
  ABSL_RETURN_IF_ERROR(RunPasses(model, std::move(pipeline)));
  // Only now, so that no weight is copied that folding has replaced.
  SecureWeights(model);
  return absl::OkStatus();
}

Runtime::Program Runtime::NewProgram(std::shared_ptr<const Graph> graph) {
  Program program;
  program.graph_ = std::move(graph);
  program.exact_plans_ = &exact_plans_;
  program.is_symbolic_ = backend_->takes_symbolic_dims();
  return program;
}

Runtime::Program Runtime::PartOf(const Program& whole, std::shared_ptr<const Graph> graph) {
  Program program;
  program.graph_ = std::move(graph);
  program.exact_plans_ = whole.exact_plans_;
  program.is_symbolic_ = whole.is_symbolic_;
  return program;
}

void Runtime::CompileBodiesOf(Graph& graph, const Program& program) {
  CompileBodies(graph, [&](std::shared_ptr<const Graph> body) -> BodyRunner {
    const auto part = std::make_shared<const Program>(PartOf(program, std::move(body)));
    const auto run = [this, part](absl::Span<const Datum> inputs, std::vector<Datum>& outputs) {
      return Run(*part, inputs, absl::OkStatus, outputs, nullptr, ProfileScope::current());
    };
    const auto anticipate = [this, part](absl::Span<const Datum> inputs) {
      // A branch may be unfit for the inputs of a run that does not take it.
      const absl::StatusOr<Shared> found = Find(*part, inputs, absl::OkStatus, /*is_exact=*/false);
      if (found.ok() && (*found)->symbolic_plan && !(*found)->segments) (*found)->symbolic_plan->Anticipate(inputs);
    };
    return {run, anticipate};
  });
}

absl::StatusOr<GraphRunner> Runtime::PlanForEachSize(const Node& node) {
  constexpr int kMostPlans = 8;
  const auto own = std::make_shared<std::pair<ExactPlans, Program>>(ExactPlans{kMostPlans}, Program());
  ABSL_ASSIGN_OR_RETURN(own->second.graph_, Isolate(node));
  own->second.exact_plans_ = &own->first;
  return [this, own](absl::Span<const Datum> inputs, std::vector<Datum>& outputs) {
    return Run(own->second, inputs, absl::OkStatus, outputs, nullptr, ProfileScope::current());
  };
}

absl::Status Runtime::MakePlan(std::unique_ptr<Graph> graph, const Program& program, int num_variables,
                               Specialization& into) {
  // Only a static plan has variables, and it updates those in place itself.
  if (!IsWhollyPlannable(*graph, PlanKind::kStatic)) num_variables = 0;
  Pipeline pipeline = PlanPipeline(*backend_, num_variables, options_.allow_fallback);
  for (Phase& phase : pipeline) {
    std::erase_if(phase.passes, [&](const Pass& pass) { return num_variables > 0 && pass.name == kCachesInPlace; });
  }
  Model model{std::move(graph), opset_};
  ABSL_RETURN_IF_ERROR(RunPasses(model, std::move(pipeline)));
  if (IsWhollyPlannable(*model.graph, PlanKind::kStatic)) {
    ABSL_ASSIGN_OR_RETURN(
        into.plan, Plan::Build(std::move(model.graph), *backend_, weights_, num_variables, options_.allow_fallback));
    ABSL_RETURN_IF_ERROR(CheckMemory("a run", static_cast<double>(into.plan->HostBytes()), options_.limits));
    ABSL_RETURN_IF_ERROR(into.plan->Reserve(*arenas_.Take()));
    if (options_.on_plan) options_.on_plan(into.plan->summary());
    return absl::OkStatus();
  }
  // No type may keep a symbol of a node that is gone.
  ABSL_RETURN_IF_ERROR(model.graph->ReinferAll().status());
  CompileBodiesOf(*model.graph, program);
  SymbolicPlan::Surroundings around{backend_.get(), &weights_, &options_,
                                    [this](const Node& node) { return PlanForEachSize(node); }};
  if (options_.on_plan) {
    around.report = [this](const PlanSummary& summary) {
      const ForkDelay delay;
      const std::scoped_lock compiling(compile_mutex_);
      options_.on_plan(summary);
    };
  }
  ABSL_ASSIGN_OR_RETURN(into.symbolic_plan, SymbolicPlan::Build(std::move(model.graph), std::move(around)));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const StepInfo>> Runtime::PrepareDynamic(Graph& graph, const Program& program) {
  std::vector<std::string> ops;
  StepInfo info{.implementation = "interpreter"};
  for (const Node& node : graph.nodes()) {
    if (node.Is<ops::Constant>()) continue;
    if (std::ranges::count(ops, node.op().name()) == 0) ops.emplace_back(node.op().name());
    if (info.node.empty()) info.node = node.Describe();
    if (node.num_bodies() > 0 || node.op().Has(kReshapes) || !CountsAsFallback(node)) continue;
    info.fallback =
        program.is_symbolic_ ? "its values are no tensors of known rank" : "its results are no static tensors";
    if (!options_.allow_fallback)
      return FallbackRefusal(*backend_, absl::StrCat(node.Describe(), " (", info.fallback, ")"));
  }
  CompileBodiesOf(graph, program);
  info.op = ops.empty() ? "Constant" : absl::StrJoin(ops, "+");
  return std::make_shared<const StepInfo>(std::move(info));
}

absl::StatusOr<Runtime::Shared> Runtime::Specialize(const Program& program, absl::Span<const Datum> inputs,
                                                    bool is_exact) {
  const SettledDisputes settled;
  const PlanKind kind = program.is_symbolic_ ? PlanKind::kSymbolic : PlanKind::kStatic;
  auto result = std::make_shared<Specialization>(program.graph_);
  Model model{program.graph().Clone(), opset_};
  std::vector<CallShapes> calls = program.calls_;
  calls.push_back(ShapesOf(inputs));
  bool retyped = false;
  ABSL_ASSIGN_OR_RETURN(result->guard, is_exact ? InputGuard::Specialize(*model.graph, calls.back(), retyped)
                                                : InputGuard::Generalize(*model.graph, calls, retyped));
  Pipeline pipeline = retyped ? *options_.pipeline : Pipeline{};
  Extend(pipeline, Decomposition(*backend_, kind));
  ABSL_RETURN_IF_ERROR(RunPasses(model, std::move(pipeline)));
  ABSL_RETURN_IF_ERROR(CheckLimits(*model.graph, options_.limits));
  if (IsWhollyPlannable(*model.graph, kind)) {
    const auto num_variables = static_cast<int>(program.graph().inputs().size() - inputs.size());
    ABSL_RETURN_IF_ERROR(MakePlan(std::move(model.graph), program, num_variables, *result));
    return result;
  }
  ABSL_ASSIGN_OR_RETURN(result->segments, SplitIntoSegments(*model.graph, kind));
  Segments& segments = *result->segments;
  if (segments.planned.graph) ABSL_RETURN_IF_ERROR(MakePlan(std::move(segments.planned.graph), program, 0, *result));
  if (segments.dynamic.graph) {
    ABSL_ASSIGN_OR_RETURN(result->dynamic_info, PrepareDynamic(*segments.dynamic.graph, program));
  }
  if (segments.rest.graph) result->rest = PartOf(program, std::move(segments.rest.graph));
  return result;
}

}  // namespace graphopt
