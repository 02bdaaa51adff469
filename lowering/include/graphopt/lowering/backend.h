// What a backend implements. Lowering does the rest: it specializes shapes, decomposes what the backend does not
// support, runs what is left over on the reference interpreter, inserts reorders and plans the memory.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "graphopt/passes/pass.h"

namespace graphopt {

// The same tensor in another layout: that of its result. Layout assignment inserts these, and the backend compiles
// them.
struct Reorder {
  static constexpr OpInfo kInfo{"Reorder", 1, 0, "graphopt"};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// For each axis of a static tensor, the distance in elements between neighbours in its layout.
Sizes Strides(const Value& value);

// Where the values of one node lie while it runs. An absent operand is null.
struct Buffers {
  const void* const* operands;
  void* const* results;
  void* scratch;

  template <typename T = float>
  const T* operand(int index) const {
    return static_cast<const T*>(operands[index]);
  }
  template <typename T = float>
  T* result(int index = 0) const {
    return static_cast<T*>(results[index]);
  }
};

// A compiled node.
struct Kernel {
  // Shown in the profile and the plan.
  std::string implementation;
  // Each concurrent run has its own copy of this function, so it may keep state. Empty for a view: a node whose
  // results lie within the very memory of operand 0.
  std::function<absl::Status(const Buffers&)> run;
  int64_t scratch_bytes = 0;
  // Operands whose memory result 0 may take over, if it is as large and nothing reads them later.
  std::vector<int> may_overwrite;
  // Operands that `run` does not read, such as weights that it has packed. It gets null for them.
  std::vector<int> unread;
  // For a view: how many bytes into operand 0 each result starts. Missing entries are 0.
  Sizes view_offsets;
  // Operands that nothing else reads and whose kernels are this backend's, each with an offset into result 0. Their
  // kernels are given that address to write to.
  std::vector<std::pair<int, int64_t>> written_into_result;
};

// Runs `node`, which must outlive it, on the reference interpreter.
Kernel InterpreterKernel(const Node& node);

// Lets all plans of one model share what they derive from a constant, such as packed weights, for as long as one of
// them holds it.
class WeightCache {
 public:
  // `form` must tell apart all that `make` could return for this tensor.
  Tensor Get(const Tensor& weight, const std::string& form, absl::FunctionRef<Tensor()> make);

 private:
  struct Entry;
  std::map<std::tuple<const void*, Sizes, std::string>, std::weak_ptr<const Entry>> entries_;
};

struct NodeLayouts {
  // Missing entries are row-major.
  std::vector<Layout> operands;
  std::vector<Layout> results;
};

class Backend {
 public:
  enum class Stage : uint8_t {
    // Once for a model, while its shapes are symbolic. The place to change weights.
    kSymbolic,
    // For each plan: on static shapes, after decomposition.
    kSelection,
    // For each plan: after layout assignment. Nothing changes the graph afterwards.
    kFinal,
  };

  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  // OK, or the reason why not. The node's operands and results are static tensors.
  virtual absl::Status Supports(const Node& node) const = 0;
  virtual Pipeline Passes(Stage /*stage*/) const { return {}; }
  // For a supported node whose operands have their layouts: the ones that it needs, and those that it then gives.
  virtual NodeLayouts Layouts(const Node& /*node*/) const { return {}; }
  // For a supported node with a result that is not empty. The node outlives the kernel.
  virtual absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& weights) const = 0;
};

}  // namespace graphopt
