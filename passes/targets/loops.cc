// Unrolls the loops whose trips are known.
#include <algorithm>

#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/gather.h"
#include "passes/surgery/opset.h"
#include "passes/targets/forms.h"

namespace graphopt::targets {
namespace {

constexpr int64_t kMostUnrolledNodes = 100'000;

Value* AsKnown(Value* value, Builder& b) {
  Value* constant = AsNewConstant(value, b);
  return constant ? constant : value;
}

std::optional<int64_t> NumberIn(Value* value, Builder& b) {
  const Tensor* tensor = AsKnown(value, b)->constant();
  return tensor && tensor->num_elements() == 1 ? std::optional(tensor->IntAt(0)) : std::nullopt;
}

// Runs the trips of a body, and keeps what they carry and what they add to their scan outputs.
class Trips {
 public:
  Trips(const Site& site, Values carried) : site_(site), carried_(std::move(carried)) {}

  const Values& carried() const { return carried_; }
  bool may_go_on() const { return site_.b->status().ok() && std::ssize(site_.b->added()) < kMostUnrolledNodes; }

  // The body's inputs are `first`, the carried values and `last`.
  void Run(Values first, const Values& last) {
    for (const auto part : {absl::MakeConstSpan(carried_), absl::MakeConstSpan(last), site_.node->captures()})
      first.insert(first.end(), part.begin(), part.end());
    const Values results = site_.b->Inline(site_.node->body(0), first);
    scanned_.resize(results.size() - carried_.size());
    for (size_t i = 0; i < carried_.size(); ++i) carried_[i] = AsKnown(results[i], *site_.b);
    for (size_t i = 0; i < scanned_.size(); ++i) scanned_[i].emplace_back(*site_.b, results[carried_.size() + i]);
  }

  // The carried values and the scan outputs. Without a trip there are none of the latter.
  Values Results(const Sizes& axes = {}, const Sizes& directions = {}) {
    Values results = carried_;
    for (size_t i = 0; i < scanned_.size(); ++i) {
      const int64_t axis = axes.empty() ? 0 : axes[i];
      if (!directions.empty() && directions[i] != 0) std::ranges::reverse(scanned_[i]);
      for (Expr& slice : scanned_[i]) slice = slice.Unsqueezed({axis});
      results.push_back(Concatenate(scanned_[i], axis).value());
    }
    return results;
  }

 private:
  Site site_;
  Values carried_;
  std::vector<std::vector<Expr>> scanned_;
};

// The condition counts as the first carried value.
Values UnrollLoop(const Site& s) {
  Builder& b = *s.b;
  Values carried = s.node->CopyOperands(2);
  carried.erase(carried.begin());
  if (!carried[0]) carried[0] = b.Constant(Tensor::Scalar(DType::kBool, 1));
  const std::optional<int64_t> most = s[0] ? NumberIn(s[0].value(), b) : INT64_MAX;
  const Graph& body = s.node->body(0);
  if (!most || body.inputs().size() != 1 + carried.size() + s.node->captures().size()) return {};
  Trips trips(s, std::move(carried));
  for (int64_t trip = 0; trip < *most; ++trip) {
    const std::optional<int64_t> goes_on = NumberIn(trips.carried()[0], b);
    // Runtimes differ on whether a body can end a Loop that has no condition.
    if (!goes_on || !trips.may_go_on() || (*goes_on == 0 && !s[1])) return {};
    if (*goes_on == 0) break;
    const Type& counter = body.inputs()[0]->type();
    trips.Run({counter.is_ranked() && counter.rank() == 1 ? b.Ints({trip}) : b.Int(trip)}, {});
  }
  const Values results = trips.Results();
  return {results.begin() + 1, results.end()};
}

Values UnrollScan(const Site& s) {
  const auto* op = s.node->As<ops::Scan>();
  if (!op) return {};
  const auto scanned = s.node->operands().last(op->num_scan_inputs);
  const auto axis_of = [&](size_t i) { return op->scan_input_axes.empty() ? 0 : op->scan_input_axes[i]; };
  if (!scanned[0]->type().is_ranked() || !scanned[0]->type().dim(axis_of(0)).is_static()) return {};
  const int64_t length = scanned[0]->type().dim(axis_of(0)).value();
  Trips trips(s, {s.node->operands().begin(), scanned.begin()});
  for (int64_t trip = 0; trip < length; ++trip) {
    if (!trips.may_go_on()) return {};
    Values slices;
    for (size_t i = 0; i < scanned.size(); ++i) {
      const bool is_backward = !op->scan_input_directions.empty() && op->scan_input_directions[i] != 0;
      slices.push_back(s.b->Add(ops::Gather{axis_of(i)}, scanned[i], s.b->Int(is_backward ? length - 1 - trip : trip)));
    }
    trips.Run({}, slices);
  }
  return trips.Results(op->scan_output_axes, op->scan_output_directions);
}

Values TakeBranch(const Site& s) {
  const std::optional<int64_t> holds = NumberIn(s[0].value(), *s.b);
  return holds ? s.b->Inline(s.node->body(*holds != 0 ? 0 : 1), s.node->captures()) : Values{};
}

}  // namespace

Forms LoopForms() { return {{{"Loop"}, UnrollLoop}, {{"Scan"}, UnrollScan}, {{"If"}, TakeBranch}}; }

}  // namespace graphopt::targets
