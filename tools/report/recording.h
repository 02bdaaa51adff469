// What a report shows, as plain data. Records refer to each other by their positions in a Recording.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graphopt/lowering/executable.h"

namespace graphopt::report {

inline constexpr int kNone = -1;

// Something that happened to a node: in a pass, and perhaps by one of its rewrites.
struct Moment {
  int pass = kNone;
  int rewrite = kNone;
};

// One for each node that ever was, however often its graph is copied.
struct NodeRecord {
  std::string op;
  // The node's name, or else that of its first result.
  std::string name;
  // As Node::Describe() has it, which is how the steps of a plan name it.
  std::string description;
  std::string type;
  // One line for each attribute and body, or the elements of a small constant.
  std::vector<std::string> details;
  std::vector<std::string> sources;
  // No pass makes a node of the input, and none removes a node of the result.
  Moment made;
  Moment removed;
};

// Operands change as the graph does, so a rewrite keeps the edges that it saw, between values of its own.
struct RewriteRecord {
  struct Value {
    std::string name;
    std::string type;
    int producer = kNone;
  };
  struct Node {
    int node = kNone;
    std::vector<int> operands;
    std::vector<int> results;
  };

  std::string rule;
  int pass = kNone;
  std::vector<Value> values;
  // Both have operands before their users.
  std::vector<Node> removed;
  std::vector<Node> added;
  std::vector<std::pair<int, int>> replacements;
};

// One run of a pass.
struct PassRecord {
  std::string name;
  std::string description;
  double milliseconds = 0;
  // Without constants.
  int64_t nodes_before = 0;
  int64_t nodes_after = 0;
  bool changed = false;
  std::string diff;
};

struct TimedStep {
  StepInfo step;
  // For each run, on average.
  double milliseconds = 0;
};

// Of a training run.
struct Curves {
  struct Step {
    int64_t step;
    double loss;
    double rate;
  };
  struct Validation {
    int64_t step;
    double loss;
    std::optional<double> accuracy;
  };

  std::vector<Step> steps;
  std::vector<Validation> validations;
};

struct Recording {
  std::string model;
  int64_t input_nodes = 0;
  // Why the command failed, if it did.
  std::string failure;
  std::vector<PassRecord> passes;
  std::vector<NodeRecord> nodes;
  std::vector<RewriteRecord> rewrites;
  // Pairs of a name and a description.
  std::vector<std::pair<std::string, std::string>> rules;
  std::vector<PlanSummary> plans;
  std::vector<TimedStep> profile;
  Curves curves;
};

}  // namespace graphopt::report
