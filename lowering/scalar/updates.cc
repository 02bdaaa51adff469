#include "lowering/scalar/updates.h"

#include <cmath>

#include "graphopt/ir/ops/optimizers.h"

namespace graphopt::scalar {
namespace {

const ops::Adam* AdamOf(const Operator& op) {
  const auto* decoupled = op.As<ops::AdamW>();
  return decoupled ? &decoupled->adam : op.As<ops::Adam>();
}

// 1 - beta^step, without the difference that would cancel for a beta near 1.
Term Correction(float beta, Term step) {
  if (!(beta > 0 && beta < 1)) return 1 - Power(beta, step);
  return -GRAPHOPT_CALL(expm1, step * std::log(beta));
}

}  // namespace

Program RatesProgram(const Operator& optimizer) {
  Program program;
  const Term rate = Term::Input(program, 0), step = Term::Input(program, 1);
  Term rates[kParameter] = {-rate, 1, 1};
  if (const ops::Adam* adam = AdamOf(optimizer)) {
    rates[kStepSize] = -rate / Correction(adam->beta1, step);
    rates[kRootScale] = 1 / Apply(Opcode::kSqrt, {Correction(adam->beta2, step)});
    rates[kKept] = MulAdd(rate, -adam->weight_decay, 1);
  }
  for (const Term& term : rates) program.outputs.push_back(term.PositionIn(program));
  return WithoutDeadCode(program);
}

Program UpdateProgram(const Operator& optimizer) {
  Program program;
  const auto input = [&](uint32_t index) { return Term::Input(program, index); };
  const auto decayed_gradient = [&](float decay) {
    return decay == 0 ? input(kGradient) : MulAdd(input(kParameter), decay, input(kGradient));
  };
  const auto descend = [&](Term w, Term direction, std::initializer_list<Term> states) {
    program.outputs = {MulAdd(direction, input(kStepSize), w).PositionIn(program)};
    for (const Term& state : states) program.outputs.push_back(state.PositionIn(program));
  };
  if (const auto* sgd = optimizer.As<ops::Sgd>()) {
    descend(input(kParameter), decayed_gradient(sgd->weight_decay), {});
  } else if (const auto* momentum = optimizer.As<ops::Momentum>()) {
    const Term m = MulAdd(input(kFirstState), momentum->momentum, decayed_gradient(momentum->weight_decay));
    descend(input(kParameter), m, {m});
  } else {
    const ops::Adam& adam = *AdamOf(optimizer);
    const bool is_decoupled = optimizer.Is<ops::AdamW>();
    const Term g = decayed_gradient(is_decoupled ? 0 : adam.weight_decay);
    const Term old_m = input(kFirstState), old_v = input(kFirstState + 1);
    const Term m = adam.interpolates_mean ? MulAdd(g - old_m, 1 - adam.beta1, old_m)
                                          : MulAdd(old_m, adam.beta1, g * (1 - adam.beta1));
    const Term v = adam.interpolates_squares ? MulAdd(g * g - old_v, 1 - adam.beta2, old_v)
                                             : MulAdd(old_v, adam.beta2, g * (1 - adam.beta2) * g);
    const Term direction = m / MulAdd(Apply(Opcode::kSqrt, {v}), input(kRootScale), adam.epsilon);
    descend(is_decoupled ? input(kParameter) * input(kKept) : input(kParameter), direction, {m, v});
  }
  return program;
}

// The root of a denormal v is about 1e-19, which only an epsilon far above that hides.
bool MayFlushDenormals(const Operator& optimizer) { return !AdamOf(optimizer) || AdamOf(optimizer)->epsilon >= 1e-12F; }

}  // namespace graphopt::scalar
