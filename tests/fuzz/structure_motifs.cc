// Motifs that rewrites must look into or leave alone: bodies, unknown ops, quantized pairs and twins.
#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "tests/fuzz/site.h"

namespace graphopt::fuzz {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace)

// Reverses the order of the elements, so that nothing may move across it. The name is a trap.
struct Mystery {
  static constexpr OpInfo kInfo{.name = "Identity", .required_operands = 1, .domain = "mystery"};

  absl::Status Infer(InferContext& c) const { return c.Yield(c.dtype(0), c.dims(0)); }
  absl::Status Evaluate(EvalContext& c) const {
    std::vector<double> elements = c.tensor(0).ToDoubles();
    std::ranges::reverse(elements);
    return c.YieldDoubles(elements);
  }
};

Value* Unknown(Site& s, Value* x) { return s.options.mystery_op ? s.b.Add(Mystery{}, x) : nullptr; }

Value* Quantized(Site& s, Value* x) {
  if (x->type().dtype != DType::kFloat32) return nullptr;
  const auto op = [&](const char* name) { return Opaque{.name = name, .version = s.opset, .traits = kQuantizes}; };
  if (s.opset < 10) return nullptr;
  Value* scale = s.b.ScalarLike(x, 0.0625);
  Value* zero = s.b.Constant(Tensor::Scalar(DType::kUint8, 128));
  if (s.dice.Percent(30)) {
    Value* weight = s.b.Constant(s.dice.Uniform(DType::kUint8, s.BroadcastSizes(x), 100, 156));
    return s.b.Add(Mul{}, x, s.b.Add(op("DequantizeLinear"), weight, scale, zero));
  }
  return s.b.Add(op("DequantizeLinear"), s.b.Add(op("QuantizeLinear"), x, scale, zero), scale, zero);
}

Value* Twin(Site& s, Value* x) {
  const Node* node = x->producer();
  return node ? s.b.Add(Add{}, x, s.b.Copy(*node, node->operands_and_captures())[x->index()]) : nullptr;
}

// Known before the model runs, known from the sizes, or not at all.
Value* Condition(Site& s, Value* x) {
  if (s.dice.Percent(30)) return s.b.Constant(s.dice.Uniform(DType::kBool, {}, 0, 1));
  if (x->type().rank() > 0 && s.dice.Percent(60)) {
    Value* size = s.b.Add(Gather{}, s.b.Add(Shape{}, x), s.b.Int(s.Axis(x)));
    return s.b.Add(s.dice.OneOf<Operator>({Equal{}, Greater{}, Less{}}), size, s.b.Int(s.dice.Between(-1, 2)));
  }
  Value* sum = s.b.Add(ReduceSum{.keepdims = false}, s.b.Add(Cast{DType::kFloat32}, x));
  return s.b.Add(Greater{}, sum, s.b.ScalarLike(sum, 0.3));
}

Values Captures(Site& s, Value* x) {
  Values captures = {x};
  for (const Values* pool : {&s.values, &s.weights}) {
    Value* value = pool->empty() ? x : s.dice.From(*pool);
    if (std::ranges::count(captures, value) == 0) captures.push_back(value);
  }
  return captures;
}

// Adds the captures to `body` and extends `start`, or the first capture for null, to a value of the same element type
// and rank.
Value* FillBody(Site& outer, Graph& body, const Values& captures, Value* start) {
  Site s{outer.dice, outer.options, outer.opset, outer.depth + 1, body};
  for (const Value* capture : captures) {
    Value* input = s.values.emplace_back(body.AddInput("", capture->type()));
    if (capture->constant()) s.weights.push_back(input);
  }
  if (!start) start = s.values[0];
  Value* result = start;
  Value* x = start;
  for (int64_t i = s.dice.Between(0, 4); i > 0; --i) {
    x = s.Extend(x);
    if (x->type().dtype == start->type().dtype && x->type().rank() == start->type().rank()) result = x;
  }
  return result;
}

Value* Branches(Site& s, Value* x) {
  if (s.depth >= 2) return nullptr;
  NodeSpec spec{.op = If{}, .operands = {Condition(s, x)}, .captures = Captures(s, x)};
  for (int i = 0; i < 2; ++i) {
    Graph& body = *spec.bodies.emplace_back(Graph::NewBody());
    body.SetOutputs({FillBody(s, body, spec.captures, nullptr)});
  }
  return s.b.AddNode(std::move(spec))[0];
}

Value* Repetition(Site& s, Value* x) {
  if (s.depth >= 1) return nullptr;
  Value* always = s.b.Constant(Tensor::Scalar(DType::kBool, 1));
  NodeSpec spec{.op = Loop{},
                .operands = {s.b.Int(s.dice.Between(0, 2)), s.dice.Percent(70) ? always : Condition(s, x), x},
                .num_results = 2,
                .captures = Captures(s, x)};
  Graph& body = *spec.bodies.emplace_back(Graph::NewBody());
  Value* trip = body.AddInput("", {DType::kInt64, Dims{}});
  Value* go_on = body.AddInput("", {DType::kBool, Dims{}});
  Value* carried = body.AddInput("", {x->type().dtype, x->type().shape});
  Value* result = FillBody(s, body, spec.captures, carried);
  // The body was made for one shape.
  if (result->type().dims() != carried->type().dims()) result = carried;
  body.SetOutputs({go_on, result, Builder(body).Add(Cast{DType::kFloat32}, trip)});
  return s.b.AddNode(std::move(spec))[0];
}

}  // namespace

std::vector<Motif> StructureMotifs() { return {Branches, Branches, Repetition, Unknown, Quantized, Twin}; }

const OpRegistry& OpsWithMystery() {
  static const OpRegistry kOps = [] {
    OpRegistry ops = OpRegistry::Builtin();
    ops.Register<Mystery>();
    return ops;
  }();
  return kOps;
}

}  // namespace graphopt::fuzz
