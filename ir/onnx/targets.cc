// The targets that come with this library, and so all that rewrites and export know of other runtimes' habits.
#include <algorithm>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/core.h"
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

// As of its release 1.32.
constexpr int kLatestOpsetOfOnnxRuntime = 28;

absl::Status CheckForItsCpuKernels(const Node& node, int opset) {
  // The first opset with a version of each op that it has neither a kernel nor a function for.
  static const std::map<std::string_view, int> kFirstMissing = {{"Attention", 25},
                                                                {"Bernoulli", 22},
                                                                {"DequantizeLinear", 28},
                                                                {"GlobalLpPool", 22},
                                                                {"ImageDecoder", 1},
                                                                {"MaxRoiPool", 22},
                                                                {"Multinomial", 22},
                                                                {"Optional", 28},
                                                                {"OptionalGetElement", 28},
                                                                {"OptionalHasElement", 28},
                                                                {"QuantizeLinear", 28},
                                                                {"RandomNormal", 22},
                                                                {"RandomNormalLike", 22},
                                                                {"RandomUniform", 22},
                                                                {"RandomUniformLike", 22},
                                                                {"ReduceLogSum", 28},
                                                                {"ReduceLogSumExp", 28},
                                                                {"RoiAlign", 22},
                                                                {"SwiGLU", 1}};
  const auto found = node.op().domain().empty() ? kFirstMissing.find(node.op().name()) : kFirstMissing.end();
  if (found != kFirstMissing.end() && opset >= found->second)
    return Unsupported("ONNX Runtime has no kernel for it from opset ", found->second, " on");
  if (opset > kLatestOpsetOfOnnxRuntime)
    return Unsupported("ONNX Runtime reads opsets up to ", kLatestOpsetOfOnnxRuntime);
  return node.op().domain() == "graphopt" ? Unsupported("only graph-opt runs it") : CheckForOnnxRuntime(node, opset);
}

absl::Status CheckRestrictions(const Target::Restrictions& restrictions, const Node& node, int opset) {
  if (node.Is<ops::Constant>()) return absl::OkStatus();
  if (!restrictions.ops.empty()) {
    const std::string_view domain = node.op().domain();
    const std::string name = absl::StrCat(domain, domain.empty() ? "" : ".", node.op().name());
    if (!restrictions.ops.contains(name)) return Unsupported(Quoted(name), " is not among the allowed ops");
  }
  const auto is_high = [&](const Value* value) { return value && restrictions.ExceedsRank(value->type()); };
  if (restrictions.max_rank &&
      (std::ranges::any_of(node.operands(), is_high) || std::ranges::any_of(node.results(), is_high)))
    return Unsupported("a tensor has more than ", *restrictions.max_rank, " axes");
  if (restrictions.avoids_int64 && !NeedlessInt64Operands(node, opset).empty())
    return Unsupported("it computes in int64, on values that may need it");
  return absl::OkStatus();
}

}  // namespace

const Target& Target::Onnx() {
  static const Target kOnnx = [] {
    Target target{.name = "ONNX"};
    // Runtimes have put ops of their own into its domains.
    target.check = [](const Node& node, int /*opset*/) {
      return node.Is<ops::Opaque>() && !FindSchema(node.op()) ? Unsupported("ONNX has no such op") : absl::OkStatus();
    };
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

const Target& Target::OnnxRuntimeOnly() {
  static const Target kOnly = [] {
    Target target = OnnxRuntime();
    target.check = CheckForItsCpuKernels;
    target.spellings.has_onnx_runtime_ops = true;
    return target;
  }();
  return kOnly;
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
  ABSL_RETURN_IF_ERROR(CheckRestrictions(restrictions, node, opset));
  return is_file && !(respells && respells(node)) ? CheckExportable(node, opset) : absl::OkStatus();
}

}  // namespace graphopt
