// For a backend that computes in memory which the host cannot address. Lowering then places the transfers, uploads the
// constants once and plans the device's buffers.
#pragma once

#include <chrono>
#include <memory>

#include "absl/functional/function_ref.h"
#include "graphopt/ir/status.h"

namespace graphopt {

// Kernels and the calls below take effect in the order in which they are made. Several threads may call at once.
class Device {
 public:
  // It points to nothing that lowering reads: `get()` is the handle that kernels and the calls below are given.
  using Buffer = std::shared_ptr<void>;

  virtual ~Device() = default;

  // `bytes` is positive, here and below.
  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes) const = 0;
  // May return at once. `from` stays as it is until a later Download or Wait has returned.
  virtual absl::Status Upload(const void* from, void* to_buffer, int64_t bytes) const = 0;
  // Returns when the bytes are there.
  virtual absl::Status Download(const void* from_buffer, void* to, int64_t bytes) const = 0;
  virtual absl::Status Copy(const void* from_buffer, void* to_buffer, int64_t bytes) const = 0;
  // Returns when all that was asked of the device is done.
  virtual absl::Status Wait() const = 0;
  // For profiles: how long the device is busy with what `step` asks of it.
  virtual absl::StatusOr<std::chrono::nanoseconds> Time(absl::FunctionRef<absl::Status()> step) const = 0;
};

}  // namespace graphopt
