// The Ifs and Loops of a model: which of their bodies ran, and how to send two models into the others together.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt {

// The nodes that have bodies, at any depth. Their places in this list stand for them, in a clone of the graph too.
std::vector<const Node*> BodyOwners(const Graph& graph);

// Of a run: each owner's place with the index of a body that ran, or with kOwner if the node did.
using Coverage = std::set<std::pair<int, int>>;
inline constexpr int kOwner = -1;

// Whether the node is an If whose condition is known before the model runs, or a Loop that is known to make no trip.
bool IsSettled(const Node& node);

// The values that the choice of a body depends on. The search ends at a Shape or a Size, behind which no element
// matters.
std::vector<const Value*> ConditionSources(const Node& node);

// The nodes that turn numbers into the booleans that the condition is made of.
std::vector<const Node*> ComparisonsBehind(const Node& node);

// An If or a Loop that is not settled, by what may tell it in a rewritten model.
struct Fork {
  bool is_if = true;
  // Such as `If "cache"`.
  std::string description;
  std::string name;
  std::vector<std::string> results;
  std::string condition;
  // Among the BodyOwners of its model.
  int place = 0;
  // The least place of a fork on the same condition.
  int group = 0;

  bool Resembles(const Fork& other) const;
};

std::vector<Fork> ListForks(const Graph& graph);

// For each of `forks`, the index of its counterpart among `known`, if it has one.
std::vector<std::optional<int>> PairForks(const std::vector<Fork>& forks, const std::vector<Fork>& known);

// A forced If takes the branch that its condition does not choose, which is the counterpart's too if that has the
// branches swapped and the condition negated. A forced Loop makes at least one trip.
struct Forcing {
  // Those of both models, each pair once.
  std::vector<Fork> known;
  std::set<int> forced;

  // A copy of `model`, or nothing if it has no counterpart of a forced fork.
  std::optional<Model> ApplyTo(const Model& model) const;
};

}  // namespace graphopt
