#include "lowering/training/settings.h"

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace graphopt {
namespace {

// Such as "Sgd(weight_decay=0.01)".
std::string DescribeOptimizer(const Operator& optimizer) {
  const auto append = [](std::string* out, const Attribute& attribute) {
    // StrFormat would end the process if it ran out of memory.
    std::array<char, 32> digits{};
    absl::SNPrintF(digits.data(), digits.size(), "%.7g", std::get<float>(attribute.value));
    absl::StrAppend(out, attribute.name, "=", digits.data());
  };
  // The others only choose among spellings of the same arithmetic.
  Attributes numbers = optimizer.attributes();
  std::erase_if(numbers, [](const Attribute& attribute) { return !std::holds_alternative<float>(attribute.value); });
  return absl::StrCat(optimizer.name(), "(", absl::StrJoin(numbers, ", ", append), ")");
}

// Tells apart models whose variables are alike.
std::string Fingerprint(const Graph& graph) {
  absl::crc32c_t checksum{0};
  Walk(graph, [&](const Node& node) { checksum = absl::ExtendCrc32c(checksum, node.op().name()); });
  return absl::StrCat(graph.num_nodes(), " nodes with checksum ",
                      absl::Hex(static_cast<uint32_t>(checksum), absl::kZeroPad8));
}

std::string DescribeTensor(const std::pair<std::string, Tensor>& named) {
  return absl::StrCat(named.second.type().ToString(), " ", Quoted(named.first));
}

std::string DescribeCriterion(const Criterion& criterion, const Judge& judge) {
  const std::string of = criterion.prediction.empty() ? "" : " of " + criterion.prediction;
  if (judge.kind == Criterion::Kind::kCrossEntropy)
    return absl::StrCat("cross-entropy", of, " along axis ", judge.class_axis);
  return (judge.kind == Criterion::Kind::kMse ? "mse" : "bce") + of;
}

}  // namespace

Settings SettingsOf(const Model& model, const Objective& objective, const TrainOptions& options) {
  Settings settings = {
      {"model", Fingerprint(*model.graph)},
      {"loss", objective.judge ? DescribeCriterion(*options.criterion, *objective.judge) : objective.trainable.target},
      {"optimizer", DescribeOptimizer(options.optimizer)},
      {"seed", absl::StrCat(options.seed)}};
  if (options.clip_norm) settings["clipping norm"] = absl::StrCat(*options.clip_norm);
  return settings;
}

std::string DescribeSchedule(const Schedule& schedule) {
  const std::string warmup = schedule.warmup_steps > 0 ? absl::StrCat(schedule.warmup_steps, " steps of warm-up") : "";
  return absl::StrCat(warmup, schedule.last_step && !warmup.empty() ? ", then " : "",
                      schedule.last_step ? "cosine" : "");
}

absl::Status CheckResumable(const Checkpoint& theirs, const Checkpoint& ours) {
  const auto mismatch = [](std::string_view there, std::string_view here) {
    return Invalid("the checkpoint has ", there, ", but this run has ", here,
                   "; resume with the model, the data and the options that it was taken with");
  };
  Settings there = theirs.settings, here = ours.settings;
  for (const Settings* settings : {&ours.settings, &theirs.settings}) {
    for (const auto& [name, unused] : *settings) {
      if (there[name] == here[name]) continue;
      return mismatch(there[name].empty() ? "no " + name : absl::StrCat("the ", name, " ", Quoted(there[name])),
                      here[name].empty() ? "none" : Quoted(here[name]));
    }
  }
  if (theirs.tensors.size() != ours.tensors.size())
    return mismatch(absl::StrCat(theirs.tensors.size(), " tensors"), absl::StrCat(ours.tensors.size()));
  for (size_t i = 0; i < ours.tensors.size(); ++i) {
    const std::string one = DescribeTensor(theirs.tensors[i]), other = DescribeTensor(ours.tensors[i]);
    if (one != other) return mismatch(one, other);
  }
  return absl::OkStatus();
}

uint32_t ChecksumOfSettings(const Checkpoint& checkpoint) {
  absl::crc32c_t checksum{0};
  for (const auto& [name, setting] : checkpoint.settings) checksum = absl::ExtendCrc32c(checksum, name + setting);
  for (const auto& named : checkpoint.tensors) checksum = absl::ExtendCrc32c(checksum, DescribeTensor(named));
  return static_cast<uint32_t>(checksum);
}

}  // namespace graphopt
