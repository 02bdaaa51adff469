// What a backend implements. Lowering does the rest: it specializes shapes, decomposes what the backend does not
// support, runs what is left over on the reference interpreter, inserts reorders and plans the memory.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "graphopt/lowering/device.h"
#include "graphopt/passes/pass.h"

namespace graphopt {

// The same tensor in another layout: that of its result. Layout assignment inserts these, and the backend compiles
// them.
struct Reorder {
  static constexpr OpInfo kInfo{"Reorder", 1, 0, "graphopt"};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Where the values of one node lie while it runs: addresses, or the handles of buffers if the backend has a Device. An
// absent operand is null.
struct Buffers {
  const void* const* operands;
  void* const* results;
  void* scratch;
  // On a device: whether any buffer may be another than in the last run of this copy of the kernel.
  bool are_new = true;
  // On a device, for a kernel with a Kernel::fault: it reports that by raising the int32 in `fault` to `fault_code`.
  void* fault = nullptr;
  int32_t fault_code = 0;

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
  struct Overwrite {
    Overwrite(int operand, int result = 0) : operand(operand), result(result) {}
    int operand;
    int result;
  };

  // Shown in the profile and the plan.
  std::string implementation;
  // Each concurrent run has its own copy of this function, so it may keep state. Empty for a view: a node whose
  // results lie within the very memory of operand 0.
  std::function<absl::Status(const Buffers&)> run;
  int64_t scratch_bytes = 0;
  // Operands whose memory a result may take over, if it is as large and nothing reads them later.
  std::vector<Overwrite> may_overwrite;
  // Operands that `run` does not read, such as weights that it has packed. It gets null for them.
  std::vector<int> unread;
  // For a view: how many bytes into operand 0 each result starts. Missing entries are 0, as all are on a device.
  Sizes view_offsets;
  // On a device, where `run` returns before the work is done: what may be wrong with the values that it is given.
  std::string fault;
  // On the host: whether it also serves another node with the same op, types, layouts and one-element constants. It
  // then holds no weights, and names no node in a failure.
  bool serves_twins = false;
  // In place of `run`, on the host, for a node whose sizes depend on the values of its operands. It gets no results
  // or scratch memory, and gives new row-major tensors.
  std::function<absl::StatusOr<std::vector<Tensor>>(const Buffers&)> make_results;
};

// Lets all plans of one model share what they derive from a constant, such as packed weights, for as long as one of
// them holds it. Each node has a cache of its own, which also holds what was last asked of it, so that a kernel for
// new sizes finds that without a lock.
class WeightCache {
 public:
  WeightCache();
  // The cache of one node, for one thread at a time. It shares the weights of this one.
  WeightCache ForNode() const;

  // `form` must tell apart all that `make` could return for this tensor.
  Tensor Get(const Tensor& weight, const std::string& form, absl::FunctionRef<Tensor()> make);
  // The same, kept on `device` alone.
  absl::StatusOr<Device::Buffer> Upload(const Device& device, const Tensor& weight, const std::string& form,
                                        absl::FunctionRef<Tensor()> make);
  // What `make` gives, such as generated code, for this node alone. `form` must tell apart all that it could give.
  template <typename Make, typename T = std::invoke_result_t<Make>>
  std::shared_ptr<const T> Once(std::string_view form, const Make& make) {
    std::shared_ptr<const void> held = Find(nullptr, form);
    if (!held) Hold(nullptr, form, held = std::make_shared<const T>(make()));
    return std::static_pointer_cast<const T>(std::move(held));
  }

 private:
  struct Entry;
  struct Store;
  struct Held {
    const void* weight;
    std::string form;
    std::shared_ptr<const void> entry;
  };

  std::shared_ptr<const void> Find(const void* weight, std::string_view form);
  void Hold(const void* weight, std::string_view form, std::shared_ptr<const void> entry);
  absl::StatusOr<std::shared_ptr<const Entry>> Derive(const Tensor& weight, std::string form,
                                                      absl::FunctionRef<absl::StatusOr<Entry>()> make);

  std::shared_ptr<Store> store_;
  bool is_for_node_ = false;
  // The most recently used first.
  std::vector<Held> held_;
};

// What Backend::Layouts answers. op_layouts.h has answers for most ops.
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
    // For each plan, after decomposition.
    kSelection,
    // For each plan: after layouts and transfers are placed. Nothing changes the graph afterwards.
    kFinal,
  };

  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  // What the optimizer may write for it.
  virtual Target target() const { return Target::Backend(name()); }
  // If not, each set of input shapes gets a plan of its own, and from kSelection on all tensors are static. If so, one
  // plan serves many: the passes, Supports and Layouts see tensors of known rank whose dims may be symbols. Whenever a
  // run brings new sizes for a node, Supports is asked again, and then Compile, with those sizes.
  virtual bool takes_symbolic_dims() const { return false; }
  // OK, or the reason why not.
  virtual absl::Status Supports(const Node& node) const = 0;
  // Null for a backend that computes in the host's memory.
  virtual const Device* device() const { return nullptr; }
  virtual Pipeline Passes(Stage /*stage*/) const { return {}; }
  // For a supported node whose operands have their layouts: the ones that it needs, and those that it then gives.
  virtual NodeLayouts Layouts(const Node& /*node*/) const { return {}; }
  // For a supported node with a result that is not empty. The node outlives the kernel. Its tensors are static, but for
  // results whose sizes depend on values. A symbolic plan does without a kernel if this fails as Unsupported.
  virtual absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& weights) const = 0;
};

}  // namespace graphopt
