// Finding the plan for a call, and running it.
#include "lowering/runtime/runtime.h"

#include <algorithm>
#include <cstring>

#include "graphopt/ir/interpreter.h"
#include "ir/ops/common/strided.h"
#include "ir/support/brief_lock.h"
#include "ir/support/fork_gate.h"
#include "lowering/runtime/timing.h"

namespace graphopt {
namespace {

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

}  // namespace

Runtime::Shared Runtime::FindCached(const Program& program, absl::Span<const Datum> inputs, bool is_exact) {
  const auto admits = [&](const Shared& known) {
    return !known->graph.owner_before(program.graph_) && !program.graph_.owner_before(known->graph) &&
           known->guard.Admits(inputs);
  };
  const auto lock = LockBriefly(this);
  std::list<Shared>& exact = program.exact_plans_->plans;
  if (const auto found = std::ranges::find_if(exact, admits); found != exact.end()) {
    exact.splice(exact.begin(), exact, found);
    return *found;
  }
  const auto found = std::ranges::find_if(program.general_plans_, admits);
  return is_exact || found == program.general_plans_.end() ? nullptr : *found;
}

absl::StatusOr<Runtime::Shared> Runtime::Find(const Program& program, absl::Span<const Datum> inputs, InputCheck check,
                                              bool is_exact) {
  is_exact |= !program.is_symbolic_;
  if (Shared known = FindCached(program, inputs, is_exact)) return known;
  ABSL_RETURN_IF_ERROR(check());
  const ForkDelay delay;
  const std::scoped_lock compiling(compile_mutex_);
  if (Shared known = FindCached(program, inputs, is_exact)) return known;
  ABSL_ASSIGN_OR_RETURN(Shared made, Specialize(program, inputs, is_exact));
  // These go once the lock has.
  std::list<Shared> evicted;
  const auto lock = LockBriefly(this);
  if (is_exact) {
    auto& [most, plans] = *program.exact_plans_;
    plans.push_front(made);
    for (auto plan = plans.begin(); plan != plans.end();) {
      const auto next = std::next(plan);
      if ((*plan)->graph.expired()) evicted.splice(evicted.end(), plans, plan);
      plan = next;
    }
    if (std::ssize(plans) > std::max(most, 1)) evicted.splice(evicted.end(), plans, std::prev(plans.end()));
  } else {
    program.general_plans_.push_back(made);
    program.calls_.push_back(ShapesOf(inputs));
    if (std::ssize(program.calls_) > std::max(options_.max_plans, 1)) {
      evicted.push_back(program.general_plans_.front());
      program.general_plans_.erase(program.general_plans_.begin());
      program.calls_.erase(program.calls_.begin());
    }
  }
  return made;
}

absl::Status Runtime::Prepare(const Program& program, absl::Span<const Datum> inputs, InputCheck check,
                              std::vector<Datum>* outputs) {
  ABSL_ASSIGN_OR_RETURN(const Shared found, Find(program, inputs, check, /*is_exact=*/true));
  if (outputs && found->plan && !found->segments) {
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

absl::Status Runtime::RunPlan(const Specialization& specialization, absl::Span<const Datum> inputs,
                              std::vector<Datum>& outputs, Profile* profile) {
  return specialization.plan ? specialization.plan->Run(inputs, outputs, nullptr, *arenas_.Take(), profile)
                             : specialization.symbolic_plan->Run(inputs, outputs, profile);
}

// Leaves in `values` the inputs of the rest, or the outputs if there is none.
absl::Status Runtime::RunSegments(const Specialization& specialization, std::vector<Datum>& values, Profile* profile) {
  const Segments& segments = *specialization.segments;
  if (specialization.plan || specialization.symbolic_plan) {
    std::vector<Datum> results;
    ABSL_RETURN_IF_ERROR(RunPlan(specialization, Pick(values, segments.planned.inputs), results, profile));
    values.insert(values.end(), results.begin(), results.end());
  }
  const auto interpret = [&]() -> absl::Status {
    const ProfileScope scope(profile);
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> results,
                          Interpret(*segments.dynamic.graph, Pick(values, segments.dynamic.inputs)));
    values.insert(values.end(), results.begin(), results.end());
    return absl::OkStatus();
  };
  if (segments.dynamic.graph) {
    ABSL_RETURN_IF_ERROR(profile ? RunTimed(interpret, specialization.dynamic_info, nullptr, *profile) : interpret());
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
    ABSL_ASSIGN_OR_RETURN(current, Find(*current->rest, values, absl::OkStatus, /*is_exact=*/false));
  }
  return RunPlan(*current, values, outputs, profile);
}

absl::Status Runtime::Run(const Program& program, absl::Span<const Datum> inputs, InputCheck check,
                          std::vector<Datum>& outputs, VariableStore* variables, Profile* profile) {
  ABSL_ASSIGN_OR_RETURN(const Shared found, Find(program, inputs, check, /*is_exact=*/variables != nullptr));
  if (!found->segments && found->plan) return found->plan->Run(inputs, outputs, variables, *arenas_.Take(), profile);
  if (!found->segments && !variables) return found->symbolic_plan->Run(inputs, outputs, profile);
  if (!variables) return RunAllSegments(found, inputs, outputs, profile);

  // Only a static plan keeps variables in place. Here they are inputs and outputs like the others.
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> values, variables->Read());
  std::vector<Datum> all_inputs(inputs.begin(), inputs.end());
  all_inputs.insert(all_inputs.end(), values.begin(), values.end());
  ABSL_RETURN_IF_ERROR(RunAllSegments(found, all_inputs, outputs, profile));
  for (size_t i = values.size(); i-- > 0; outputs.pop_back()) {
    ABSL_RETURN_IF_ERROR(CheckNextValue(*program.graph().inputs()[inputs.size() + i], TypeOf(outputs.back())));
    values[i] = std::get<Tensor>(outputs.back());
  }
  return variables->Write(values);
}

}  // namespace graphopt
