// What ONNX's backend tests leave out of the ops that move, pick and reduce elements: symbolic inference, edge cases
// and errors.
#include <numeric>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/graph/disputes.h"
#include "ir/ops/common/resolved.h"
#include "tests/ir/types/dim_value.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// `nodes` define y. Each word of them such as _1, _m1 or _0_2 is a constant list of int64 (1, -1, or 0 and 2), and one
// such as k1 is a scalar.
std::string WithConstants(std::string_view inputs, std::string_view nodes, std::string constants = "") {
  std::map<std::string, std::string> named;
  for (size_t at = nodes.find_first_of("( "); at != std::string_view::npos; at = nodes.find_first_of("( ", at + 1)) {
    const std::string word(nodes.substr(at + 1, nodes.find_first_of(",) ", at + 1) - at - 1));
    if (word.size() < 2 || (word[0] != '_' && word[0] != 'k') ||
        word.find_first_not_of("_m0123456789", 1) < word.size()) {
      continue;
    }
    std::string elements = word.substr(1);
    std::ranges::replace(elements, '_', ',');
    std::ranges::replace(elements, 'm', '-');
    const std::string dims = word[0] == '_' ? absl::StrCat("[", std::ranges::count(word, '_'), "]") : "";
    named[word] = absl::StrCat("int64", dims, " ", word, " = {", elements, "}");
  }
  for (const auto& [name, text] : named) absl::StrAppend(&constants, constants.empty() ? "" : ", ", text);
  return absl::StrCat("g (", inputs, ") => (y) ", constants.empty() ? "" : "<" + constants + ">", " { ", nodes, " }");
}

TEST_CASE("tensor ops infer dims and contents symbolically", "[tensor-ops]") {
  // With x of type float[a,b,6], s its shape, n its first size, and u a list of two unknown integers.
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"y = Slice(x, _0, _9223372036854775807, _1)", "float[a,b,6]"},
      {"y = Slice(x, _0, _2147483647)", "float[a,b,6]"},
      {"y = Slice(x, _0_0_0, s)", "float[a,b,6]"},
      {"y = Slice(x, _m1, _m9223372036854775807, _0, _m1)", "float[a,b,6]"},
      {"y = Slice(x, _m1, _9223372036854775807)", "float[min(a,1),b,6]"},
      {"y = Slice(x, _0, _m1, _1)", "float[a,max(b-1,0),6]"},
      {"y = Slice(x, _0, _9223372036854775807, _0, _2)", "float[floordiv(a+1,2),b,6]"},
      {"e = Slice(s, _0, _1)  y = Slice(x, _0, e, _2)", "float[a,b,min(a,6)]"},
      {"y = Slice(x, u, u, _0_2)", "float[?,b,?]"},
      {"y = Slice(s, _m1, _m9, _0, _m1)", "int64[3] = [6,b,a]"},
      {"y = Concat<axis = -2>(x, x)", "float[a,2*b,6]"},
      {"y = Concat<axis = 0>(u, s, _m1)", "int64[6] = [?,?,a,b,6,-1]"},
      {"t = Tile(x, _3_1_1)  p, q, y = Split<num_outputs = 3>(t)", "float[a,b,6]"},
      {"p, y = Split<num_outputs = 2>(s)", "int64[1] = [6]"},
      {"p, y = Split<axis = 1>(x, u)", "float[a,?,6]"},
      {R"(y = Pad(x, _1_m2_3_0, "", _0_m1))", "float[a+4,b,4]"},
      {"p = Concat<axis = 0>(s, _0_0_1)  y = Pad(x, p)", "float[2*a,2*b,13]"},
      {"y = Pad(s, _1_0)", "int64[4]"},
      {"y = Tile(x, s)", "float[a*a,b*b,36]"},
      {"y = Range(k0, n, k1)", "int64[a]"},
      {"y = Range(n, k0, km2)", "int64[floordiv(a+1,2)]"},
      {"e = Add(n, k3)  y = Range(n, e, k1)", "int64[3] = [a,a+1,a+2]"},
      {"y = Gather(s, _m2_0)", "int64[2] = [b,a]"},
      {"y = Gather<axis = 1>(x, u)", "float[a,2,6]"},
      {"y = GatherElements(s, _1)", "int64[1] = [b]"},
      {"y = GatherND(x, u)", "float[6]"},
      {"y = ReduceProd<keepdims = 0>(s)", "int64[] = [6*a*b]"},
      {"y = ReduceSum(s)", "int64[1] = [a+b+6]"},
      {"y = ReduceMean<keepdims = 0>(x, _m1_0)", "float[b]"},
      {"y = ReduceMax<keepdims = 0>(x, u)", "float[?]"},
      {"y = ReduceL2<noop_with_empty_axes = 1>(x)", "float[a,b,6]"},
      {"y = ArgMax<axis = -1>(x)", "int64[a,b,1]"},
      {"e = Slice(s, _0, _1)  v, y = TopK(x, e)", "int64[a,b,a]"},
      {"y = OneHot<axis = 0>(u, n, _0_1)", "int64[a,2]"},
      {"y = NonZero(x)", "int64[3,?]"},
      {"t = Unsqueeze(x, _0)  d = SpaceToDepth<blocksize = 2>(t)  y = Shape(d)", "int64[4] = [1,4*a,floordiv(b,2),3]"},
      {"q = SplitToSequence<axis = 2>(x, k2)  y = SequenceAt(q, n)", "float[a,b,2]"},
      {"q = SplitToSequence<axis = 2>(x, k4)  y = SequenceAt(q, n)", "float[a,b,?]"},
      {"t = Tile(x, _1_2_1)  y = SequenceConstruct(x, t)", "seq(float[a,?,6])"},
      {"q = SequenceConstruct(x)  y = ConcatFromSequence<axis = -1, new_axis = 1>(q)", "float[a,b,6,?]"},
      {"y = Scan<num_scan_inputs = 1, scan_output_axes = [-1], body = f (r) => (o) { o = Neg(r) }>(x)", "float[?,6,a]"},
  };
  for (const auto& [nodes, expected] : cases) {
    INFO(nodes);
    const Model model =
        Parse(WithConstants("float[a,b,6] x, int64[2] u", absl::StrCat("s = Shape(x)  n = Gather(s, k0)  ", nodes)));
    const Type& type = model.graph->outputs()[0]->type();
    CHECK(type.ToString() + (type.contents ? " = " + ToString(*type.contents) : "") == expected);
  }
}

struct TensorCase {
  std::string_view constants;
  std::string_view nodes;
  // A tensor, or a part of the message.
  std::string_view expected;
  int opset = kLatestOpset;
};

absl::StatusOr<Tensor> Run(std::string_view constants, std::string_view nodes, int opset = kLatestOpset) {
  ABSL_ASSIGN_OR_RETURN(const Model model, TryParse(WithConstants("", nodes, std::string(constants)), opset));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> outputs, Interpret(*model.graph, {}));
  return std::get<Tensor>(outputs[0]);
}

TEST_CASE("tensor ops follow the specification at its edges", "[tensor-ops]") {
  const TensorCase cases[] = {
      {"", R"(y = Pad<mode = "reflect">(_1_2_3, _5_4))", "int64[12] {2,1,2,3,2,1,2,3,2,1,2,3}"},
      {"", R"(y = Pad<mode = "wrap">(_1_2_3, _4_0))", "int64[7] {3,1,2,3,1,2,3}"},
      {"", R"(y = Pad<mode = "wrap">(_1_2_3, _m1_3))", "int64[5] {2,3,2,3,2}"},
      {"", R"(y = Pad<mode = "edge">(_1_2_3, _2_m2))", "int64[3] {1,1,1}"},
      {"", "y = Pad(_1_2_3, _m4_3, k9)", "int64[2] {9,9}"},
      {R"(string[1] x = {"a"}, string f = {"b"})", "y = Pad(x, _1_0, f)", R"(string[2] {"b","a"})"},
      {"", "y = Tile(_1_2, _0)", "int64[0] {}"},
      {"", "p, q, y = Split<num_outputs = 3>(_1_2_3_4)", "int64[0] {}"},
      {"", "y = Range(k9007199254740993, k9007199254740996, k2)", "int64[2] {9007199254740993,9007199254740995}"},
      {"", "y = Range(k1, k5, k9223372036854775807)", "int64[1] {1}"},
      {"", R"(y, "" = Split<num_outputs = 2>(_1_2_3))", "int64[2] {1,2}"},
      {"", "y = ReduceSum(_9007199254740993_2)", "int64[1] {9007199254740995}"},
      {"", "y = ReduceMean(_m3_m4)", "int64[1] {-3}"},
      {"", "y = ReduceL1<noop_with_empty_axes = 1>(_m3_4)", "int64[2] {3,4}"},
      {"int8[0] x = {}", "y = ReduceMax(x)", "int8[1] {-128}"},
      {"uint64[0] x = {}", "y = ReduceMin(x)", "uint64[1] {18446744073709551615}"},
      {"float[3] x = {1, nan, 2}", "m = ReduceMax(x)  y = IsNaN(m)", "bool[1] {1}"},
      {"float[2] x = {1000, -inf}", "y = ReduceLogSumExp(x)", "float[1] {1000}"},
      {"float[4] x = {1, nan, 0, nan}", "y = ArgMin(x)", "int64[1] {1}"},
      {"", "y = ArgMax(_9007199254740992_9007199254740993)", "int64[1] {1}"},
      {"float[4] x = {2, nan, 2, 3}", "v, y = TopK(x, _3)", "int64[3] {1,3,0}"},
      {"", R"(y = ScatterElements<reduction = "mul">(_1_2, _m1_1, _3_5))", "int64[2] {1,30}"},
      {R"(string[3] x = {"b", "a", "b"})", "y = Unique(x)", R"(string[2] {"a","b"})"},
      {"", "y = OneHot(_m1_2_m3, k2, _7_8)", "int64[3,2] {7,8,7,7,7,7}"},
      {"float[2,2] x = {0, 1, 2, 3}", "y = Det(x)", "float {-2}"},
      {"uint4[2] x = {31}", "b = BitCast<to = 22>(x)  y = Cast<to = 7>(b)", "int64[2] {-1,1}"},
      {"", "q = SplitToSequence(_1_2_3, k2)  r = SequenceInsert(q, _9, km1)  y = ConcatFromSequence<axis = 0>(r)",
       "int64[4] {1,2,9,3}"},
      {"", "o = Optional<type: type_proto = float[2]>()  y = OptionalHasElement(o)", "bool {0}"},
      {"", "o = Optional(_4)  y = OptionalGetElement(o)", "int64[1] {4}"},
      {"",
       "t, y = Scan<num_scan_inputs = 1, scan_input_directions = [1], scan_output_directions = [1],"
       " body = f (p, v) => (q, o) { q = Add(p, v)  o = Identity(q) }>(k0, _1_2_3)",
       "int64[3] {6,5,3}"},
      {"float[2,2] x = {1, 2, 3, 4}, float[2] z = {10, 20}", "y = Add<broadcast = 1, axis = 0>(x, z)",
       "float[2,2] {11,12,23,24}", 6},
      {"float[2,1] x = {1, 2}", "c = Concat(x, x)  y = Reshape<shape = [-1]>(c)", "float[4] {1,1,2,2}", 3},
      {R"(string[2] x = {"Été", "ÇA"})", R"(y = StringNormalizer<case_change_action = "UPPER", stopwords = ["ça"]>(x))",
       R"(string[1] {"ÉTÉ"})"},
      {R"(string[4] x = {"abab-7", "ab-7", "abc-é", "ababab-"})",
       R"(y = RegexFullMatch<pattern = "(ab|c){2,}-[^a-z]">(x))", "bool[4] {1,0,1,0}"},
      {R"(string[3] x = {"Äb", "äB", "a1"})", R"(y = RegexFullMatch<pattern = "(?i)ä\\pL">(x))", "bool[3] {1,1,0}"},
      {R"(string[3] x = {"a b", "ab", ""})", R"(y = RegexFullMatch<pattern = "^(a*)*\\b\\s?\\w$">(x))",
       "bool[3] {1,0,0}"},
  };
  for (const TensorCase& one : cases) {
    INFO(one.nodes);
    const Tensor expected = ValueOf(Run("", absl::StrCat("y = Constant<value = ", one.expected, ">()")));
    CHECK(ValueOf(Run(one.constants, one.nodes, one.opset)) == expected);
  }
}

TEST_CASE("tensor ops refuse bad operands", "[tensor-ops]") {
  const TensorCase cases[] = {
      {"", "y = Gather(_1_2, k2)", R"(Gather -> "y": index 2 is out of range for size 2)"},
      {"", "y = GatherElements(_1_2, _m3)", "index -3 is out of range"},
      {"int64[1,1] x = {1}, int64[1,2] i = {0, 0}", "y = GatherElements(x, i)", "do not fit the data"},
      {"", "y = GatherND(_1_2, _0_0)", "do not fit the data"},
      {"", "y = ScatterND(_1_2, _2, k0)", "index 2 is out of range"},
      {"", "y = ScatterElements(_1_2, _0_1, _5)", "the updates must be int64[2]"},
      {"", "y = Slice(_1_2, _0, _1, _0, _0)", "a step is 0"},
      {"", "y = Slice(_1_2, _0, _1_1)", "differ in length"},
      {"int64[1,1] x = {1}", "y = Concat<axis = 0>(_1, x)", "cannot be joined"},
      {"", "p, y = Split(_1_2_3, _1_1)", "cannot be split"},
      {"", "p, y = Split(_1_2_3, _4_m1)", "impossible type"},
      {"", "y = Pad(_1, _m1_m1)", "impossible type"},
      {"", "y = Pad(_1, _9223372036854775807_1)", "too large"},
      {"", R"(y = Pad<mode = "edge">(_1, _m1_1))", "no elements to pad with"},
      {"", "y = Tile(_1_2, _9223372036854775807)", "too large"},
      {"", "y = Range(k0, k1, k0)", "no end"},
      {"", "y = Range(km9223372036854775807, k9223372036854775807, k1)", "too long"},
      {"", "y = ReduceSum(_1, _0_m1)", "given twice"},
      {"float[0] x = {}", "y = ArgMax(x)", "axis 0 is empty"},
      {"", "v, y = TopK(_1_2, _3)", "at most 2"},
      {"", "y = CumSum(_1, k1)", "axis 1 is out of range"},
      {"bool[2] c = {0, 1}", "y = Compress(_1, c)", "index 1 is out of range"},
      {"int64[1,1] x = {1}", "y = ReverseSequence(x, _2)", "the length 2 is out of range"},
      {"int64[1,1] x = {1}", "y = TensorScatter<axis = 1>(x, x, _1)", "the write index 1 is out of range"},
      {"int64[1,1,1,1] x = {1}", "y = DepthToSpace<blocksize = 2>(x)", "no multiple of 4"},
      {"", "y = BitCast<to = 1>(_1)", "cannot be read as float"},
      {"", "q = SequenceConstruct(_1)  y = SequenceAt(q, k1)", "index 1 is out of range"},
      {"", "q = SequenceEmpty()  y = ConcatFromSequence<axis = 0>(q)", "the sequence is empty"},
      {"", "q = SplitToSequence(_1, k0)  y = SequenceLength(q)", "cannot be split"},
      {"", "o = Optional<type: type_proto = float>()  y = OptionalGetElement(o)", "the optional is empty"},
      {"", "y = Scan<num_scan_inputs = 2, body = f (p, q) => (o) { o = Add(p, q) }>(_1, _1_2)", "differ in length"},
      {R"(string x = {""})", R"(y = RegexFullMatch<pattern = "[a">(x))", "missing ]"},
  };
  for (const TensorCase& one : cases) {
    INFO(one.nodes);
    CheckFails(Run(one.constants, one.nodes).status(), one.expected);
  }
}

// The positions that ONNX's text says a Slice reads.
Sizes SlicedPositions(int64_t size, int64_t start, int64_t end, int64_t step) {
  const int64_t last = step > 0 ? size : size - 1;
  // As ONNX Runtime reads it.
  if (step < 0 && end == INT64_MAX) end = INT64_MIN;
  start = std::min(std::max<int64_t>(start < 0 ? start + size : start, 0), last);
  end = std::min(std::max<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1), last);
  Sizes positions;
  for (int64_t at = start; step > 0 ? at < end : at > end; at += step) positions.push_back(at);
  return positions;
}

void CheckSlice(int64_t start, int64_t end, int64_t step) {
  const SettledDisputes settled;
  Graph graph;
  Builder b(graph);
  Value* x = graph.AddInput("x", {DType::kInt64, Dims{Dim::Symbol("n")}});
  Value* y = b.Add(ops::Slice{}, x, b.Ints({start}), b.Ints({end}), nullptr, b.Ints({step}));
  graph.SetOutputs({y});
  const ops::AxisSlice resolved = ops::ResolveSlice(*y->producer()).value().at(0);
  for (int64_t size = 0; size < 6; ++size) {
    CAPTURE(start, end, step, size);
    Sizes data(size);
    std::iota(data.begin(), data.end(), 0);
    const Sizes expected = SlicedPositions(size, start, end, step);
    REQUIRE(std::get<Tensor>(ValueOf(Interpret(graph, {Tensor::Ints(data)}))[0]).ToInts() == expected);
    REQUIRE(ValueAt(y->type().dim(0), {{"n", size}}) == std::ssize(expected));
    if (!expected.empty()) REQUIRE(ValueAt(resolved.start, {{"n", size}}) == expected[0]);
  }
}

TEST_CASE("a slice of a symbolic size is right for every size", "[tensor-ops]") {
  const Sizes bounds = {INT64_MIN, -7, -3, -1, 0, 1, 4, INT64_MAX};
  for (const int64_t start : bounds) {
    for (const int64_t end : bounds) {
      for (const int64_t step : {-3, -1, 1, 2}) CheckSlice(start, end, step);
    }
  }
}

TEST_CASE("pads and reduced axes are resolved for each axis", "[tensor-ops]") {
  const auto parse = [](std::string_view nodes) { return Parse(WithConstants("float[a,b,6] x, int64[2] u", nodes)); };
  const ops::PadAmounts pads = ops::ResolvePad(*parse(R"(y = Pad(x, _1_2_3_m4, "", _m1_0))").graph->last()).value();
  CHECK(pads.begin == Sizes{2, 0, 1});
  CHECK(pads.end == Sizes{-4, 0, 3});
  CHECK_FALSE(ops::ResolvePad(*parse(R"(y = Pad(x, u, "", _0))").graph->last()));

  CHECK(ops::ResolveReduction(*parse("y = ReduceMin(x, _m1_0)").graph->last()).value().axes == Sizes{0, 2});
  CHECK(ops::ResolveReduction(*parse("y = ReduceSum(x)").graph->last()).value().axes == Sizes{0, 1, 2});
  CHECK_FALSE(ops::ResolveReduction(*parse("y = ReduceSum(x, u)").graph->last()));
  CHECK_FALSE(ops::ResolveReduction(*parse("y = Neg(x)").graph->last()));
}

TEST_CASE("random ops have their distributions", "[tensor-ops]") {
  struct Moments {
    std::string_view nodes;
    double mean;
    double variance;
  };
  const Moments cases[] = {
      {"y = RandomNormal<shape = [20000], mean = 3.0, scale = 0.5, seed = 1.0>()", 3, 0.25},
      {"y = RandomUniform<shape = [20000], low = -1.0, high = 2.0, seed = 1.0>()", 0.5, 0.75},
      {"p = ConstantOfShape<value = float[1] {0.2}>(_20000)  y = Bernoulli<seed = 1.0>(p)", 0.2, 0.16},
      {"w = Constant<value = float[1,3] {1, 0, 3}>()  p = Log(w)  y = Multinomial<sample_size = 20000, seed = 1.0>(p)",
       1.5, 0.75},
  };
  for (const Moments& one : cases) {
    INFO(one.nodes);
    const std::vector<double> draws = ValueOf(Run("", one.nodes)).ToDoubles();
    const auto count = static_cast<double>(draws.size());
    const double mean = std::accumulate(draws.begin(), draws.end(), 0.0) / count;
    const double square = std::inner_product(draws.begin(), draws.end(), draws.begin(), 0.0) / count;
    CHECK(std::abs(mean - one.mean) < 0.03);
    CHECK(std::abs(square - mean * mean - one.variance) < 0.03);
  }
}

TEST_CASE("only a seed makes draws repeat", "[tensor-ops]") {
  const auto draw = [](std::string_view seed) {
    return ValueOf(Run("", absl::StrCat("y = RandomUniform<shape = [8]", seed, ">()")));
  };
  CHECK(draw(", seed = 1.0") == draw(", seed = 1.0"));
  CHECK_FALSE(draw(", seed = 1.0") == draw(", seed = 2.0"));
  CHECK_FALSE(draw("") == draw(""));
}

}  // namespace
}  // namespace graphopt::testing
