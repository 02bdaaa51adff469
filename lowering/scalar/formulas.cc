#include "lowering/scalar/formulas.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/exponentials.h"
#include "ir/types/float_limits.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::scalar {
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
  // Of an operand that is one constant number, and NaN for any other.
  float number(int index) const {
    return IsOneNumber(node_->operand(index)) ? static_cast<float>(node_->operand(index)->constant()->DoubleAt(0))
                                              : NAN;
  }
  template <OpStruct T>
  const T& op() const {
    return *node_->As<T>();
  }

 private:
  const Node* node_;
  absl::FunctionRef<Term(const Value*)> term_of_;
};

using Formula = Term (*)(const Operands&);

// 1 + exp(-scale * x). Rounding the exponent costs no more than the rounding of x has, which saves a third of Exp.
Term LogisticDivisor(Term x, float scale = 1) {
  return Apply(Opcode::kExp2, {Clamp(x * (-scale * std::numbers::log2e_v<float>), -126, 128)}) + 1;
}

Term Sigmoid(Term x) { return 1 / LogisticDivisor(x); }
Term HardSigmoid(Term x, float alpha, float beta) { return Clamp(MulAdd(x, alpha, beta), 0, 1); }

// Near 0 the difference would lose all of its digits, which a large factor after it then shows.
Term ExpMinusOne(Term x) {
  const Term series = MulAdd(MulAdd(MulAdd(x, 1.0F / 24, 1.0F / 6), x, 0.5F) * x, x, x);
  return Select(Abs(x) < 0.0625F, series, Exp(x) - 1);
}

// By formula 7.1.26 of Abramowitz and Stegun.
Term Erf(Term x) {
  const Term gaussian = Exp(-(x * x));
  const Term t = 1 / MulAdd(Abs(x), 0.3275911F, 1);
  const Term series = Polynomial(t, {0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F});
  const Term magnitude = Abs(1 - series * t * gaussian);
  // Near 0 that difference cancels, so there it is Taylor's series.
  const Term small = x * Polynomial(x * x, {1.12837917F, -0.376126389F, 0.112837917F, -0.0268661706F, 0.00522397763F,
                                            -0.000854832702F});
  return Select(Abs(x) < 0.5F, small, magnitude | (x & -0.0F));
}

Term Gelu(Term x, ops::Gelu::Approximation approximation) {
  // (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u)).
  if (approximation == ops::Gelu::Approximation::kTanh)
    return x / LogisticDivisor(x * MulAdd(x * x, 0.044715F, 1), 1.59576912F);
  // The tail of the normal distribution beyond |x| is 2 to the power of a minimax polynomial, and under 1e-9 past 6.
  const Term power = Polynomial(
      Abs(x), {-1, -1.15112768F, -0.459001825F, -0.0531052208F, 0.00788567935F, -0.000711013806F, 2.65736201e-05F});
  const Term tail = Apply(Opcode::kExp2, {power}) & (Abs(x) < 6);
  return x * Select(x < 0, tail, 1 - tail);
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
  const auto largest = static_cast<float>(LargestFinite(x.dtype(0)));
  return Clamp(x[0], x.has(1) ? x[1] : Term(-largest), x.has(2) ? x[2] : Term(largest));
}

Term Pow(const Operands& x) {
  const Term base = x[0];
  const float exponent = x.number(1);
  const float magnitude = std::abs(exponent);
  Term power = base;
  if (magnitude == 0.5F) {
    // Unlike a root, a power of -0 or of minus infinity is positive.
    power = Select(Equal(base, -kInfinity), kInfinity, Apply(Opcode::kSqrt, {base}) + 0);
  } else if (magnitude >= 1 && magnitude <= 4 && magnitude == std::floor(magnitude)) {
    for (int factors = static_cast<int>(magnitude); factors > 1; --factors) power = power * base;
  } else {
    return Power(base, x[1]);
  }
  return exponent < 0 ? 1 / power : power;
}

Term Mod(const Operands& x) {
  static constexpr LibraryFunction kFmod{"fmod", [](float a, float b) { return std::fmod(a, b); }, true};
  const Term rest = Apply(Opcode::kCall, {x[0], x[1]}, &kFmod);
  if (x.op<ops::Mod>().fmod) return rest;
  const Term has_other_sign = (!Equal(rest, 0)) & ((rest > 0) ^ (x[1] > 0));
  return Abs(Select(has_other_sign, rest + x[1], rest)) | (x[1] & -0.0F);
}

Term IsInf(const Operands& x) {
  const ops::IsInf& op = x.op<ops::IsInf>();
  return (Equal(x[0], kInfinity) & Truth(op.detect_positive)) | (Equal(x[0], -kInfinity) & Truth(op.detect_negative));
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

const HashMap<OpId, Formula>& Formulas() {
  using X = const Operands&;
  // clang-format off
  static const HashMap<OpId, Formula> kFormulas = {
      {kOpId<ops::Add>, [](X x) { return x[0] + x[1]; }},
      {kOpId<ops::Sub>, [](X x) { return x[0] - x[1]; }},
      {kOpId<ops::Mul>, [](X x) { return x[0] * x[1]; }},
      {kOpId<ops::Div>, [](X x) { return x[0] / x[1]; }},
      {kOpId<ops::Neg>, [](X x) { return -x[0]; }},
      {kOpId<ops::Abs>, [](X x) { return Abs(x[0]); }},
      {kOpId<ops::Reciprocal>, [](X x) { return 1 / x[0]; }},
      {kOpId<ops::Sign>, [](X x) { return Select(x[0] > 0, 1, Select(x[0] < 0, -1, x[0])); }},
      {kOpId<ops::Sum>, Sum},
      {kOpId<ops::Mean>, [](X x) { return Sum(x) / static_cast<float>(x.size()); }},
      {kOpId<ops::Min>, Extreme<Opcode::kMin>},
      {kOpId<ops::Max>, Extreme<Opcode::kMax>},
      {kOpId<ops::Clip>, Clip},
      {kOpId<ops::Pow>, Pow},
      {kOpId<ops::Mod>, Mod},
      {kOpId<ops::Cast>, Cast},
      {kOpId<ops::Sqrt>, Unary<Opcode::kSqrt>},
      {kOpId<ops::Floor>, Unary<Opcode::kFloor>},
      {kOpId<ops::Ceil>, Unary<Opcode::kCeil>},
      {kOpId<ops::Round>, Unary<Opcode::kRound>},

      {kOpId<ops::Exp>, Unary<Opcode::kExp>},
      {kOpId<ops::Erf>, [](X x) { return Erf(x[0]); }},
      {kOpId<ops::Log>, Unary<Opcode::kLog>},
      {kOpId<ops::Expm1>, [](X x) { return GRAPHOPT_CALL(expm1, x[0]); }},
      {kOpId<ops::Log1p>, [](X x) { return GRAPHOPT_CALL(log1p, x[0]); }},
      {kOpId<ops::Sin>, Unary<Opcode::kSin>},
      {kOpId<ops::Cos>, Unary<Opcode::kCos>},
      {kOpId<ops::Tanh>, Unary<Opcode::kTanh>},
      {kOpId<ops::Tan>, [](X x) { return GRAPHOPT_CALL(tan, x[0]); }},
      {kOpId<ops::Sinh>, [](X x) { return GRAPHOPT_CALL(sinh, x[0]); }},
      {kOpId<ops::Cosh>, [](X x) { return GRAPHOPT_CALL(cosh, x[0]); }},
      {kOpId<ops::Asin>, [](X x) { return GRAPHOPT_CALL(asin, x[0]); }},
      {kOpId<ops::Acos>, [](X x) { return GRAPHOPT_CALL(acos, x[0]); }},
      {kOpId<ops::Atan>, [](X x) { return GRAPHOPT_CALL(atan, x[0]); }},
      {kOpId<ops::Asinh>, [](X x) { return GRAPHOPT_CALL(asinh, x[0]); }},
      {kOpId<ops::Acosh>, [](X x) { return GRAPHOPT_CALL(acosh, x[0]); }},
      {kOpId<ops::Atanh>, [](X x) { return GRAPHOPT_CALL(atanh, x[0]); }},

      {kOpId<ops::Relu>, [](X x) { return AtLeast(x[0], 0); }},
      {kOpId<ops::PRelu>, [](X x) { return Select(x[0] < 0, x[0] * x[1], x[0]); }},
      {kOpId<ops::LeakyRelu>, [](X x) { return Select(x[0] < 0, x[0] * x.op<ops::LeakyRelu>().alpha, x[0]); }},
      {kOpId<ops::ThresholdedRelu>, [](X x) { return (x[0] > x.op<ops::ThresholdedRelu>().alpha) & x[0]; }},
      {kOpId<ops::Elu>, [](X x) { return Elu(x[0], x[0], x.op<ops::Elu>().alpha); }},
      {kOpId<ops::Selu>, [](X x) { return Elu(x[0], x[0], x.op<ops::Selu>().alpha) * x.op<ops::Selu>().gamma; }},
      {kOpId<ops::Celu>, [](X x) { return Elu(x[0], x[0] / x.op<ops::Celu>().alpha, x.op<ops::Celu>().alpha); }},
      {kOpId<ops::Sigmoid>, [](X x) { return Sigmoid(x[0]); }},
      {kOpId<ops::Swish>, [](X x) { return x[0] / LogisticDivisor(x[0], x.op<ops::Swish>().alpha); }},
      {kOpId<ops::HardSwish>, [](X x) { return x[0] * HardSigmoid(x[0], 1.0F / 6, 0.5F); }},
      {kOpId<ops::HardSigmoid>, [](X x) {
         return HardSigmoid(x[0], x.op<ops::HardSigmoid>().alpha, x.op<ops::HardSigmoid>().beta);
       }},
      {kOpId<ops::Gelu>, [](X x) { return Gelu(x[0], x.op<ops::Gelu>().approximate); }},
      {kOpId<ops::Softplus>, [](X x) { return AtLeast(x[0], 0) + Apply(Opcode::kLog1p, {Exp(-Abs(x[0]))}); }},
      {kOpId<ops::Softsign>, [](X x) { return x[0] / (Abs(x[0]) + 1); }},
      {kOpId<ops::Mish>, Mish},
      {kOpId<ops::Shrink>, Shrink},

      {kOpId<ops::Less>, [](X x) { return x[0] < x[1]; }},
      {kOpId<ops::LessOrEqual>, [](X x) { return x[0] <= x[1]; }},
      {kOpId<ops::Greater>, [](X x) { return x[0] > x[1]; }},
      {kOpId<ops::GreaterOrEqual>, [](X x) { return x[0] >= x[1]; }},
      {kOpId<ops::Equal>, [](X x) { return x.dtype(0) == DType::kBool ? !(x[0] ^ x[1]) : Equal(x[0], x[1]); }},
      {kOpId<ops::IsNaN>, [](X x) { return !Equal(x[0], x[0]); }},
      {kOpId<ops::IsInf>, IsInf},
      {kOpId<ops::Not>, [](X x) { return !x[0]; }},
      {kOpId<ops::And>, [](X x) { return x[0] & x[1]; }},
      {kOpId<ops::Or>, [](X x) { return x[0] | x[1]; }},
      {kOpId<ops::Xor>, [](X x) { return x[0] ^ x[1]; }},
      {kOpId<ops::Where>, [](X x) { return Select(x[0], x[1], x[2]); }},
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
    unrounded_.emplace(node.result(), FormulaOf(node, term_of));
  }

  // Writing a narrow float rounds it.
  void AddOutput(const Value* value) { program_.outputs.push_back(unrounded_.at(value).PositionIn(program_)); }

  Term TermOf(const Value* value) {
    const DType dtype = value->type().dtype;
    if (const auto found = unrounded_.find(value); found != unrounded_.end()) {
      if (dtype == DType::kFloat16) return Apply(Opcode::kRoundToFloat16, {found->second});
      return dtype == DType::kBfloat16 ? Apply(Opcode::kRoundToBfloat16, {found->second}) : found->second;
    }
    if (!IsOneNumber(value)) return Term::Input(program_, inputs_.at(value));
    const auto number = static_cast<float>(value->constant()->DoubleAt(0));
    return Term::Constant(program_, dtype == DType::kBool ? Truth(number != 0) : number);
  }

  Program program_;
  std::map<const Value*, uint32_t> inputs_;
  std::map<const Value*, Term> unrounded_;
};

}  // namespace

std::vector<OpId> OpsWithFormulas() {
  std::vector<OpId> ops;
  for (const auto& [op, formula] : Formulas()) ops.push_back(op);
  std::ranges::sort(ops, {}, &OpId::name);
  return ops;
}

bool HasFormula(const Node& node) {
  if (!Formulas().contains(node.op().id())) return false;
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
    // It must be exact as a float, since its last bit gives the sign.
    const auto is_exact = [](double y) { return std::abs(y) <= 0x1p24 && y == static_cast<float>(y); };
    const Tensor* exponents = node.operand(1)->constant();
    if (!exponents || !(IsOneNumber(node.operand(1)) || is_whole(exponents->dtype()))) return false;
    if (!std::ranges::all_of(exponents->ToDoubles(), is_exact)) return false;
  }
  return FitsFloat(first);
}

Term FormulaOf(const Node& node, absl::FunctionRef<Term(const Value*)> term_of) {
  return Formulas().at(node.op().id())(Operands(node, term_of));
}

Program ProgramOf(const Node& node) { return Translator().Run(node); }

}  // namespace graphopt::scalar
