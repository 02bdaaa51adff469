#include "backends/onednn/elementwise/formulas.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/exponentials.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

bool FitsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBfloat16;
}
bool IsOneNumber(const Value* value) { return value->constant() && value->constant()->num_elements() == 1; }

// The operands of one node. An input enters the program only when it is asked for, which keeps few values live.
class Operands {
 public:
  Operands(const Node& node, absl::FunctionRef<Term(const Value*)> term_of) : node_(&node), term_of_(term_of) {}

  Term operator[](int index) const { return term_of_(node_->operand(index)); }
  bool has(int index) const { return node_->operand(index) != nullptr; }
  int size() const { return node_->num_operands(); }
  DType dtype(int index) const { return node_->operand(index)->type().dtype; }
  template <OpStruct T>
  const T& op() const {
    return *node_->As<T>();
  }

 private:
  const Node* node_;
  absl::FunctionRef<Term(const Value*)> term_of_;
};

using Formula = Term (*)(const Operands&);

Term Exp(Term x) { return Apply(Opcode::kExp, {x}); }
Term Call(Term x, ScalarFunction function) { return Apply(Opcode::kCall, {x, x}, function); }
Term HardSigmoid(Term x, float alpha, float beta) { return Clamp(MulAdd(x, alpha, beta), 0, 1); }

// Near 0 the difference would lose all of its digits, which a large factor after it then shows.
Term ExpMinusOne(Term x) {
  const Term series = MulAdd(MulAdd(MulAdd(x, 1.0F / 24, 1.0F / 6), x, 0.5F) * x, x, x);
  return Select(Abs(x) < 0.0625F, series, Exp(x) - 1);
}

Term Elu(Term x, Term exponent, float alpha) { return Select(x < 0, ExpMinusOne(exponent) * alpha, x); }

template <Opcode kOpcode>
Term Unary(const Operands& x) {
  return Apply(kOpcode, {x[0]});
}

Term Sum(const Operands& x) {
  Term sum = x[0];
  for (int i = 1; i < x.size(); ++i) {
    if (x.has(i)) sum = sum + x[i];
  }
  return sum;
}

// Min or Max, in which a NaN on either side wins.
template <Opcode kOpcode>
Term Extreme(const Operands& x) {
  const auto is_number = [](Term term) { return !std::isnan(term.constant().value_or(NAN)); };
  Term best = x[0];
  for (int i = 1; i < x.size(); ++i) {
    if (!x.has(i)) continue;
    Term other = x[i];
    if (is_number(other)) std::swap(best, other);
    const Term chosen = Apply(kOpcode, {best, other});
    best = is_number(best) ? chosen : Select(Equal(best, best), chosen, best);
  }
  return best;
}

Term Clip(const Operands& x) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  return Clamp(x[0], x.has(1) ? x[1] : Term(-kLargest), x.has(2) ? x[2] : Term(kLargest));
}

Term Pow(const Operands& x) {
  const Term base = x[0];
  const float exponent = x[1].constant().value_or(NAN);
  const float magnitude = std::abs(exponent);
  Term power = base;
  if (magnitude == 0.5F) {
    // Unlike a root, a power of -0 or of minus infinity is positive.
    power = Select(Equal(base, -kInfinity), kInfinity, Apply(Opcode::kSqrt, {base}) + 0);
  } else if (magnitude >= 1 && magnitude <= 4 && magnitude == std::floor(magnitude)) {
    for (int factors = static_cast<int>(magnitude); factors > 1; --factors) power = power * base;
  } else {
    return Apply(Opcode::kCall, {base, x[1]}, [](float a, float b) { return std::pow(a, b); });
  }
  return exponent < 0 ? 1 / power : power;
}

Term Mod(const Operands& x) {
  if (x.op<ops::Mod>().fmod)
    return Apply(Opcode::kCall, {x[0], x[1]}, [](float a, float b) { return std::fmod(a, b); });
  return Apply(Opcode::kCall, {x[0], x[1]}, [](float a, float b) {
    const float rest = std::fmod(a, b);
    return std::copysign(rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest, b);
  });
}

// tanh(log(1 + e)) = n / (n + 2) with n = e * (e + 2), which is 1 from x = 20 on.
Term Mish(const Operands& x) {
  const Term e = Exp(AtMost(x[0], 20));
  const Term n = e * (e + 2);
  return x[0] * (n / (n + 2));
}

Term Shrink(const Operands& x) {
  const auto [bias, lambd] = x.op<ops::Shrink>();
  return Select(x[0] < -lambd, x[0] + bias, (x[0] > lambd) & (x[0] - bias));
}

// Integers become floats as they are read, and floats become integers as they are written.
Term Cast(const Operands& x) {
  const bool from_bool = x.dtype(0) == DType::kBool;
  if (from_bool == (x.op<ops::Cast>().to == DType::kBool)) return x[0];
  return from_bool ? x[0] & 1 : !Equal(x[0], 0);
}

const std::map<const OpDef*, Formula>& Formulas() {
  using X = const Operands&;
  // clang-format off
  static const std::map<const OpDef*, Formula> kFormulas = {
      {&kOpDef<ops::Add>, [](X x) { return x[0] + x[1]; }},
      {&kOpDef<ops::Sub>, [](X x) { return x[0] - x[1]; }},
      {&kOpDef<ops::Mul>, [](X x) { return x[0] * x[1]; }},
      {&kOpDef<ops::Div>, [](X x) { return x[0] / x[1]; }},
      {&kOpDef<ops::Neg>, [](X x) { return -x[0]; }},
      {&kOpDef<ops::Abs>, [](X x) { return Abs(x[0]); }},
      {&kOpDef<ops::Reciprocal>, [](X x) { return 1 / x[0]; }},
      {&kOpDef<ops::Sign>, [](X x) { return Select(x[0] > 0, 1, Select(x[0] < 0, -1, x[0])); }},
      {&kOpDef<ops::Sum>, Sum},
      {&kOpDef<ops::Mean>, [](X x) { return Sum(x) / static_cast<float>(x.size()); }},
      {&kOpDef<ops::Min>, Extreme<Opcode::kMin>},
      {&kOpDef<ops::Max>, Extreme<Opcode::kMax>},
      {&kOpDef<ops::Clip>, Clip},
      {&kOpDef<ops::Pow>, Pow},
      {&kOpDef<ops::Mod>, Mod},
      {&kOpDef<ops::Cast>, Cast},
      {&kOpDef<ops::Sqrt>, Unary<Opcode::kSqrt>},
      {&kOpDef<ops::Floor>, Unary<Opcode::kFloor>},
      {&kOpDef<ops::Ceil>, Unary<Opcode::kCeil>},
      {&kOpDef<ops::Round>, Unary<Opcode::kRound>},

      {&kOpDef<ops::Exp>, Unary<Opcode::kExp>},
      {&kOpDef<ops::Erf>, Unary<Opcode::kErf>},
      {&kOpDef<ops::Log>, Unary<Opcode::kLog>},
      {&kOpDef<ops::Expm1>, [](X x) { return Call(x[0], [](float a, float) { return std::expm1(a); }); }},
      {&kOpDef<ops::Log1p>, [](X x) { return Call(x[0], [](float a, float) { return std::log1p(a); }); }},
      {&kOpDef<ops::Sin>, Unary<Opcode::kSin>},
      {&kOpDef<ops::Cos>, Unary<Opcode::kCos>},
      {&kOpDef<ops::Tanh>, Unary<Opcode::kTanh>},
      {&kOpDef<ops::Tan>, [](X x) { return Call(x[0], [](float a, float) { return std::tan(a); }); }},
      {&kOpDef<ops::Sinh>, [](X x) { return Call(x[0], [](float a, float) { return std::sinh(a); }); }},
      {&kOpDef<ops::Cosh>, [](X x) { return Call(x[0], [](float a, float) { return std::cosh(a); }); }},
      {&kOpDef<ops::Asin>, [](X x) { return Call(x[0], [](float a, float) { return std::asin(a); }); }},
      {&kOpDef<ops::Acos>, [](X x) { return Call(x[0], [](float a, float) { return std::acos(a); }); }},
      {&kOpDef<ops::Atan>, [](X x) { return Call(x[0], [](float a, float) { return std::atan(a); }); }},
      {&kOpDef<ops::Asinh>, [](X x) { return Call(x[0], [](float a, float) { return std::asinh(a); }); }},
      {&kOpDef<ops::Acosh>, [](X x) { return Call(x[0], [](float a, float) { return std::acosh(a); }); }},
      {&kOpDef<ops::Atanh>, [](X x) { return Call(x[0], [](float a, float) { return std::atanh(a); }); }},

      {&kOpDef<ops::Relu>, [](X x) { return AtLeast(x[0], 0); }},
      {&kOpDef<ops::PRelu>, [](X x) { return Select(x[0] < 0, x[0] * x[1], x[0]); }},
      {&kOpDef<ops::LeakyRelu>, [](X x) { return Select(x[0] < 0, x[0] * x.op<ops::LeakyRelu>().alpha, x[0]); }},
      {&kOpDef<ops::ThresholdedRelu>, [](X x) { return (x[0] > x.op<ops::ThresholdedRelu>().alpha) & x[0]; }},
      {&kOpDef<ops::Elu>, [](X x) { return Elu(x[0], x[0], x.op<ops::Elu>().alpha); }},
      {&kOpDef<ops::Selu>, [](X x) { return Elu(x[0], x[0], x.op<ops::Selu>().alpha) * x.op<ops::Selu>().gamma; }},
      {&kOpDef<ops::Celu>, [](X x) { return Elu(x[0], x[0] / x.op<ops::Celu>().alpha, x.op<ops::Celu>().alpha); }},
      {&kOpDef<ops::Sigmoid>, Unary<Opcode::kSigmoid>},
      {&kOpDef<ops::Swish>, [](X x) { return x[0] * Apply(Opcode::kSigmoid, {x[0] * x.op<ops::Swish>().alpha}); }},
      {&kOpDef<ops::HardSwish>, [](X x) { return x[0] * HardSigmoid(x[0], 1.0F / 6, 0.5F); }},
      {&kOpDef<ops::HardSigmoid>, [](X x) {
         return HardSigmoid(x[0], x.op<ops::HardSigmoid>().alpha, x.op<ops::HardSigmoid>().beta);
       }},
      {&kOpDef<ops::Gelu>, [](X x) {
         const bool by_tanh = x.op<ops::Gelu>().approximate == ops::Gelu::Approximation::kTanh;
         return Apply(by_tanh ? Opcode::kGeluTanh : Opcode::kGeluErf, {x[0]});
       }},
      {&kOpDef<ops::Softplus>, [](X x) { return AtLeast(x[0], 0) + Apply(Opcode::kLog1p, {Exp(-Abs(x[0]))}); }},
      {&kOpDef<ops::Softsign>, [](X x) { return x[0] / (Abs(x[0]) + 1); }},
      {&kOpDef<ops::Mish>, Mish},
      {&kOpDef<ops::Shrink>, Shrink},

      {&kOpDef<ops::Less>, [](X x) { return x[0] < x[1]; }},
      {&kOpDef<ops::LessOrEqual>, [](X x) { return x[0] <= x[1]; }},
      {&kOpDef<ops::Greater>, [](X x) { return x[0] > x[1]; }},
      {&kOpDef<ops::GreaterOrEqual>, [](X x) { return x[0] >= x[1]; }},
      {&kOpDef<ops::Equal>, [](X x) { return x.dtype(0) == DType::kBool ? !(x[0] ^ x[1]) : Equal(x[0], x[1]); }},
      {&kOpDef<ops::IsNaN>, [](X x) { return !Equal(x[0], x[0]); }},
      {&kOpDef<ops::Not>, [](X x) { return !x[0]; }},
      {&kOpDef<ops::And>, [](X x) { return x[0] & x[1]; }},
      {&kOpDef<ops::Or>, [](X x) { return x[0] | x[1]; }},
      {&kOpDef<ops::Xor>, [](X x) { return x[0] ^ x[1]; }},
      {&kOpDef<ops::Where>, [](X x) { return Select(x[0], x[1], x[2]); }},
  };
  // clang-format on
  return kFormulas;
}

class Translator {
 public:
  Program Run(const Node& node) && {
    if (node.Is<Cluster>()) {
      const Graph& body = node.body(0);
      for (const Value* input : body.inputs()) inputs_[input] = input->index();
      for (const Node& member : body.nodes()) {
        if (!member.result()->constant()) Translate(member);
      }
      for (const Value* output : body.outputs()) AddOutput(output);
    } else {
      for (int i = 0; i < node.num_operands(); ++i) inputs_.emplace(node.operand(i), i);
      Translate(node);
      AddOutput(node.result());
    }
    return WithoutDeadCode(program_);
  }

 private:
  void Translate(const Node& node) {
    const auto term_of = [this](const Value* value) { return TermOf(value); };
    unrounded_.emplace(node.result(), Formulas().at(&node.op().def())(Operands(node, term_of)));
  }

  // Writing a narrow float rounds it.
  void AddOutput(const Value* value) { program_.outputs.push_back(unrounded_.at(value).PositionIn(program_)); }

  Term TermOf(const Value* value) {
    const DType dtype = value->type().dtype;
    if (const auto found = unrounded_.find(value); found != unrounded_.end()) {
      if (dtype == DType::kFloat16) return Apply(Opcode::kRoundToFloat16, {found->second});
      return dtype == DType::kBfloat16 ? Apply(Opcode::kRoundToBfloat16, {found->second}) : found->second;
    }
    if (!IsOneNumber(value)) return {program_, {.opcode = Opcode::kInput, .immediate = inputs_.at(value)}};
    const auto number = static_cast<float>(value->constant()->DoubleAt(0));
    return Term::Constant(program_, dtype == DType::kBool ? Truth(number != 0) : number);
  }

  Program program_;
  std::map<const Value*, uint32_t> inputs_;
  std::map<const Value*, Term> unrounded_;
};

}  // namespace

std::vector<const OpDef*> OpsWithFormulas() {
  std::vector<const OpDef*> ops;
  for (const auto& [op, formula] : Formulas()) ops.push_back(op);
  return ops;
}

bool HasFormula(const Node& node) {
  if (!Formulas().contains(&node.op().def())) return false;
  const DType first = node.operand(0)->type().dtype;
  const DType result = node.result()->type().dtype;
  const auto is_lane = [](DType dtype) { return FitsFloat(dtype) || dtype == DType::kBool; };
  const auto is_whole = [](DType dtype) { return IsInteger(dtype) && BitWidth(dtype) >= 8; };
  if (node.Is<ops::Cast>())
    return is_lane(first) ? is_lane(result) || is_whole(result) : is_whole(first) && is_lane(result);
  if (node.Is<ops::Not, ops::And, ops::Or, ops::Xor>()) return first == DType::kBool;
  if (node.Is<ops::Equal>()) return is_lane(first);
  if (node.Is<ops::Where>()) return is_lane(result);
  if (node.Is<ops::Pow>() && !FitsFloat(node.operand(1)->type().dtype)) {
    if (!IsOneNumber(node.operand(1))) return false;
    const double exponent = node.operand(1)->constant()->DoubleAt(0);
    if (!(std::abs(exponent) <= 0x1p24) || exponent != static_cast<float>(exponent)) return false;
  }
  return FitsFloat(first);
}

Program ProgramOf(const Node& node) { return Translator().Run(node); }

}  // namespace graphopt::onednn
