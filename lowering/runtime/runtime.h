// Runs graphs of any shapes, by specializing them for the ones that come.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "graphopt/lowering/executable.h"
#include "lowering/placement/segments.h"
#include "lowering/runtime/plan.h"

namespace graphopt {

class Runtime {
 public:
  // A graph whose input shapes may still be symbolic.
  using Program = std::shared_ptr<const Graph>;
  // Called before a program is specialized for new shapes.
  using InputCheck = absl::FunctionRef<absl::Status()>;

  Runtime(std::shared_ptr<const Backend> backend, CompileOptions options, int opset);

  // What is done once for a model.
  absl::Status Optimize(Model& model);
  // The inputs of `program` beyond `inputs` are its variables.
  absl::Status Prepare(const Program& program, absl::Span<const Datum> inputs, InputCheck check,
                       std::vector<Datum>* outputs);
  absl::Status Run(const Program& program, absl::Span<const Datum> inputs, InputCheck check,
                   std::vector<Datum>& outputs, VariableStore* variables = nullptr, Profile* profile = nullptr);

 private:
  // A program for one set of input shapes.
  struct Specialization {
    std::weak_ptr<const Graph> program;
    // The element type and the sizes of each input that is a tensor.
    std::vector<std::pair<DType, Sizes>> shapes;
    std::unique_ptr<Plan> plan;
    // Absent if the plan is the whole program. Its planned graph has become the plan, and its rest a program.
    std::optional<Segments> segments;
    std::shared_ptr<const StepInfo> dynamic_info;
    Program rest;
    mutable std::atomic_flag is_warm;
  };
  using Shared = std::shared_ptr<const Specialization>;

  absl::StatusOr<Shared> Find(const Program& program, absl::Span<const Datum> inputs, InputCheck check);
  Shared FindCached(const Program& program, absl::Span<const Datum> inputs);
  absl::StatusOr<Shared> Specialize(const Program& program, absl::Span<const Datum> inputs);
  absl::Status RunPasses(Model& model, Pipeline pipeline);
  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(std::unique_ptr<Graph> graph, int num_variables = 0);
  absl::StatusOr<std::shared_ptr<const StepInfo>> PrepareDynamic(Graph& graph);
  absl::Status RunSegments(const Specialization& specialization, std::vector<Datum>& values, Profile* profile);
  absl::Status RunAllSegments(Shared first, absl::Span<const Datum> inputs, std::vector<Datum>& outputs,
                              Profile* profile);

  std::shared_ptr<const Backend> backend_;
  CompileOptions options_;
  int opset_;
  Pool<Arena> arenas_;

  // Held while specializing, which leaves the runs of known shapes undisturbed.
  std::mutex compile_mutex_;
  WeightCache weights_;

  // The most recently used first.
  std::list<Shared> cache_;
};

}  // namespace graphopt
