#include "tools/cli/data/inputs.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "ir/eval/limit_checks.h"
#include "ir/eval/work.h"
#include "ir/onnx/encoding/data_set.h"
#include "ir/onnx/encoding/datum_file.h"
#include "tools/cli/data/npy.h"
#include "tools/cli/exit_status.h"

namespace graphopt::cli {
namespace {

const Value* FindInput(const Model& model, std::string_view name) {
  const auto inputs = model.graph->inputs();
  const auto* found = std::ranges::find(inputs, name, &Value::name);
  return found == inputs.end() ? nullptr : *found;
}

// Null unless exactly one input has no default.
const Value* OnlyInput(const Model& model) {
  Values required(model.graph->inputs().begin(), model.graph->inputs().end());
  std::erase_if(required, [&](const Value* input) { return model.defaults.contains(input->name()); });
  return required.size() == 1 ? required.front() : nullptr;
}

absl::Status NoSuchInput(std::string_view name) {
  return Invalid("the model has no input ", Quoted(name), "; graph-opt inspect lists its inputs");
}

absl::StatusOr<NamedDatum> ReadNamedFile(const Model& model, std::string_view text) {
  size_t split = text.find('=');
  if (split == std::string_view::npos) return WrongUsage("--input takes NAME=FILE, not ", Quoted(text));
  // The name may hold '=' too.
  while (split != std::string_view::npos && !FindInput(model, text.substr(0, split))) split = text.find('=', split + 1);
  if (split == std::string_view::npos) return NoSuchInput(text.substr(0, text.find('=')));
  const Value* input = FindInput(model, text.substr(0, split));
  const std::filesystem::path path = text.substr(split + 1);
  if (path.extension() == ".pb") {
    ABSL_ASSIGN_OR_RETURN(NamedDatum named, ReadDatumFile(path, input->type()));
    return NamedDatum{input->name(), std::move(named.datum)};
  }
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, ReadNpy(path));
  return NamedDatum{input->name(), std::move(tensor)};
}

bool HasVastInput(const Model& model) {
  return std::ranges::any_of(model.graph->inputs(), [](const Value* input) {
    return input->type().is_static() && CountElements(input->type().sizes()) > int64_t{1} << 28U;
  });
}

std::optional<Dim> ParseDim(std::string_view text) {
  int64_t size = 0;
  if (text == "?" || text == "-1") return Dim::Unknown();
  if (absl::SimpleAtoi(text, &size) && size >= 0) return size;
  if (text.empty() || (!absl::ascii_isalpha(text.front()) && text.front() != '_')) return std::nullopt;
  return Dim::Symbol(std::string(text));
}

}  // namespace

FlagGroup InputOptions::Flags() {
  return {"Inputs (made up unless given)",
          {
              {"--input", &files, "NAME=FILE", "Reads an input from a .npy or .pb file."},
              {"--input-dir", &folder, "DIR", "Reads input_K.pb, matched by the name in the file, else by position."},
              {"--test-input-shape", &shapes, "NAME:1,8 ...", "The sizes to make up; the model stays dynamic."},
              {"--seed", &seed, "N", "For the values that are made up."},
          }};
}

absl::StatusOr<std::optional<Inputs>> ReadInputs(const Model& model, const InputOptions& options) {
  if (options.files.empty() && options.folder.empty() && options.data.empty()) return std::nullopt;
  std::map<std::string, Datum> given;
  if (!options.folder.empty()) {
    ABSL_ASSIGN_OR_RETURN(given, ReadInputFiles(options.folder, model));
  }
  for (const std::string& text : options.files) {
    ABSL_ASSIGN_OR_RETURN(NamedDatum named, ReadNamedFile(model, text));
    given[named.name] = std::move(named.datum);
  }
  for (const auto& [name, datum] : options.data) given[name] = datum;
  absl::StatusOr<Inputs> inputs = OrderInputs(model, given);
  if (!inputs.ok()) return Invalid(inputs.status().message(), "; give it with --input NAME=FILE");
  ABSL_RETURN_IF_ERROR(CheckInputTypes(model, *inputs));
  return *std::move(inputs);
}

absl::StatusOr<SampleOptions> SampleOptionsFor(const Model& model, const InputOptions& options) {
  SampleOptions sample{.seed = static_cast<uint64_t>(options.seed.value_or(0))};
  ABSL_ASSIGN_OR_RETURN(const auto shapes, ParseShapes(model, options.shapes));
  for (const auto& [name, dims] : shapes) {
    const std::optional<Sizes> sizes = ToSizes(dims);
    if (!sizes) return WrongUsage("--test-input-shape takes only numbers, not ", ToString(dims));
    sample.sizes[name] = *sizes;
  }
  return sample;
}

absl::Status WithInputs(const Model& model, const InputOptions& options, const ModelLimits& limits,
                        absl::FunctionRef<absl::Status(const Inputs&)> use) {
  const WorkLimit limit(limits);
  ABSL_ASSIGN_OR_RETURN(const std::optional<Inputs> given, ReadInputs(model, options));
  if (given) return use(*given);
  ABSL_ASSIGN_OR_RETURN(const SampleOptions sample, SampleOptionsFor(model, options));
  // Making these up takes long, so what is going to be refused is refused first.
  if (HasVastInput(model)) ABSL_RETURN_IF_ERROR(CheckLimits(*model.graph, limits));
  return TryUsualSamples(model, sample, 1, [&](const Sample&, const Inputs& inputs) { return use(inputs); });
}

absl::StatusOr<std::map<std::string, Dims>> ParseShapes(const Model& model, const std::vector<std::string>& texts) {
  std::map<std::string, Dims> shapes;
  for (const std::string_view text : texts) {
    absl::Status malformed = WrongUsage(Quoted(text), " is no shape; write one like NAME:batch,3,224,224");
    const size_t colon = text.rfind(':');
    const bool has_name = colon != std::string_view::npos;
    const std::string_view list = has_name ? text.substr(colon + 1) : text;
    Dims dims;
    for (const std::string_view item : absl::StrSplit(list, ',')) {
      const std::optional<Dim> dim = ParseDim(absl::StripAsciiWhitespace(item));
      if (dim) dims.push_back(*dim);
      if (!dim && !list.empty()) return malformed;
    }
    const Value* input = has_name ? FindInput(model, text.substr(0, colon)) : OnlyInput(model);
    if (!input) return has_name ? NoSuchInput(text.substr(0, colon)) : malformed;
    shapes[input->name()] = std::move(dims);
  }
  return shapes;
}

absl::StatusOr<VerifyOptions> VerifyOptionsFor(const Model& model, const InputOptions& options,
                                               const ModelLimits& limits) {
  const WorkLimit limit(limits);
  VerifyOptions verify{.limits = limits};
  ABSL_ASSIGN_OR_RETURN(verify.given, ReadInputs(model, options));
  ABSL_ASSIGN_OR_RETURN(verify.sample, SampleOptionsFor(model, options));
  return verify;
}

}  // namespace graphopt::cli
