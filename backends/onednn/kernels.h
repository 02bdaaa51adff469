// What each file of kernels in this backend provides, and what it is given.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backends/onednn/elementwise/epilogue.h"
#include "backends/onednn/simd/pairs.h"
#include "backends/support.h"
#include "lowering/fusion/activation.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::onednn {

struct CompileContext {
  int threads;
  WeightCache& weights;
  Pairs pairs = Pairs::kNone;

  // Compiled once for the node. `role` tells its activations apart, if it has several.
  Epilogue EpilogueOf(const Activation& activation, std::string_view role = "activation") const {
    return activation ? *weights.Once(role, [&] { return Epilogue(activation); }) : Epilogue();
  }
};

// A form for the WeightCache. It is only ever compared, so the numbers are not spelled out.
inline std::string FormOf(std::string_view name, absl::Span<const int64_t> numbers) {
  return absl::StrCat(
      name, std::string_view(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)));
}

// The part of a form for a further constant that what is derived depends on. It is slow.
inline std::string IdentityOf(const Tensor& tensor) {
  return absl::StrCat(" ", absl::Hex(tensor.identity()), " ", tensor.Hash());
}

// How some ops are run. Before these are called, the node is known to have no empty operand or result.
struct KernelRow {
  std::vector<OpId> ops;
  absl::Status (*supports)(const Node&);
  // Null for row-major throughout.
  NodeLayouts (*layouts)(const Node&);
  // Null for an op that a selection pass always replaces.
  std::function<absl::StatusOr<Kernel>(const Node&, const CompileContext&)> compile;
  // Whether it copes with empty tensors after all.
  bool takes_empty = false;
  // If set, the row is for the nodes on which this kernel is chosen; see algorithms.h.
  std::optional<OpId> kernel;
  // Whether an operand or result may be a part of a tensor that is longer along `axis`. Null if none may.
  bool (*takes_part)(const Node&, const Value&, int64_t axis) = nullptr;
};

// For a row whose kernels all have Kernel::serves_twins.
template <auto kCompile>
absl::StatusOr<Kernel> ServingTwins(const Node& node, const CompileContext& context) {
  absl::StatusOr<Kernel> kernel = kCompile(node, context);
  if (kernel.ok()) kernel->serves_twins = true;
  return kernel;
}

using KernelFamily = std::vector<KernelRow>;

// What Backend::Supports answers.
absl::Status HasKernel(const Node& node);
// What the row of a supported node answers, and false for any other node.
bool TakesPart(const Node& node, const Value& part, int64_t axis);

}  // namespace graphopt::onednn
