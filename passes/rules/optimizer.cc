// Rules that recognise an optimizer's update. The update of the weights becomes the op, and the spelled-out states,
// which nothing but the outputs reads any more, then become its other results.
#include <algorithm>
#include <cmath>
#include <limits>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/optimizers.h"
#include "graphopt/passes/rule.h"
#include "passes/algebra/monomial.h"
#include "passes/rewrite/matcher.h"
#include "passes/rules/arithmetic.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::Mul;
using ops::Sub;
using ops::UpdatePositions;

bool Matches(const Value* value, const Pattern& pattern, absl::FunctionRef<bool(const Match&)> accept) {
  return value->producer() && Matcher(*value->producer()).Search(pattern, accept);
}

float NumberOf(const Value* uniform) { return static_cast<float>(uniform->constant()->DoubleAt(0)); }

// state * beta + sample * (1 - beta), where the sample is the gradient or its square.
struct Average {
  Value* state;
  Value* gradient;
  float beta;
  bool interpolates = false;
};

// The two terms of a plain average are alike, so it takes `gradient` to tell which is the state.
std::optional<Average> AsAverage(const Value* value, bool is_of_squares, const Value* gradient = nullptr) {
  static const Pattern state = Any(), g = Any(), beta = Uniform(), share = Uniform();
  const auto spellings = [](const Pattern& sample, const Pattern& term) {
    return OneOf({Op<Add>(Op<Mul>(state, beta), term), Op<Add>(state, Op<Mul>(Op<Sub>(sample, state), share)),
                  Op<Sub>(state, Op<Mul>(Op<Sub>(state, sample), share))});
  };
  static const Pattern square = OneOf({Op<Mul>(g, g), Op<ops::Pow>(g, Number(2))});
  static const Pattern plain = spellings(g, Op<Mul>(g, share));
  static const Pattern squared = spellings(square, OneOf({Op<Mul>(square, share), Op<Mul>(Op<Mul>(g, share), g)}));
  std::optional<Average> average;
  Matches(value, is_of_squares ? squared : plain, [&](const Match& m) {
    const double given = NumberOf(m[share]);
    const float kept = m[beta] ? NumberOf(m[beta]) : static_cast<float>(1 - given);
    // As much as rounding 0.999 to a float can move 0.001.
    if ((!gradient || m[g] == gradient) && std::abs(1 - kept - given) <= 3e-5 * given)
      average = {m[state], m[g], kept, !m[beta]};
    return average.has_value();
  });
  return average;
}

// The t of 1 - beta^t, or null.
Value* StepOfCorrection(const Value* value, float beta) {
  static const Pattern base = Uniform(), t = Any(), correction = Op<Sub>(Number(1), Op<ops::Pow>(base, t));
  Value* step = nullptr;
  Matches(value, correction, [&](const Match& m) { return NumberOf(m[base]) == beta && (step = m[t]); });
  return step;
}

// x + w * decay, which any value is with a decay of 0.
std::pair<Value*, float> SplitDecay(Value* value, const Value* w) {
  static const Pattern x = Any(), weights = Any(), decay = Uniform(), sum = Op<Add>(x, Op<Mul>(weights, decay));
  std::pair<Value*, float> parts = {value, 0};
  Matches(value, sum, [&](const Match& m) {
    if (m[weights] == w) parts = {m[x], NumberOf(m[decay])};
    return m[weights] == w;
  });
  return parts;
}

// `value` as w * (1 - decay).
std::optional<std::pair<Value*, Monomial>> AsShrunk(const Value* value) {
  static const Pattern w = Any(), kept = Uniform(), decay = Any(), lost = Any();
  static const Pattern shrunk = OneOf({Op<Mul>(w, OneOf({kept, Op<Sub>(Number(1), decay)})), Op<Sub>(w, lost)});
  std::optional<std::pair<Value*, Monomial>> parts;
  Matches(value, shrunk, [&](const Match& m) {
    Monomial share = m[kept] ? Monomial{1.0 - NumberOf(m[kept])} : Monomial::Of(m[decay] ? m[decay] : m[lost]);
    if (m[lost]) share.Multiply(m[w], -1);
    if (share.IsScalar()) parts = {m[w], std::move(share)};
    return parts.has_value();
  });
  return parts;
}

// The root of an update is base - step.
struct Descent {
  Pattern base = Any().Ranked();
  Pattern step = Op<Mul, ops::Div, ops::Neg>();
  Pattern root = Op<Add, Sub>(base, step).Ranked();

  Monomial Step(const Match& m) const {
    Monomial monomial = Monomial::Of(m[step]);
    if (m.root().Is<Add>()) monomial.constant = -monomial.constant;
    return monomial;
  }
};

// `tensors` are the weights, the gradient and the states.
Rewrite AddUpdate(const Operator& op, const Monomial& rate, Value* step, const Values& tensors, const Match& m,
                  Builder& b) {
  const Type& type = m.root().result()->type();
  const auto is_like_result = [&](const Value* value) {
    return value->type().dtype == DType::kFloat32 && value->type().shape == type.shape;
  };
  if (!std::ranges::all_of(tensors, is_like_result)) return Refuse("its tensors are not float32 of one shape");
  if (!rate.IsScalar() || (step && !HasOneElement(step))) return Refuse("the learning rate is not one number");
  // Such as the sum in w - rate * (direction + decay * w), which must be left for the whole update.
  if (rate.powers.empty() && rate.constant <= 0) return Refuse("it goes up the gradient");
  if (!step) step = b.ScalarLike(tensors[0], std::numeric_limits<double>::infinity());
  if (step->type().dtype != DType::kFloat32) step = b.Add(ops::Cast{DType::kFloat32}, step);
  Values operands = {rate.Build(tensors[0], b), step};
  operands.insert(operands.end(), tensors.begin(), tensors.end());
  return b.AddNode({op, std::move(operands), static_cast<int>(tensors.size()) - 1})[0];
}

// scale * sqrt(v / (1 - beta^step)) + epsilon, where the step may be null.
struct Deviation {
  Average squares;
  double scale;
  Value* step;
  float epsilon;
};

std::optional<Deviation> AsDeviation(const Value* value) {
  static const Pattern root = Any(), epsilon = Uniform(), sum = Op<Add>(root, epsilon);
  std::optional<Deviation> deviation;
  Matches(value, sum, [&](const Match& m) {
    Monomial factors = Monomial::Of(m[root], Monomial::kThroughRoots);
    const auto squares = factors.Take(0.5, [](const Value* factor) { return AsAverage(factor, true); });
    if (!squares) return false;
    Value* step = factors.Take(-0.5, [&](const Value* factor) { return StepOfCorrection(factor, squares->beta); });
    if (factors.powers.empty() && std::isnormal(factors.constant))
      deviation = {*squares, factors.constant, step, NumberOf(m[epsilon])};
    return deviation.has_value();
  });
  return deviation;
}

Rule RecognizeAdam() {
  const Descent descent;
  return {"recognize-adam", "An update by the mean gradient over its root mean square is Adam or AdamW.", descent.root,
          [=](const Match& m, Builder& b) -> Rewrite {
            Value* w = m[descent.base];
            Monomial rate = descent.Step(m);
            // In rate * (direction + decay * w), the decay is AdamW's.
            std::optional<Monomial> inner_decay;
            const auto as_decayed = [&](Value* factor) {
              const auto parts = SplitDecay(factor, w);
              return parts.second != 0 ? std::optional(parts) : std::nullopt;
            };
            if (const auto decayed = rate.Take(1, as_decayed)) {
              inner_decay = rate;
              inner_decay->constant *= decayed->second;
              rate.Multiply(decayed->first, 1);
            }
            const std::optional<Deviation> deviation = rate.Take(-1, AsDeviation);
            if (!deviation) return Refuse("it does not divide by the root of an average of squares plus a constant");
            Value* g = deviation->squares.gradient;
            const auto mean = rate.Take(1, [&](const Value* factor) { return AsAverage(factor, false, g); });
            if (!mean) return Refuse("it does not follow an average of the same gradient");
            // The op leaves out its corrections by taking beta^t to be 0 at an infinite t.
            if (std::max(std::abs(mean->beta), std::abs(deviation->squares.beta)) >= 1) {
              return Refuse("an average does not decay");
            }
            const auto corrects = [&](const Value* factor) {
              return StepOfCorrection(factor, mean->beta) == deviation->step;
            };
            if (deviation->step && !rate.Take(-1, corrects)) return Refuse("only one of the averages is corrected");
            rate.constant /= deviation->scale;

            ops::Adam adam{0,
                           mean->beta,
                           deviation->squares.beta,
                           static_cast<float>(deviation->epsilon / deviation->scale),
                           mean->interpolates,
                           deviation->squares.interpolates};
            const auto shrunk = inner_decay ? std::pair(w, *inner_decay) : AsShrunk(w);
            const std::optional<double> decoupled = shrunk ? shrunk->second.RatioTo(rate) : std::nullopt;
            if (inner_decay && !decoupled) return Refuse("the decay is no fixed multiple of the learning rate");
            if (decoupled) {
              w = shrunk->first;
              adam.weight_decay = static_cast<float>(*decoupled);
            } else {
              std::tie(g, adam.weight_decay) = SplitDecay(g, w);
            }
            return AddUpdate(decoupled ? Operator(ops::AdamW{adam}) : adam, rate, deviation->step,
                             {w, g, mean->state, deviation->squares.state}, m, b);
          }};
}

// As an optimizer's states do. A rule may be tried at each user of a value, so it must not go through thousands of
// them.
bool HasFewUses(const Value& value) { return value.num_uses() <= 64; }

bool IsOnlyOutput(const Value& value) {
  return std::ranges::all_of(value.uses(), [](const Use& use) { return use.user().is_return(); });
}

// state * beta + gradient. Any layer might hold such a sum, so it must go from an input to an output.
std::optional<Average> AsVelocity(const Value* value) {
  static const Pattern state = Any(), g = Any(), beta = Uniform(), sum = Op<Add>(Op<Mul>(state, beta), g);
  std::optional<Average> velocity;
  const auto is_output = [](const Use& use) { return use.user().is_return(); };
  if (!HasFewUses(*value) || std::ranges::none_of(value->uses(), is_output)) return velocity;
  Matches(value, sum, [&](const Match& m) {
    if (!m[state]->producer()) velocity = {m[state], m[g], NumberOf(m[beta])};
    return velocity.has_value();
  });
  return velocity;
}

Rule RecognizeMomentum() {
  const Descent descent;
  return {"recognize-momentum", "An update by a decaying sum of gradients is Momentum.", descent.root,
          [=](const Match& m, Builder& b) -> Rewrite {
            Monomial rate = descent.Step(m);
            const std::optional<Average> velocity = rate.Take(1, AsVelocity);
            if (!velocity) return Refuse("it does not follow a decaying sum that is an input and an output");
            const auto [g, decay] = SplitDecay(velocity->gradient, m[descent.base]);
            return AddUpdate(ops::Momentum{decay, velocity->beta}, rate, nullptr, {m[descent.base], g, velocity->state},
                             m, b);
          }};
}

// The result of `update`, a node of one parameter, that equals `value`; null if there is none.
Value* FindState(const Node& update, const Value* value) {
  constexpr UpdatePositions kAt{1};
  const auto is_state = [&](const std::optional<Average>& average, int which, float beta, float decay,
                            bool interpolates = false) {
    if (!average || average->state != update.operand(kAt.state(which, 0))) return false;
    if (average->beta != beta || average->interpolates != interpolates) return false;
    const std::pair own(update.operand(kAt.gradient(0)), decay);
    return own == std::pair(average->gradient, 0.0F) ||
           own == SplitDecay(average->gradient, update.operand(kAt.parameter(0)));
  };
  if (const auto* momentum = update.As<ops::Momentum>())
    return is_state(AsVelocity(value), 0, momentum->momentum, momentum->weight_decay) ? update.result(1) : nullptr;
  const ops::Adam& adam = update.Is<ops::Adam>() ? *update.As<ops::Adam>() : update.As<ops::AdamW>()->adam;
  const float decay = update.Is<ops::Adam>() ? adam.weight_decay : 0;
  if (is_state(AsAverage(value, true), 1, adam.beta2, decay, adam.interpolates_squares)) return update.result(2);
  // The sample is the gradient or, with a decay, a sum that reads it.
  Values samples = {update.operand(kAt.gradient(0))};
  for (const Use& use : samples.front()->uses()) {
    if (use.user().Is<Add>()) samples.push_back(use.user().result());
  }
  const auto is_mean = [&](const Value* g) {
    return is_state(AsAverage(value, false, g), 0, adam.beta1, decay, adam.interpolates_mean);
  };
  return std::ranges::any_of(samples, is_mean) ? update.result(1) : nullptr;
}

Rule ReuseOptimizerState() {
  const Pattern state = Any().Where(HasFewUses, "have few uses");
  const Pattern root =
      Op<Add, Sub>(Maybe<Mul>(state, Uniform()), Any()).Where(IsOnlyOutput, "be read only as an output");
  return {"reuse-optimizer-state", "A state that an optimizer computes is not computed a second time.", root,
          [=](const Match& m, Builder&) -> Rewrite {
            for (const Use& use : m[state]->uses()) {
              const Node& user = use.user();
              const int num_states = ops::NumOptimizerStates(user.op()).value_or(0);
              if (num_states == 0 || user.num_operands() != UpdatePositions{1}.state(num_states, 0) ||
                  user.num_results() != 1 + num_states) {
                continue;
              }
              Value* next = FindState(user, m.root().result());
              if (next && next->type().shape == m.root().result()->type().shape) return next;
            }
            return Refuse("no optimizer computes it");
          }};
}

}  // namespace

Rules OptimizerRules() { return {RecognizeAdam(), RecognizeMomentum(), ReuseOptimizerState()}; }

}  // namespace graphopt
