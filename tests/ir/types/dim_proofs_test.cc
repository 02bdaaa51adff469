// Z3 checks every answer of the dim algebra, for all sizes at once. GRAPHOPT_SEEDS=0-50000 tries more expressions.
#include <z3++.h>

#include <iostream>

#include "ir/types/dim_algebra.h"
#include "ir/types/symbols.h"
#include "tests/fuzz/dice.h"
#include "tests/fuzz/seeds.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

using Kind = Atom::Kind;

// An expression as the algebra has simplified it, and as it was drawn.
struct Drawn {
  Dim dim;
  z3::expr plain;
};

class Prover {
 public:
  explicit Prover(z3::context& context, uint64_t seed) : context_(&context), given_(context), dice_(seed) {}

  Drawn Draw(int depth) {
    if (depth == 0 || dice_.Percent(15)) {
      const Dim a = Dim::Symbol("a"), b = Dim::Symbol("b"), p = AsPositive(Dim::Symbol("p")),
                q = AsPositive(Dim::Symbol("q"));
      const Dim leaf = dice_.Percent(35) ? dice_.Between(-2, 5) : dice_.OneOf({a, a, b, p, p, q});
      return {leaf, Translate(leaf)};
    }
    const Drawn x = Draw(depth - 1);
    const int64_t choice = dice_.Between(0, 9);
    // Most divisors are numbers, as they are in models.
    const bool by_number = choice >= 8 && dice_.Percent(80);
    const int64_t number = dice_.OneOf({2, 2, 3, 4, 6, -2});
    const Drawn y =
        by_number ? Drawn{number, context_->int_val(number)} : Draw(static_cast<int>(dice_.Between(0, depth - 1)));
    if (choice <= 1) return {x.dim + y.dim, x.plain + y.plain};
    if (choice == 2) return {x.dim - y.dim, x.plain - y.plain};
    if (choice == 3) return {x.dim * y.dim, x.plain * y.plain};
    if (choice == 4) return {Dim::Min(x.dim, y.dim), Apply(Kind::kMin, x.plain, y.plain)};
    if (choice == 5) return {Dim::Max(x.dim, y.dim), Apply(Kind::kMax, x.plain, y.plain)};
    if (choice <= 7) {
      given_.push_back(x.plain >= 0 && y.plain >= 0 && (x.plain == y.plain || x.plain == 1 || y.plain == 1));
      return {Dim::Broadcast(x.dim, y.dim), Apply(Kind::kBroadcast, x.plain, y.plain)};
    }
    given_.push_back(y.plain != 0);
    if (choice == 8) return {Dim::FloorDiv(x.dim, y.dim), Apply(Kind::kFloorDiv, x.plain, y.plain)};
    return {Dim::CeilDiv(x.dim, y.dim), -Apply(Kind::kFloorDiv, -x.plain, y.plain)};
  }

  z3::expr Translate(const Dim& dim) {
    z3::expr sum = context_->int_val(0);
    for (const Term& term : DimAlgebra::Expand(dim)) {
      z3::expr product = context_->int_val(term.coefficient);
      for (const auto& factor : term.factors) product = product * Translate(*factor);
      sum = sum + product;
    }
    return sum;
  }

  // sat if there are sizes at which the claim is false, and unknown if Z3 gives up.
  z3::check_result Refute(const z3::expr& claim) {
    z3::solver solver(*context_, z3::solver::simple());
    // Unlike a limit on time, this gives the same answers on every machine.
    solver.set("rlimit", 200'000U);
    solver.add(given_);
    solver.add(!claim);
    return solver.check();
  }

 private:
  static z3::expr Apply(Kind kind, const z3::expr& x, const z3::expr& y) {
    if (kind == Kind::kMin) return z3::min(x, y);
    if (kind == Kind::kMax) return z3::max(x, y);
    // Z3's quotient leaves a remainder that is never negative.
    return kind == Kind::kBroadcast ? z3::ite(x == 1, y, x) : z3::ite(y > 0, x / y, -x / -y);
  }

  z3::expr Translate(const Atom& atom) {
    if (atom.arguments.empty()) {
      z3::expr symbol = context_->int_const(atom.name.c_str());
      given_.push_back(symbol >= (atom.is_positive ? 1 : 0));
      return symbol;
    }
    z3::expr value = Translate(atom.arguments[0]);
    for (size_t i = 1; i < atom.arguments.size(); ++i) value = Apply(atom.kind, value, Translate(atom.arguments[i]));
    return value;
  }

  z3::context* context_;
  z3::expr_vector given_;
  fuzz::Dice dice_;
};

TEST_CASE("Z3 refutes no answer about dims", "[dim]") {
  z3::context context;
  int64_t proven = 0, open = 0;
  for (auto [seed, end] = fuzz::Seeds(1000); seed < end; ++seed) {
    Prover prover(context, seed);
    const Drawn x = prover.Draw(3), y = prover.Draw(static_cast<int>(seed % 3));
    if (x.dim.is_unknown() || y.dim.is_unknown()) continue;
    const auto check = [&](std::string_view question, Answer answer, const z3::expr& truth) {
      if (answer == Answer::kUnknown) return;
      const z3::check_result result = prover.Refute(answer == Answer::kYes ? truth : !truth);
      ++(result == z3::unknown ? open : proven);
      INFO("seed " << seed << ": " << question << " of " << x.dim.ToString() << " and " << y.dim.ToString());
      CHECK(result != z3::sat);
    };
    check("the simplification", Answer::kYes, prover.Translate(x.dim) == x.plain);
    check("AtMost", x.dim.AtMost(y.dim), x.plain <= y.plain);
    check("AtLeast", x.dim.AtLeast(y.dim), x.plain >= y.plain);
    check("Equals", x.dim.Equals(y.dim), x.plain == y.plain);
    if (y.dim.AtLeast(0) == Answer::kYes && VanishesWith(x.dim, y.dim)) {
      check("VanishesWith", Answer::kYes, z3::implies(y.plain == 0, x.plain == 0));
    }
  }
  std::cout << "Z3 proved " << proven << " answers, and gave up on " << open << "\n";
  CHECK(proven > 20 * open);
}

TEST_CASE("Z3 refutes a wrong answer", "[dim]") {
  z3::context context;
  Prover prover(context, 0);
  const z3::expr a = prover.Translate(Dim::Symbol("a"));
  CHECK(prover.Refute(prover.Translate(Dim::FloorDiv(Dim::Symbol("a"), 2)) < a) == z3::sat);
}

}  // namespace
}  // namespace graphopt::testing
