#include "passes/checking/forced_runs.h"

#include <algorithm>
#include <numeric>

#include "passes/checking/inputs/steering.h"

namespace graphopt {
namespace {

// A body is forced on different inputs, as it would have been reached on several.
constexpr int kWantedRuns = 3;
constexpr int kMostTries = 8;
// Past this cost, each fork gets only its first try.
constexpr double kBudget = 1e9;

// The nodes that could do the work of an If: they choose by booleans, or make factors of them.
int CountSelections(const Model& model) {
  int count = 0;
  Walk(*model.graph, [&](const Node& node) {
    const bool chooses = node.op().name() == "Where" || node.op().name().starts_with("Cast");
    count += chooses && node.operand(0) && node.operand(0)->type().dtype == DType::kBool ? 1 : 0;
  });
  return count;
}

class ForcedRuns {
 public:
  explicit ForcedRuns(Trials& trials) : trials_(&trials), start_(trials.spent()) {
    known_ = ListForks(*trials.model(0).graph);
    for (const Fork& fork : known_) pairs_.push_back({{fork, std::nullopt}});
    const std::vector<Fork> others = ListForks(*trials.model(1).graph);
    const std::vector<std::optional<int>> partners = PairForks(others, known_);
    for (size_t i = 0; i < others.size(); ++i) {
      if (!partners[i]) known_.push_back(others[i]);
      (partners[i] ? pairs_[*partners[i]] : pairs_.emplace_back()).forks[1] = others[i];
    }
    for (Pair& pair : pairs_) {
      for (int body = 0; body < (pair.fork().is_if ? 2 : 1); ++body) {
        // Forced in one model alone, it would prove nothing that the run which got there has not.
        const bool well = pair.forks[0] && pair.forks[1];
        if (!trials.Covers(pair.side(), pair.fork().place, body, well)) pair.unreached.push_back(body);
      }
    }
  }

  absl::Status Run() {
    std::vector<size_t> order(trials_->records().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t i) { return trials_->records()[i].is_weak; });
    // The list grows as it is read, which is how a body within a forced one is reached.
    for (size_t next = 0; next < order.size() && !trials_->has_mismatch(); ++next) {
      for (Pair& pair : pairs_) {
        if (!IsWorthForcing(pair, order[next])) continue;
        ++pair.tries;
        ABSL_ASSIGN_OR_RETURN(const bool gave_evidence, Force(pair, order[next]));
        if (gave_evidence) order.push_back(trials_->records().size() - 1);
      }
    }
    return absl::OkStatus();
  }

 private:
  // A fork in either model or both.
  struct Pair {
    std::array<std::optional<Fork>, 2> forks;
    std::vector<int> unreached;
    int tries = 0;

    int side() const { return forks[0] ? 0 : 1; }
    const Fork& fork() const { return *forks[side()]; }
  };

  bool IsWorthForcing(const Pair& pair, size_t source) const {
    const int place = pair.fork().place;
    const Coverage& coverage = trials_->records()[source].coverage[pair.side()];
    const bool is_forced = trials_->trial(source).forcing.forced.contains(static_cast<int>(&pair - pairs_.data()));
    if (!coverage.contains({place, kOwner}) || is_forced || pair.tries == kMostTries) return false;
    return std::ranges::any_of(pair.unreached, [&](int body) {
      const auto runs = std::ranges::count_if(trials_->records(), [&](const Trials::Record& record) {
        return !record.is_weak && record.coverage[pair.side()].contains({place, body});
      });
      const bool can_afford = (runs == 0 && pair.tries == 0) || trials_->spent() - start_ < kBudget;
      return !coverage.contains({place, body}) && runs < kWantedRuns && can_afford;
    });
  }

  // Whether the numbers that decide the If change with the elements of an input. Otherwise the other model may lack it
  // because the condition follows from sizes and constants.
  bool FollowsData(const Pair& pair, size_t source) {
    constexpr size_t kMostSteers = 12;
    Clues clues;
    clues.Gather(*BodyOwners(*trials_->model(pair.side()).graph)[pair.fork().place]);
    if (clues.steers.empty()) return false;
    const auto compared = [&](const Trial& trial) -> std::optional<size_t> {
      const absl::StatusOr<Baseline> run = trials_->RunGuess(pair.side(), trial);
      if (!run.ok() || !run->compared().contains(pair.fork().place)) return std::nullopt;
      return run->compared().at(pair.fork().place);
    };
    const std::optional<size_t> usual = compared(trials_->trial(source));
    clues.steers.resize(std::min(clues.steers.size(), kMostSteers));
    return usual && std::ranges::any_of(clues.steers, [&](const Steer& steer) {
             Trial trial = trials_->trial(source);
             return steer.ApplyTo(trials_->model(0), trial.inputs) && compared(trial).value_or(*usual) != *usual;
           });
  }

  // A fork that only one model has can be forced only there, so a mismatch is a fault only if some input may lead that
  // way and the other model does not choose by other means.
  bool MayMislead(const Pair& pair, size_t source) {
    const int other = 1 - pair.side();
    const auto has_namesake = [&](const Pair& one) {
      return one.forks[other] && one.forks[other]->Resembles(pair.fork());
    };
    return !pair.fork().is_if || std::ranges::any_of(pairs_, has_namesake) ||
           CountSelections(trials_->model(other)) > CountSelections(trials_->model(pair.side())) ||
           !FollowsData(pair, source);
  }

  // Forks on one condition are forced together, since each may rely on what the other did.
  absl::StatusOr<bool> Force(const Pair& pair, size_t source) {
    Trial trial = trials_->trial(source);
    trial.forcing.known = known_;
    absl::StrAppend(&trial.description, ", ", pair.fork().description, " forced",
                    pair.fork().is_if ? " the other way" : " to run");
    bool is_in_both = false;
    for (int i = 0; i < std::ssize(pairs_); ++i) {
      const std::optional<Fork>& fork = pairs_[i].forks[pair.side()];
      if (!fork || fork->group != pair.fork().group) continue;
      trial.forcing.forced.insert(i);
      is_in_both |= pairs_[i].forks[1 - pair.side()].has_value();
    }
    // The other model may have made two of one.
    for (int i = 0; i < std::ssize(pairs_); ++i) {
      const auto is_twin = [&](int k) {
        return pairs_[k].forks[1] && pairs_[k].forks[1]->group == pairs_[i].fork().group;
      };
      if (!pairs_[i].forks[0] && std::ranges::any_of(trial.forcing.forced, is_twin)) trial.forcing.forced.insert(i);
    }
    const Trials::Guess guess{trials_->records()[source].is_weak, !is_in_both && MayMislead(pair, source)};
    // Where a mismatch would not count, neither may a match that comes from hiding it.
    if (guess.is_weak && guess.may_mislead) return false;
    return trials_->Explore(std::move(trial), guess);
  }

  Trials* trials_;
  double start_;
  // Entry i of each of the next two lists is for the same fork.
  std::vector<Fork> known_;
  std::vector<Pair> pairs_;
};

}  // namespace

absl::Status ForceUnreachedBodies(Trials& trials) { return ForcedRuns(trials).Run(); }

}  // namespace graphopt
