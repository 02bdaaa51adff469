#include "graphopt/ir/dim.h"

#include <random>

#include "tests/ir/types/dim_value.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

TEST_CASE("equal expressions are equal dims", "[dim]") {
  const Dim a = Dim::Symbol("a");
  const Dim b = Dim::Symbol("b");
  CHECK((a + b) * (a - b) == a * a - b * b);
  CHECK((a + 3 - a).value() == 3);
  CHECK(Dim::FloorDiv(a * b * 6, b * 2) == a * 3);
  CHECK(Dim::FloorDiv(Dim::FloorDiv(a, 2), 3) == Dim::FloorDiv(a, 6));
  CHECK(Dim::CeilDiv(a * 4, 2) == a * 2);
  CHECK(Dim::Min(a, Dim::Min(b, a)) == Dim::Min(b, a));
  CHECK(Dim::Max(a + 1, 0) == a + 1);
  CHECK((a + b).Hash() == (b + a).Hash());
  CHECK((a * 2 - b + 1).ToString() == "2*a-b+1");
}

TEST_CASE("questions about dims are answered only on proof", "[dim]") {
  const Dim a = Dim::Symbol("a");
  const Dim b = Dim::Symbol("b");
  CHECK(a.AtLeast(0) == Answer::kYes);
  CHECK(a.AtLeast(1) == Answer::kUnknown);
  CHECK(a.Equals(-1) == Answer::kNo);
  CHECK(a.Equals(b) == Answer::kUnknown);
  CHECK(Dim::FloorDiv(a, 2).AtMost(a) == Answer::kYes);
  CHECK(Dim::Min(a, b).AtMost(Dim::Max(a, 7)) == Answer::kYes);
}

TEST_CASE("a dim that may be 1 gives way when it is broadcast", "[dim]") {
  const Dim a = Dim::Symbol("a");
  const Dim b = Dim::Symbol("b");
  CHECK(Dim::Broadcast(a, 1) == a);
  CHECK(Dim::Broadcast(a, 0) == 0);
  CHECK(Dim::Broadcast(5, a) == 5);
  CHECK(Dim::Broadcast(a, b + 2) == b + 2);
  CHECK(Dim::Broadcast(a, b).Equals(a) == Answer::kUnknown);
  CHECK(Dim::Broadcast(Dim::Broadcast(a, b), a) == Dim::Broadcast(b, a));
}

TEST_CASE("what cannot be expressed is unknown", "[dim]") {
  CHECK(Dim::Unknown() != Dim::Unknown());
  CHECK((Dim::Unknown() - Dim::Unknown()).is_unknown());
  CHECK((Dim(INT64_MAX) + 1).is_unknown());
  CHECK((Dim::Symbol("a") * INT64_MAX * 2).is_unknown());
  CHECK(Dim::FloorDiv(1, 0).is_unknown());
  CHECK(Dim::FloorDiv(INT64_MIN, -1).is_unknown());
  CHECK(Dim::Anonymous(1, 0) == Dim::Anonymous(1, 0));
  CHECK(Dim::Anonymous(1, 0) != Dim::Anonymous(1, 1));
  CHECK_FALSE((Dim::Anonymous(1, 0) + 1).is_named());
}

// A dim, and its value under each binding as plain integers give it.
struct Sample {
  Dim dim;
  Sizes values;
};

class Sampler {
 public:
  Sampler() {
    for (const int64_t a : {0, 1, 2, 3, 7, 12}) {
      for (const int64_t b : {0, 1, 2, 5}) bindings_.push_back({{"a", a}, {"b", b}});
    }
  }

  const std::vector<Bindings>& bindings() const { return bindings_; }

  Sample Draw(int depth) {
    if (depth == 0 || Below(6) == 0) return Leaf();
    const Sample x = Draw(depth - 1);
    const Sample y = Draw(depth - 1);
    const bool can_divide = std::ranges::count(y.values, 0) == 0;
    const auto apply = [&](Dim dim, int64_t (*plain)(int64_t, int64_t)) {
      Sample result{std::move(dim), x.values};
      std::ranges::transform(x.values, y.values, result.values.begin(), plain);
      return result;
    };
    switch (Below(can_divide ? 11 : 5)) {
      case 0:
        return apply(x.dim + y.dim, [](int64_t p, int64_t q) { return p + q; });
      case 1:
        return apply(x.dim - y.dim, [](int64_t p, int64_t q) { return p - q; });
      case 2:
        return apply(x.dim * y.dim, [](int64_t p, int64_t q) { return p * q; });
      case 3:
        return apply(Dim::Min(x.dim, y.dim), [](int64_t p, int64_t q) { return std::min(p, q); });
      case 4:
        return apply(Dim::Max(x.dim, y.dim), [](int64_t p, int64_t q) { return std::max(p, q); });
      case 5:
      case 6:
        return apply(Dim::CeilDiv(x.dim, y.dim), [](int64_t p, int64_t q) { return -FloorQuotient(-p, q); });
      default:
        return apply(Dim::FloorDiv(x.dim, y.dim), FloorQuotient);
    }
  }

 private:
  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }

  Sample Leaf() {
    if (Below(2) == 0) {
      const int64_t value = Below(10) - 3;
      return {value, Sizes(bindings_.size(), value)};
    }
    const std::string name = Below(3) == 0 ? "b" : "a";
    Sample sample{Dim::Symbol(name)};
    for (const Bindings& symbols : bindings_) sample.values.push_back(symbols.at(name));
    return sample;
  }

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::vector<Bindings> bindings_;
};

bool Allows(Answer answer, bool truth) { return answer == Answer::kUnknown || (answer == Answer::kYes) == truth; }

TEST_CASE("random expressions agree with plain integers", "[dim]") {
  constexpr int kTrials = 3000;
  Sampler sampler;
  int proofs = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sample x = sampler.Draw(3);
    const Sample y = sampler.Draw(2);
    if (x.dim.is_unknown() || y.dim.is_unknown()) continue;
    const Answer at_most = x.dim.AtMost(y.dim);
    const Answer equals = x.dim.Equals(y.dim);
    proofs += at_most != Answer::kUnknown && !(x.dim - y.dim).is_static() ? 1 : 0;
    bool agrees = true;
    for (size_t i = 0; i < x.values.size(); ++i) {
      agrees &= ValueAt(x.dim, sampler.bindings()[i]) == x.values[i] && Allows(at_most, x.values[i] <= y.values[i]) &&
                Allows(equals, x.values[i] == y.values[i]);
    }
    INFO("trial " << trial << ": " << x.dim.ToString() << " against " << y.dim.ToString());
    REQUIRE(agrees);
  }
  CHECK(proofs > kTrials / 10);
}

TEST_CASE("a question about a long sum of minima is given up rather than searched", "[dim]") {
  const Dim n = Dim::Symbol("n");
  CHECK((Dim::Min(n, 2) - Dim::Min(n, 1)).AtLeast(0) == Answer::kYes);
  Dim sum = 0;
  for (int i = 1; i <= 20; ++i) sum = sum + Dim::Min(n, i) * (i % 2 == 0 ? 1 : -1);
  CHECK_FALSE(sum.is_unknown());
  CHECK(sum.Equals(3) == Answer::kUnknown);
}

}  // namespace
}  // namespace graphopt::testing
