// Compiles a model for a backend, and runs it.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/ir/limits.h"
#include "graphopt/lowering/backend.h"

namespace graphopt {

struct StepInfo {
  std::string op;
  // As Node::Describe() has it.
  std::string node;
  std::string implementation;
  // If it runs on the reference interpreter because the backend cannot run it: the reason.
  std::string fallback;
  // The least that it has to do. In a symbolic plan, these are for the first sizes that it was timed on.
  double multiply_adds = 0;
  double weight_bytes = 0;
  double other_bytes = 0;
};

struct StepTime {
  std::shared_ptr<const StepInfo> step;
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::duration duration;
};

// A run appends one entry for each step.
using Profile = std::vector<StepTime>;

// A plan runs a graph as a flat list of steps. A static one is for one set of input shapes, and has one arena. A
// symbolic one serves many shapes; its summary is of its first run, and has no buffers.
struct PlanSummary {
  struct Buffer {
    std::string name;
    int64_t offset;
    int64_t bytes;
    // Positions in `steps`.
    int first_step;
    int last_step;
  };

  std::vector<StepInfo> steps;
  std::vector<Buffer> buffers;
  int64_t arena_bytes = 0;
  // No arena can be smaller than this.
  int64_t peak_live_bytes = 0;
  bool is_symbolic = false;

  // One line for each step, with its kernel and the buffers that it is the first to use.
  std::string ToString() const;
};

struct CompileOptions {
  // Its observers see every pass down to the last, and must outlive the executable if it has dynamic shapes.
  PassOptions passes;
  // The rewrites that come before the backend's; by default DefaultPipeline().
  std::optional<Pipeline> pipeline;
  // If false, only the passes that running depends on are run.
  bool optimize = true;
  // If false, a node that would compute on the reference interpreter is an error. Shape arithmetic does not count.
  bool allow_fallback = true;
  // The plans that are kept. The one that was used longest ago goes first.
  int max_plans = 64;
  std::function<void(const PlanSummary&)> on_plan;
  // The last this many inputs are variables, and the last this many outputs their next values. They are static tensors
  // that a `Variables` holds, and are left out of the inputs and outputs of every call.
  int num_variables = 0;
  // Whether Compile and Prepare run a new plan's kernels once on zeros, which makes its first run as fast as the next.
  bool warms_up = true;
  ModelLimits limits;
};

// What a model carries from one run to the next, such as the weights in training. It stays where the backend computes,
// and is updated in place if the kernels can do that. One run at a time may use it.
class Variables {
 public:
  Variables(Variables&&) noexcept;
  Variables& operator=(Variables&&) noexcept;
  ~Variables();

  // Copies of the current values.
  absl::StatusOr<std::vector<Tensor>> Read() const;

 private:
  friend class Executable;
  struct State;
  explicit Variables(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Optimizes once, and makes a plan that serves all shapes if the backend can, or else one for each. Several threads may
// run it at once.
class Executable {
 public:
  // A model with static inputs is planned here, any other on Prepare or on its first run. If some ops cannot run at
  // all, the failure lists them.
  static absl::StatusOr<Executable> Compile(const Model& model, std::shared_ptr<const Backend> backend,
                                            CompileOptions options = {});

  // In the order in which every call takes and gives them. Variables are left out.
  const std::vector<std::string>& input_names() const;
  const std::vector<std::string>& output_names() const;

  // `inputs` has one datum for each input of the model; std::monostate stands for an input's default.
  absl::StatusOr<std::vector<Datum>> Run(absl::Span<const Datum> inputs, Profile* profile = nullptr) const;

  // The same without allocating: an entry of `outputs` that already is a tensor of the right type, such as one that
  // borrows the caller's buffer or is left from the last call, is written to. Any other is replaced.
  absl::Status RunInto(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, Profile* profile = nullptr) const;

  // For a model with variables: copies of their first values, and a run that updates them. If that fails, some may be
  // updated and others not. Models on one backend may share variables of the same types.
  absl::StatusOr<Variables> NewVariables(absl::Span<const Tensor> values) const;
  absl::Status RunInto(Variables& variables, absl::Span<const Datum> inputs, std::vector<Datum>& outputs,
                       Profile* profile = nullptr) const;

  // Makes a plan for just these shapes, which later calls with them take. If no shape depends on values, it is static,
  // and `outputs` gets tensors for RunInto to write to.
  absl::Status Prepare(absl::Span<const Datum> inputs, std::vector<Datum>* outputs = nullptr) const;

 private:
  struct State;
  explicit Executable(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace graphopt
