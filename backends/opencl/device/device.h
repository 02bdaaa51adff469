// One OpenCL device, with its queue and the programs built for it.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "backends/opencl/codegen/sources.h"
#include "backends/opencl/device/driver.h"
#include "backends/opencl/device/program_cache.h"

namespace graphopt::opencl {

// It is opened by the first call. All but those of Device need it to be open already.
class ClDevice final : public Device {
 public:
  // `adjust`, if any, may lower the limits.
  ClDevice(const OpenClOptions& options, std::function<void(Limits&)> adjust);

  absl::Status Open() const;
  const Limits& limits() const { return found_.limits; }
  // Fails if no buffer can be as large.
  absl::Status CheckBufferSize(int64_t bytes) const;

  absl::StatusOr<Buffer> Allocate(int64_t bytes) const override;
  absl::Status Upload(const void* from, void* to_buffer, int64_t bytes) const override;
  absl::Status Download(const void* from_buffer, void* to, int64_t bytes) const override;
  absl::Status Copy(const void* from_buffer, void* to_buffer, int64_t bytes) const override;
  absl::Status Wait() const override;
  absl::StatusOr<std::chrono::nanoseconds> Time(absl::FunctionRef<absl::Status()> step) const override;

  // `name` is for messages.
  absl::StatusOr<Shared<cl_program>> Build(std::string_view name, const std::string& source) const;
  // The most items in a group of this kernel, which depends on the registers and the local memory that it takes.
  absl::StatusOr<int64_t> MaxGroupSize(cl_program program, const std::string& name) const;
  // A grid of more than `max_groups` along an axis runs in pieces, each with an offset. So a kernel finds its place by
  // get_global_id, never by get_group_id.
  absl::Status Enqueue(cl_kernel kernel, const std::array<size_t, 3>& items, const std::array<size_t, 3>& group) const;

 private:
  absl::Status Connect() const;
  Shared<cl_program> Load(const std::string& binary) const;
  absl::StatusOr<Shared<cl_program>> Compile(std::string_view name, const std::string& source) const;

  std::string choice_;
  std::function<void(Limits&)> adjust_;
  ProgramCache cache_;
  // Buffers may outlive this.
  std::shared_ptr<std::atomic<int64_t>> allocated_bytes_ = std::make_shared<std::atomic<int64_t>>();

  mutable std::once_flag opened_;
  mutable absl::Status status_;
  mutable FoundDevice found_{};
  mutable Shared<cl_context> context_;
  mutable Shared<cl_command_queue> queue_;

  mutable std::mutex programs_mutex_;
  // By source.
  mutable std::map<std::string, Shared<cl_program>> programs_;
  mutable std::map<std::pair<cl_program, std::string>, int64_t> group_sizes_;
};

}  // namespace graphopt::opencl
