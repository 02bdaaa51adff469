#include "graphopt/ir/ops/optimizers.h"

#include <limits>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/operand_checks.h"

namespace graphopt::ops {
namespace {

constexpr int kRate = UpdatePositions::kRate;
constexpr int kStep = UpdatePositions::kStep;

// Checks all but the types of the rate and the step, which is where ONNX's optimizers differ from ours.
absl::Status InferTensors(InferContext& c, int num_states) {
  const UpdatePositions at = UpdatePositions::Of(c.num_operands(), num_states);
  if (at.state(num_states, 0) != c.num_operands()) {
    return Invalid("it needs a rate, a step and ", 2 + num_states, " tensors for each parameter, not ",
                   c.num_operands(), " operands");
  }
  for (int i = 0; i < c.num_operands(); ++i) {
    if (!c.has(i)) return Invalid("its operand ", i, " is missing");
  }
  ABSL_RETURN_IF_ERROR(CheckOneElement(c, kRate, "learning rate"));
  ABSL_RETURN_IF_ERROR(CheckOneElement(c, kStep, "step"));
  ABSL_RETURN_IF_ERROR(CheckFloats(c, at.parameter(0), c.num_operands() - 1));
  std::vector<Type> results(at.next_state(num_states, 0));
  for (int i = 0; i < at.num_parameters; ++i) {
    const Type type{c.dtype(at.parameter(i)), c.dims(at.parameter(i))};
    ABSL_RETURN_IF_ERROR(CheckDims(c, at.gradient(i), "gradient", type.dims()));
    results[at.next_parameter(i)] = type;
    for (int state = 0; state < num_states; ++state) {
      ABSL_RETURN_IF_ERROR(CheckDims(c, at.state(state, i), "state", type.dims()));
      results[at.next_state(state, i)] = type;
    }
  }
  return c.YieldAll(std::move(results));
}

absl::Status InferUpdate(InferContext& c, int num_states) {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, kRate, kStep + 1));
  return InferTensors(c, num_states);
}

// The tensors of one parameter. An update replaces `w` and the states.
struct Parameter {
  Value* w;
  Value* g;
  std::array<Value*, 2> states;
};

// Spells out an update in elementary ops.
class Spelling {
 public:
  Spelling(const Node& node, Builder& b)
      : node_(&node), b_(&b), rate_(Scalar(node.operand(kRate))), step_(Scalar(node.operand(kStep))) {}

  // These two are scalars of the parameters' type.
  Value* rate() const { return rate_; }
  Value* step() const { return step_; }

  Value* Number(double value) const { return b_->ScalarLike(node_->result(), value); }
  Value* Times(double factor, Value* x) const { return b_->Add(Mul{}, x, Number(factor)); }
  // x + factor * y
  Value* Plus(Value* x, double factor, Value* y) const { return factor == 0 ? x : b_->Add(Add{}, x, Times(factor, y)); }
  Value* Average(double beta, Value* average, Value* sample, bool interpolates = false) const {
    if (interpolates) return Plus(average, 1 - beta, b_->Add(Sub{}, sample, average));
    return Plus(Times(beta, average), 1 - beta, sample);
  }
  // 1 - beta^t
  Value* Correction(double beta) const { return b_->Add(Sub{}, Number(1), b_->Add(Pow{}, Number(beta), step_)); }
  Value* Descend(Value* w, Value* rate, Value* direction) const {
    return b_->Add(Sub{}, w, b_->Add(Mul{}, direction, rate));
  }
  Value* IfStarted(Value* later, Value* at_step_zero) const {
    return b_->Add(Where{}, b_->Add(Greater{}, step_, Number(0)), later, at_step_zero);
  }

  Values ForEach(int num_states, absl::FunctionRef<void(Parameter&)> update) const {
    const UpdatePositions at = UpdatePositions::Of(node_->num_operands(), num_states);
    Values results(at.next_state(num_states, 0));
    for (int i = 0; i < at.num_parameters; ++i) {
      Parameter p{node_->operand(at.parameter(i)), node_->operand(at.gradient(i))};
      for (int state = 0; state < num_states; ++state) p.states[state] = node_->operand(at.state(state, i));
      update(p);
      results[at.next_parameter(i)] = p.w;
      for (int state = 0; state < num_states; ++state) results[at.next_state(state, i)] = p.states[state];
    }
    results.resize(node_->num_results());
    return results;
  }

 private:
  Value* Scalar(Value* x) const {
    const DType dtype = node_->result()->type().dtype;
    if (x->type().shape != Dims{}) x = b_->Add(Reshape{}, x, b_->Ints({}));
    return x->type().dtype == dtype ? x : b_->Add(Cast{dtype}, x);
  }

  const Node* node_;
  Builder* b_;
  Value* rate_;
  Value* step_;
};

Values SpellAdam(const Adam& adam, bool is_decoupled, const Node& node, Builder& b) {
  const Spelling s(node, b);
  Value* step_size = b.Add(Div{}, s.rate(), s.Correction(adam.beta1));
  Value* root_of_correction = b.Add(Sqrt{}, s.Correction(adam.beta2));
  Value* kept = is_decoupled ? b.Add(Sub{}, s.Number(1), s.Times(adam.weight_decay, s.rate())) : nullptr;
  return s.ForEach(Adam::kNumStates, [&](Parameter& p) {
    auto& [m, v] = p.states;
    Value* g = is_decoupled ? p.g : s.Plus(p.g, adam.weight_decay, p.w);
    m = s.Average(adam.beta1, m, g, adam.interpolates_mean);
    v = s.Average(adam.beta2, v, b.Add(Mul{}, g, g), adam.interpolates_squares);
    Value* deviation = b.Add(Add{}, b.Add(Div{}, b.Add(Sqrt{}, v), root_of_correction), s.Number(adam.epsilon));
    p.w = s.Descend(is_decoupled ? b.Add(Mul{}, p.w, kept) : p.w, step_size, b.Add(Div{}, m, deviation));
  });
}

// ONNX's own optimizers have their operands in the same order, but an integer step that may be 0.
constexpr std::string_view kOnnxTraining = "ai.onnx.preview.training";

struct OnnxAdam {
  static constexpr OpInfo kInfo{"Adam", 6, 0, kOnnxTraining};
  Adam adam{.epsilon = 1e-6F};
  float norm_coefficient_post = 0;

  void Fields(FieldVisitor& f) {
    f("alpha", adam.beta1), f("beta", adam.beta2), f("epsilon", adam.epsilon);
    f("norm_coefficient", adam.weight_decay), f("norm_coefficient_post", norm_coefficient_post);
  }
  absl::Status Infer(InferContext& c) const { return InferTensors(c, Adam::kNumStates); }

  // It is our Adam without the corrections, at a rate that has them.
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const {
    const Spelling s(node, b);
    Value* correction = b.Add(Div{}, b.Add(Sqrt{}, s.Correction(adam.beta2)), s.Correction(adam.beta1));
    Values operands = node.CopyOperands();
    operands[kRate] = s.IfStarted(b.Add(Mul{}, s.rate(), correction), s.rate());
    operands[kStep] = s.Number(std::numeric_limits<double>::infinity());
    const UpdatePositions at = UpdatePositions::Of(node.num_operands(), Adam::kNumStates);
    Values results = b.AddNode({adam, std::move(operands), at.next_state(Adam::kNumStates, 0)});
    for (int i = 0; i < at.num_parameters && norm_coefficient_post != 0; ++i) {
      results[at.next_parameter(i)] = s.Times(1.0 - norm_coefficient_post, results[at.next_parameter(i)]);
    }
    results.resize(node.num_results());
    return results;
  }
};

struct OnnxAdagrad {
  static constexpr OpInfo kInfo{"Adagrad", 5, 0, kOnnxTraining};
  float decay_factor = 0;
  float epsilon = 1e-6F;
  float norm_coefficient = 0;

  void Fields(FieldVisitor& f) {
    f("decay_factor", decay_factor), f("epsilon", epsilon), f("norm_coefficient", norm_coefficient);
  }
  absl::Status Infer(InferContext& c) const { return InferTensors(c, 1); }

  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const {
    const Spelling s(node, b);
    Value* rate = b.Add(Div{}, s.rate(), s.Plus(s.Number(1), decay_factor, s.step()));
    return s.ForEach(1, [&](Parameter& p) {
      Value*& squares = p.states[0];
      Value* g = s.Plus(p.g, norm_coefficient, p.w);
      squares = b.Add(Add{}, squares, b.Add(Mul{}, g, g));
      p.w = s.Descend(p.w, rate, b.Add(Div{}, g, b.Add(Add{}, b.Add(Sqrt{}, squares), s.Number(epsilon))));
    });
  }
};

struct OnnxMomentum {
  static constexpr OpInfo kInfo{"Momentum", 5, 0, kOnnxTraining};
  enum class Mode : uint8_t { kStandard, kNesterov };
  float alpha = 0;
  float beta = 0;
  Mode mode = Mode::kStandard;
  float norm_coefficient = 0;

  void Fields(FieldVisitor& f) {
    f("alpha", alpha), f("beta", beta), f.Enum("mode", mode, {"standard", "nesterov"});
    f("norm_coefficient", norm_coefficient);
  }
  absl::Status Infer(InferContext& c) const { return InferTensors(c, 1); }

  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const {
    const Spelling s(node, b);
    Value* share = s.IfStarted(s.Number(beta), s.Number(1));
    return s.ForEach(1, [&](Parameter& p) {
      Value*& m = p.states[0];
      Value* g = s.Plus(p.g, norm_coefficient, p.w);
      m = s.Plus(b.Add(Mul{}, g, share), alpha, m);
      p.w = s.Descend(p.w, s.rate(), mode == Mode::kNesterov ? s.Plus(g, alpha, m) : m);
    });
  }
};

}  // namespace

absl::Status Sgd::Infer(InferContext& c) const { return InferUpdate(c, kNumStates); }
absl::Status Momentum::Infer(InferContext& c) const { return InferUpdate(c, kNumStates); }
absl::Status Adam::Infer(InferContext& c) const { return InferUpdate(c, kNumStates); }
absl::Status AdamW::Infer(InferContext& c) const { return InferUpdate(c, kNumStates); }

absl::StatusOr<Values> Sgd::Decompose(const Node& node, Builder& b) const {
  const Spelling s(node, b);
  return s.ForEach(kNumStates, [&](Parameter& p) { p.w = s.Descend(p.w, s.rate(), s.Plus(p.g, weight_decay, p.w)); });
}

absl::StatusOr<Values> Momentum::Decompose(const Node& node, Builder& b) const {
  const Spelling s(node, b);
  return s.ForEach(kNumStates, [&](Parameter& p) {
    Value*& m = p.states[0];
    m = s.Plus(s.Plus(p.g, weight_decay, p.w), momentum, m);
    p.w = s.Descend(p.w, s.rate(), m);
  });
}

absl::StatusOr<Values> Adam::Decompose(const Node& node, Builder& b) const { return SpellAdam(*this, false, node, b); }
absl::StatusOr<Values> AdamW::Decompose(const Node& node, Builder& b) const { return SpellAdam(adam, true, node, b); }

std::optional<int> NumOptimizerStates(const Operator& op) {
  if (op.Is<Sgd>()) return Sgd::kNumStates;
  if (op.Is<Momentum>()) return Momentum::kNumStates;
  if (op.Is<Adam, AdamW>()) return Adam::kNumStates;
  return std::nullopt;
}

void RegisterOptimizerOps(OpRegistry& registry) {
  registry.Register<Sgd, Momentum, Adam, AdamW, OnnxAdam, OnnxAdagrad, OnnxMomentum>();
}

}  // namespace graphopt::ops
