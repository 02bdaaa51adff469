#include "graphopt/lowering/state.h"

#include <algorithm>

namespace graphopt {
namespace {

absl::StatusOr<size_t> PositionOf(const std::string& name, const std::vector<std::string>& names, const char* kind) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return Invalid("the model has no ", kind, " ", Quoted(name));
  return found - names.begin();
}

}  // namespace

absl::StatusOr<State> State::Of(Executable executable, const std::vector<Link>& links) {
  State state(std::move(executable));
  for (const auto& [input, output] : links) {
    if (state.Find(input).ok()) return Invalid("input ", Quoted(input), " is linked twice");
    ABSL_ASSIGN_OR_RETURN(const size_t to, PositionOf(input, state.executable_.input_names(), "input"));
    ABSL_ASSIGN_OR_RETURN(const size_t from, PositionOf(output, state.executable_.output_names(), "output"));
    state.kept_.push_back({to, from});
  }
  return state;
}

absl::StatusOr<size_t> State::Find(std::string_view name) const {
  for (size_t i = 0; i < kept_.size(); ++i) {
    if (executable_.input_names()[kept_[i].input] == name) return i;
  }
  return Invalid("there is no state ", Quoted(name));
}

absl::Status State::Set(std::string_view name, Tensor value) {
  ABSL_ASSIGN_OR_RETURN(const size_t position, Find(name));
  kept_[position].value = std::move(value);
  return absl::OkStatus();
}

absl::StatusOr<Tensor> State::Get(std::string_view name) const {
  ABSL_ASSIGN_OR_RETURN(const size_t position, Find(name));
  const auto* tensor = std::get_if<Tensor>(&kept_[position].value);
  if (!tensor) return Invalid("state ", Quoted(name), " holds no tensor");
  return *tensor;
}

absl::StatusOr<std::vector<Datum>> State::Run(std::vector<Datum> inputs, Profile* profile) {
  for (const auto& [input, output, value] : kept_) {
    if (input < inputs.size() && std::holds_alternative<std::monostate>(inputs[input])) inputs[input] = value;
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Datum> outputs, executable_.Run(inputs, profile));
  for (auto& [input, output, value] : kept_) {
    const auto* tensor = std::get_if<Tensor>(&outputs[output]);
    value = tensor && tensor->num_elements() == 0 ? inputs[input] : outputs[output];
  }
  return outputs;
}

}  // namespace graphopt
