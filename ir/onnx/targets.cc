// The targets that come with this library, and so all that rewrites and export know of other runtimes' habits.
#include <algorithm>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/optimizers.h"
#include "graphopt/ir/target.h"
#include "ir/onnx/opsets/conformance.h"
#include "onnx/defs/schema.h"

namespace graphopt {
namespace {

absl::Status CheckForOnnxRuntime(const Node& node, int opset) {
  if (node.Is<ops::Swish>() && opset > 24) return Unsupported("ONNX Runtime runs it only in opset 24");
  if (ops::NumOptimizerStates(node.op())) return Unsupported("only graph-opt runs it");
  const auto is_empty = [](const Value* value) {
    return value->type().is_ranked() && std::ranges::count(value->type().dims(), Dim(0)) > 0;
  };
  if (node.Is<ops::Attention>() && std::ranges::any_of(node.operands().first(3), is_empty)) {
    return Unsupported("ONNX Runtime takes no empty operand");
  }
  return absl::OkStatus();
}

}  // namespace

const Target& Target::Onnx() {
  static const Target kOnnx = [] {
    Target target{.name = "ONNX"};
    const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
    for (const char* domain : {"", "ai.onnx.ml"}) target.versions[domain] = ranges.at(domain).second;
    return target;
  }();
  return kOnnx;
}

const Target& Target::OnnxRuntime() {
  // Libraries of custom ops give it any domain.
  static const Target kOnnxRuntime{
      .name = "ONNX Runtime",
      .check = CheckForOnnxRuntime,
      .spellings = {.keeps_fusable_forms = true,
                    .attention_masks_have_rows = true,
                    // Told that the length is the same on both sides of a residual sum, it fuses the sum with the
                    // normalization after it, into a CPU kernel that is slower than the two were.
                    .hides_sequence_length = true}};
  return kOnnxRuntime;
}

Target Target::Backend(std::string name) {
  return {.name = std::move(name), .is_file = false, .spellings = {.keeps_fusable_forms = true}};
}

absl::Status Target::Accepts(const Node& node, int opset) const {
  if (!versions.empty()) {
    const std::string_view domain = node.op().domain();
    const auto found = versions.find(domain);
    if (found == versions.end()) return Unsupported(name, " lacks the domain ", Quoted(domain));
    if (const int version = domain.empty() ? opset : node.op().version(); version > found->second) {
      return Unsupported(name, " has its domain up to version ", found->second, ", not ", version);
    }
  }
  if (check) ABSL_RETURN_IF_ERROR(check(node, opset));
  return is_file ? CheckExportable(node, opset) : absl::OkStatus();
}

}  // namespace graphopt
