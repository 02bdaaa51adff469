// Runs graphs of any shapes, by making plans for the ones that come.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "graphopt/lowering/executable.h"
#include "lowering/placement/segments.h"
#include "lowering/runtime/bodies.h"
#include "lowering/runtime/plan.h"
#include "lowering/symbolic/input_guard.h"
#include "lowering/symbolic/symbolic_plan.h"

namespace graphopt {

class Runtime {
  struct Specialization;
  using Shared = std::shared_ptr<const Specialization>;

  // Plans that are each for one set of shapes, the most recently used first.
  struct ExactPlans {
    int most;
    std::list<Shared> plans;
  };

 public:
  // A graph whose input shapes may still be symbolic, and the plans for it.
  class Program {
   public:
    const Graph& graph() const { return *graph_; }

   private:
    friend class Runtime;

    std::shared_ptr<const Graph> graph_;
    ExactPlans* exact_plans_ = nullptr;
    // Whether its plans may have symbols.
    bool is_symbolic_ = false;
    // The oldest first, so that a call keeps the plan that it has had. And the call that each was made for.
    mutable std::vector<Shared> general_plans_;
    mutable std::vector<CallShapes> calls_;
  };
  // Called before a plan is made for new shapes.
  using InputCheck = absl::FunctionRef<absl::Status()>;

  Runtime(std::shared_ptr<const Backend> backend, CompileOptions options, int opset);

  // What is done once for a model.
  absl::Status Optimize(Model& model);
  Program NewProgram(std::shared_ptr<const Graph> graph);
  // The inputs of `program` beyond `inputs` are its variables.
  absl::Status Prepare(const Program& program, absl::Span<const Datum> inputs, InputCheck check,
                       std::vector<Datum>* outputs);
  absl::Status Run(const Program& program, absl::Span<const Datum> inputs, InputCheck check,
                   std::vector<Datum>& outputs, VariableStore* variables = nullptr, Profile* profile = nullptr);

 private:
  // A program for the input shapes that a guard admits.
  struct Specialization {
    std::weak_ptr<const Graph> graph;
    InputGuard guard;
    // At most one of these two.
    std::unique_ptr<Plan> plan;
    std::unique_ptr<SymbolicPlan> symbolic_plan;
    // Absent if the plan is the whole program. Its planned graph has become the plan, and its rest a program.
    std::optional<Segments> segments;
    std::shared_ptr<const StepInfo> dynamic_info;
    std::optional<Program> rest;
    mutable std::atomic_flag is_warm;
  };

  // planner.cc
  absl::Status RunPasses(Model& model, Pipeline pipeline);
  absl::StatusOr<Shared> Specialize(const Program& program, absl::Span<const Datum> inputs, bool is_exact);
  absl::Status MakePlan(std::unique_ptr<Graph> graph, const Program& program, int num_variables, Specialization& into);
  absl::StatusOr<std::shared_ptr<const StepInfo>> PrepareDynamic(Graph& graph, const Program& program);
  void CompileBodiesOf(Graph& graph, const Program& program);
  absl::StatusOr<GraphRunner> PlanForEachSize(const Node& node);
  static Program PartOf(const Program& whole, std::shared_ptr<const Graph> graph);

  // runtime.cc
  absl::StatusOr<Shared> Find(const Program& program, absl::Span<const Datum> inputs, InputCheck check, bool is_exact);
  Shared FindCached(const Program& program, absl::Span<const Datum> inputs, bool is_exact);
  absl::Status RunPlan(const Specialization& specialization, absl::Span<const Datum> inputs,
                       std::vector<Datum>& outputs, Profile* profile);
  absl::Status RunSegments(const Specialization& specialization, std::vector<Datum>& values, Profile* profile);
  absl::Status RunAllSegments(Shared first, absl::Span<const Datum> inputs, std::vector<Datum>& outputs,
                              Profile* profile);

  std::shared_ptr<const Backend> backend_;
  CompileOptions options_;
  int opset_;
  Pool<Arena> arenas_;
  // Held while a plan is made, which leaves the runs that have theirs undisturbed.
  std::mutex compile_mutex_;
  WeightCache weights_;
  ExactPlans exact_plans_;
};

}  // namespace graphopt
