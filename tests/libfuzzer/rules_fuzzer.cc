// A rule file, and its rules at work on a model.
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/pass.h"
#include "graphopt/passes/rule_file.h"
#include "tests/libfuzzer/harness.h"

namespace graphopt::fuzz {
namespace {

// It holds what the seeds look for.
constexpr std::string_view kModel = R"(
  <ir_version: 10, opset_import: ["" : 18]>
  g (float[n,1,4,4] x, int64[2] k) => (float[] y, float[] z, int64[] j)
  <float[1,1,1,1] w = {2}, float[1] b = {3}, float one = {1}, float zero = {0}> {
    c = Conv <pads = [1, 1, 1, 1]> (x, w, b)
    r = Relu(c)
    s = Softmax <axis = 2> (r)
    l = Log(s)
    d = Div(one, l)
    t = Transpose <perm = [0, 1, 3, 2]> (d)
    u = Transpose <perm = [0, 1, 3, 2]> (t)
    p, q = Split <axis = 3, num_outputs = 2> (u)
    m = Mul(p, p)
    y = Add(m, zero)
    z = Sub(q, q)
    i = Neg(k)
    j = Neg(i)
  })";

}  // namespace

void TryInput(std::string_view bytes) {
  static const Model kOriginal = ModelFromText(kModel).value();
  const absl::StatusOr<Rules> rules = RulesFromText(bytes);
  if (!Passes(rules.status())) return;
  Model model = kOriginal.Clone();
  // The manager reports a rule that is wrong, or never ends, as kInternal, and here the file is to blame for that.
  if (PassManager(model, {.max_rewrites = 50}).Run(RewritePass("fuzzed", "", *rules)).ok()) {
    Passes(ModelToBytes(model).status());
  }
}

}  // namespace graphopt::fuzz
