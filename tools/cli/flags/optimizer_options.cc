#include "tools/cli/flags/optimizer_options.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "graphopt/ir/ops/optimizers.h"
#include "tools/cli/exit_status.h"

namespace graphopt::cli {
namespace {

absl::StatusOr<float> ParseReal(std::string_view flag, std::string_view text, bool is_fraction) {
  float number = 0;
  if (absl::SimpleAtof(text, &number) && number >= 0 && number < (is_fraction ? 1 : INFINITY)) return number;
  return WrongUsage(flag, ": ", Quoted(text), " is not a number of at least 0", is_fraction ? " and less than 1" : "");
}

}  // namespace

FlagGroup OptimizerOptions::Flags() {
  return {"Optimizer",
          {
              {"--optimizer", &name, "NAME", "One of sgd, momentum, adam and adamw. The default is adam."},
              {"--lr", &rate, "X", "The learning rate. The default is 0.001, or that of the resumed run."},
              {"--weight-decay", &weight_decay, "X", "The default is 0.01 for adamw, and else 0."},
              {"--momentum", &momentum, "X", "For momentum. The default is 0.9."},
              {"--beta1", &beta1, "X", "For adam and adamw. The default is 0.9."},
              {"--beta2", &beta2, "X", "For adam and adamw. The default is 0.999."},
              {"--epsilon", &epsilon, "X", "For adam and adamw. The default is 1e-8."},
          }};
}

absl::StatusOr<Operator> OptimizerOptions::Optimizer() const {
  const std::pair<std::string_view, Operator> optimizers[] = {
      {"sgd", ops::Sgd{}}, {"momentum", ops::Momentum{}}, {"adam", ops::Adam{}}, {"adamw", ops::AdamW{}}};
  const auto* chosen = std::ranges::find_if(optimizers, [&](const auto& entry) { return entry.first == name; });
  if (chosen == std::end(optimizers))
    return WrongUsage("there is no optimizer ", Quoted(name), "; choose sgd, momentum, adam or adamw");

  const struct {
    std::string_view flag, attribute, text;
    bool is_fraction;
  } settings[] = {{"--weight-decay", "weight_decay", weight_decay, false},
                  {"--momentum", "momentum", momentum, true},
                  {"--beta1", "beta1", beta1, true},
                  {"--beta2", "beta2", beta2, true},
                  {"--epsilon", "epsilon", epsilon, false}};
  Attributes attributes = chosen->second.attributes();
  for (const auto& [flag, attribute, text, is_fraction] : settings) {
    if (text.empty()) continue;
    const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
    if (found == attributes.end()) return WrongUsage(flag, " does not apply to --optimizer ", name);
    ABSL_ASSIGN_OR_RETURN(found->value, ParseReal(flag, text, is_fraction));
  }
  return Operator::FromAttributes(chosen->second.def(), attributes);
}

absl::StatusOr<std::optional<float>> OptimizerOptions::LearningRate() const {
  if (rate.empty()) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const float number, ParseReal("--lr", rate, false));
  return std::optional(number);
}

}  // namespace graphopt::cli
