// A backend whose device is the heap, for the tests of what lowering does with devices.
#pragma once

#include <cstring>

#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/lowering/backend.h"
#include "lowering/interpreter_kernel.h"

namespace graphopt::testing {

// A handle points to a vector rather than to the bytes, so that mistaking it for an address shows.
class FakeDevice final : public Device {
 public:
  static char* Bytes(const void* handle) { return static_cast<std::vector<char>*>(const_cast<void*>(handle))->data(); }

  absl::StatusOr<Buffer> Allocate(int64_t bytes) const override { return std::make_shared<std::vector<char>>(bytes); }
  absl::Status Upload(const void* from, void* to, int64_t bytes) const override {
    ++transfers;
    return Move(from, Bytes(to), bytes);
  }
  absl::Status Download(const void* from, void* to, int64_t bytes) const override {
    ++transfers;
    return Move(Bytes(from), to, bytes);
  }
  absl::Status Copy(const void* from, void* to, int64_t bytes) const override {
    return Move(Bytes(from), Bytes(to), bytes);
  }
  absl::Status Wait() const override { return absl::OkStatus(); }
  absl::StatusOr<std::chrono::nanoseconds> Time(absl::FunctionRef<absl::Status()> step) const override {
    ABSL_RETURN_IF_ERROR(step());
    return kStepTime;
  }

  static constexpr std::chrono::seconds kStepTime{1000};
  mutable int transfers = 0;

 private:
  static absl::Status Move(const void* from, void* to, int64_t bytes) {
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }
};

// It has every op but Sin.
class FakeDeviceBackend final : public Backend {
 public:
  std::string name() const override { return "fake"; }
  const FakeDevice* device() const override { return &device_; }
  absl::Status Supports(const Node& node) const override {
    return node.Is<ops::Sin>() ? Unsupported("it has no sine") : absl::OkStatus();
  }
  absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& /*weights*/) const override {
    return Kernel{"fake", [&node](const Buffers& buffers) {
                    std::vector<const void*> operands(node.num_operands());
                    std::vector<void*> results(node.num_results());
                    for (size_t i = 0; i < operands.size(); ++i) {
                      if (buffers.operands[i]) operands[i] = FakeDevice::Bytes(buffers.operands[i]);
                    }
                    for (size_t i = 0; i < results.size(); ++i) results[i] = FakeDevice::Bytes(buffers.results[i]);
                    return InterpreterKernel(node).run({operands.data(), results.data()});
                  }};
  }

 private:
  FakeDevice device_;
};

}  // namespace graphopt::testing
