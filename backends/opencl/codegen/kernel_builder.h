// Compiles a node into a list of launches, whose arguments are bound once.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "backends/opencl/codegen/sources.h"
#include "backends/opencl/device/limits.h"
#include "graphopt/lowering/backend.h"

namespace graphopt::opencl {

class ClDevice;

// Numbers that follow from the shapes and layouts of a node's values. A kernel reads them as ints.
struct Table {
  Tensor ToTensor() const { return Tensor::FromInts(DType::kInt32, {std::ssize(values)}, values); }

  std::string_view name;
  Sizes values;
};
using Tables = std::vector<Table>;

// The kinds of pointer argument. Buffers are always whole: a kernel is given any offset as a number.
struct Operand {
  // An absent operand is a null pointer.
  int index;
};
struct Result {
  int index = 0;
};
// Of the size given to KernelBuilder::NeedScratch.
struct Scratch {};
struct LocalMemory {
  int64_t bytes;
};
// Two arguments, `volatile global int* fault, int fault_code`, for `atomic_max(fault, fault_code)`. The run then fails
// with this message.
struct Fault {
  std::string message;
};

class Argument {
 public:
  using Held = std::variant<int32_t, float, Operand, Result, Scratch, LocalMemory, Fault, Device::Buffer>;

  // Every integer, bool and enum is passed as an `int`, so a uint32_t keeps its bits.
  template <typename T>
  Argument(T value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      held_ = static_cast<int32_t>(value);
    } else {
      held_ = std::move(value);
    }
  }

  const Held& held() const { return held_; }

 private:
  Held held_;
};

// A null pointer.
inline Argument Null() { return Device::Buffer(); }

// The work-items of a launch. Each count is rounded up to whole groups, so a kernel checks its ids.
struct Grid {
  std::array<int64_t, 3> items = {1, 1, 1};
  std::array<int64_t, 3> group = {1, 1, 1};
};

// A step that fails does not interrupt the caller: Finish reports the first failure.
class KernelBuilder {
 public:
  KernelBuilder(const Node& node, const ClDevice& device, const Limits& limits, WeightCache& weights);
  ~KernelBuilder();
  KernelBuilder(const KernelBuilder&) = delete;
  KernelBuilder& operator=(const KernelBuilder&) = delete;

  const Limits& limits() const { return limits_; }
  // `count` items along one axis, in groups of the usual size.
  Grid Flat(int64_t count) const;

  // Shown in the profile and the plan. By default the name of the first kernel.
  void Describe(std::string implementation) { kernel_.implementation = std::move(implementation); }
  // Finish then fails, unless `status` is OK.
  void Check(const absl::Status& status) { status_.Update(status); }
  // See Kernel::may_overwrite.
  void MayOverwrite(int operand, int result = 0) { kernel_.may_overwrite.emplace_back(operand, result); }
  // The launches of a node share one scratch buffer, whose contents do not outlast the step.
  void NeedScratch(int64_t bytes) { kernel_.scratch_bytes = std::max(kernel_.scratch_bytes, bytes); }

  // One of KernelRow::tables, as a `global const int*`.
  const Argument& table(int index) const { return tables_.at(index); }
  // Uploaded now.
  Argument Constant(const Tensor& tensor);
  // What `make` derives from a constant operand, uploaded once for all plans. See WeightCache for `form`.
  Argument Packed(int operand, const std::string& form, absl::FunctionRef<Tensor()> make);

  // What `find` says of the node's constants, which is asked once for all its sizes.
  bool Once(std::string_view question, absl::FunctionRef<bool()> find) { return *weights_->Once(question, find); }

  // Launches run in order. An operand that none of them is given is not kept on the device for this node.
  void Launch(const Program& program, std::string_view name, const Grid& grid, const std::vector<Argument>& arguments);

  // For the backend: the two ways in which a table reaches a kernel.
  void AddFoldedTable(const Tensor& table);
  void AddTableUploadedEachRun(const Tensor& table);
  // Set if a kernel allows smaller groups than it was given. The node must then be compiled again, with this limit.
  std::optional<int64_t> needed_group_size() const { return needed_group_size_; }
  absl::StatusOr<Kernel> Finish() &&;

 private:
  struct Work;

  Device::Buffer Keep(absl::StatusOr<Device::Buffer> buffer);

  const Node* node_;
  const ClDevice* device_;
  Limits limits_;
  std::optional<int64_t> needed_group_size_;
  WeightCache* weights_;
  Kernel kernel_;
  std::vector<Argument> tables_;
  std::unique_ptr<Work> work_;
  absl::Status status_;
};

}  // namespace graphopt::opencl
