// The memory of a model's variables, on the host or on a device.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"
#include "graphopt/lowering/device.h"

namespace graphopt {

class VariableStore {
 public:
  // Holds copies of `values`. `device` is null for the host, and else must outlive this.
  static absl::StatusOr<VariableStore> Of(absl::Span<const Tensor> values, const Device* device);

  absl::StatusOr<std::vector<Tensor>> Read() const;
  // `values` have the types of the first ones.
  absl::Status Write(absl::Span<const Tensor> values);

  // An address or a device's handle; null for an empty tensor.
  void* memory(size_t index) const { return variables_[index].memory.get(); }
  uint64_t generation() const { return generation_; }

 private:
  struct Variable {
    DType dtype;
    Sizes sizes;
    Device::Buffer memory;
  };

  const Device* device_ = nullptr;
  std::vector<Variable> variables_;
  uint64_t generation_ = 0;
};

// Fails unless a value of type `next` may be the next value of `variable`.
absl::Status CheckNextValue(const Value& variable, const Type& next);

}  // namespace graphopt
