#include "absl/strings/substitute.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

const KernelCheck kSpecial{.implementation = "elementwise", .tolerance = 4e-6, .has_special_inputs = true};
const KernelCheck kExact{.implementation = "elementwise", .tolerance = 0, .has_special_inputs = true};

struct Call {
  std::string type;
  std::string text;
};

// Each call is an output. A further output depends on them all, so that they fall into few clusters.
std::string Together(std::string_view inputs, std::string_view shape, const std::vector<Call>& calls,
                     std::string_view before = "") {
  std::string outputs, nodes(before);
  for (size_t i = 0; i < calls.size(); ++i) {
    absl::SubstituteAndAppend(&outputs, "$0[$1] z$2, ", calls[i].type, shape, i);
    absl::SubstituteAndAppend(&nodes, " z$0 = $1", i, calls[i].text);
    absl::SubstituteAndAppend(&nodes, i == 0 ? " c0 = Equal(z0, z0)" : " e$0 = Equal(z$0, z$0) c$0 = And(c$1, e$0)", i,
                              i - 1);
  }
  return absl::Substitute("g ($0) => ($1 bool[$2] c$3) { $4 }", inputs, outputs, shape, calls.size() - 1, nodes);
}

std::vector<Call> AllOf(const std::string& type, const std::vector<std::string>& ops, std::string_view operands) {
  std::vector<Call> calls;
  calls.reserve(ops.size());
  for (const std::string& op : ops) calls.push_back({type, absl::StrCat(op, operands)});
  return calls;
}

std::string Unary(const std::string& type, const std::vector<std::string>& ops) {
  return Together(type + "[37] x", "37", AllOf(type, ops, "(x)"));
}

std::string OnEveryPair(const std::string& type, const std::vector<Call>& calls, std::string_view before = "") {
  return Together(absl::Substitute("$0[25,1] x, $0[25] y", type), "25,25", calls, before);
}

std::vector<std::string> Implementations(const PlanSummary& plan, std::string_view part) {
  std::vector<std::string> found;
  for (const StepInfo& step : plan.steps) {
    if (step.implementation.find(part) != std::string::npos) found.push_back(step.implementation);
  }
  return found;
}

TEST_CASE("OpenCL functions of one float keep NaN and infinity", "[opencl][elementwise]") {
  CheckOpenCl(Unary("float", {"Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Relu", "ThresholdedRelu"}), kExact);
  CheckOpenCl(Unary("float", {"Reciprocal", "Sqrt", "Exp", "Log", "Erf", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan",
                              "Sinh", "Cosh", "Tanh", "Asinh", "Acosh"}),
              kSpecial);
  CheckOpenCl(
      Unary("float", {"Atanh", "Expm1", "Log1p", "LeakyRelu<alpha=0.3>", "Elu<alpha=2.0>", "Selu", "Celu<alpha=0.7>",
                      "Sigmoid", "Swish<alpha=1.5>", "HardSigmoid", "HardSwish", "Gelu", "Gelu<approximate=\"tanh\">",
                      "Softplus", "Softsign", "Mish", "Shrink<bias=0.25,lambd=1.0>"}),
      kSpecial);
  CheckOpenCl(
      Together("float[37] x", "37",
               AllOf("bool", {"IsNaN", "IsInf", "IsInf<detect_negative=0>", "IsInf<detect_positive=0>"}, "(x)")),
      kExact);
}

TEST_CASE("OpenCL functions of two floats meet every pair of extremes", "[opencl][elementwise]") {
  CheckOpenCl(
      OnEveryPair("float", AllOf("float", {"Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "PRelu"}, "(x, y)")),
      kSpecial, kGpuAndCpu);
  std::vector<Call> calls = AllOf("bool", {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}, "(x, y)");
  calls.insert(calls.end(), {{"float", "Mod<fmod=1>(x, y)"},
                             {"float", "Where(z1, x, y)"},
                             {"float", "Max(z5, x, y)"},
                             {"float", "Mod(x, y)"}});
  CheckOpenCl(OnEveryPair("float", calls), kExact);
}

TEST_CASE("OpenCL integers are exact and wrap around", "[opencl][elementwise]") {
  for (const std::string type : {"int64", "uint64", "int8"}) {
    std::vector<Call> calls = AllOf(type, {"Add", "Sub", "Mul", "Max", "Min", "BitwiseXor"}, "(x, y)");
    calls.insert(calls.end(),
                 {{"bool", "Less(x, y)"}, {type, "Where(z6, x, y)"}, {type, "BitShift<direction=\"RIGHT\">(x, y)"}});
    CheckOpenCl(OnEveryPair(type, calls), kExact);
    // The divisors include -1, and the dividends the lowest number.
    CheckOpenCl(OnEveryPair(type,
                            {{type, "Div(x, d)"},
                             {type, "Mod(x, d)"},
                             {type, "Mod<fmod=1>(x, d)"},
                             {type, "Abs(z1)"},
                             {type, "Sign(z2)"},
                             {type, "BitwiseNot(z0)"}},
                            absl::Substitute("one = Constant<value=$0 {1}>() d = BitwiseOr(y, one)", type)),
                kExact);
  }
  CheckOpenCl(OnEveryPair("int64", {{"int64", "Pow(x, y)"}, {"int64", "PRelu(x, y)"}}), kExact);
  CheckOpenCl(OnEveryPair("uint32", AllOf("uint32",
                                          {"BitShift<direction=\"LEFT\">", "BitShift<direction=\"RIGHT\">",
                                           "BitwiseAnd", "BitwiseOr", "Mul"},
                                          "(x, y)")),
              kExact);
  CheckOpenCl(
      Together("int64[37] x", "37",
               {{"int64", "Add(x, big)"}, {"int64", "Neg(x)"}, {"int64", "Relu(x)"}, {"int64", "Clip(x, low, big)"}},
               "big = Constant<value=int64 {9007199254740993}>() low = Constant<value=int64 {-5}>()"),
      kExact, {Shaped::kLikeCpu});
}

TEST_CASE("OpenCL reports an integer division by zero", "[opencl][elementwise]") {
  const Executable executable = ValueOf(Executable::Compile(
      Parse("g (int32[3] x, int32[3] y) => (int32[3] z) { z = Div(x, y) }"), OpenClShaped(Shaped::kLikeGpu), {}));
  const Tensor x = Tensor::Of<int32_t>({3}, {7, INT32_MIN, -7});
  CheckFails(executable.Run({x, Tensor::Of<int32_t>({3}, {2, -1, 0})}).status(), "divided by zero");
  const std::vector<Datum> results = ValueOf(executable.Run({x, Tensor::Of<int32_t>({3}, {2, -1, 2})}));
  CHECK(std::get<Tensor>(results[0]) == Tensor::Of<int32_t>({3}, {3, INT32_MIN, -3}));
}

TEST_CASE("OpenCL casts round and truncate as the reference does", "[opencl][elementwise]") {
  const std::vector<Call> casts = {{"float", "Cast<to=1>(x)"},   {"uint8", "Cast<to=2>(x)"},
                                   {"int16", "Cast<to=5>(x)"},   {"int64", "Cast<to=7>(x)"},
                                   {"bool", "Cast<to=9>(x)"},    {"float16", "Cast<to=10>(x)"},
                                   {"uint64", "Cast<to=13>(x)"}, {"bfloat16", "Cast<to=16>(x)"}};
  for (const std::string type : {"float", "float16", "bfloat16", "int64", "uint64", "int32", "bool"}) {
    CheckOpenCl(Together(type + "[37] x", "37", casts), kExact);
  }
}

TEST_CASE("OpenCL logic, Clip and ops of many operands", "[opencl][elementwise]") {
  std::vector<Call> calls = AllOf("bool", {"And", "Or", "Xor", "Equal"}, "(x, y)");
  calls.insert(calls.end(), {{"bool", "Not(z2)"}, {"bool", "Where(x, y, z4)"}});
  CheckOpenCl(OnEveryPair("bool", calls), kExact);
  CheckOpenCl(Together("float[37] x, float low, float high", "37",
                       {{"float", "Clip(x, low, high)"},
                        {"float", "Clip(x, , one)"},
                        {"float", "Clip(x, one)"},
                        {"float", "Pow(x, three)"},
                        {"float", "Pow(x, whole)"}},
                       "one = Constant<value=float {1}>() three = Constant<value=float {3}>() "
                       "whole = Constant<value=int64 {5}>()"),
              {.implementation = "elementwise"});
  CheckOpenCl(
      "g (float[3,1,5] a, float[2,1] b, float c, float[3,2,5] d) => (float[3,2,5] y) { y = Mean(a, b, c, d, a) }",
      {"elementwise"});
}

TEST_CASE("OpenCL broadcasts in any shape and layout with one program", "[opencl][elementwise]") {
  for (const auto& [a, b] : std::vector<std::pair<std::string, std::string>>{{"2,3,5,19", "2,3,5,19"},
                                                                             {"2,3,5,19", "19"},
                                                                             {"2,19,5,3", "19,1,1"},
                                                                             {"2,1,5,1", "3,1,18"},
                                                                             {"1,1,1,1", "1"},
                                                                             {"2,3,5,4", "1"}}) {
    for (const std::string_view first : {"Identity", "Transpose<perm=[0,1,3,2]>"}) {
      CheckOpenCl(absl::Substitute(R"(g (float[$0] a, float[$1] b) => (float[?,?,?,?] y) {
                                        t = $2(a) u = Abs(t) v = $2(u) s = Sub(v, b) y = Mul(s, s) })",
                                   a, b, first),
                  {"elementwise"}, kGpuAndCpu);
    }
  }
}

TEST_CASE("an OpenCL cluster is one launch, with strides only if it broadcasts", "[opencl][elementwise]") {
  const auto plan = [](std::string_view shape) {
    return CheckOpenCl(absl::Substitute(R"(g (float[3,7] a, float[$0] b) => (float[3,7] y, float[3,7] s) {
                                             two = Constant<value=float {2}>() s = Sub(a, b) t = Mul(s, two) y = Tanh(t) })",
                                        shape));
  };
  const PlanSummary alike = plan("3,7"), broadcast = plan("7");
  CHECK(Implementations(alike, "elementwise").size() == 1);
  CHECK(Implementations(broadcast, "elementwise").size() == 1);
}

}  // namespace
}  // namespace graphopt::testing
