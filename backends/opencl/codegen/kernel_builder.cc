#include "backends/opencl/codegen/kernel_builder.h"

#include "absl/functional/overload.h"
#include "backends/opencl/device/device.h"
#include "backends/rounding.h"

namespace graphopt::opencl {
namespace {

struct Launch {
  Shared<cl_program> program;
  std::string name;
  std::array<size_t, 3> items;
  std::array<size_t, 3> group;
  std::vector<Argument> arguments;
};

absl::Status Bind(cl_kernel kernel, const Launch& launch, const Buffers& buffers) {
  cl_uint position = 0;
  cl_int code = CL_SUCCESS;
  const auto set = [&](size_t bytes, const void* value) {
    if (code == CL_SUCCESS) code = clSetKernelArg(kernel, position++, bytes, value);
  };
  const auto set_buffer = [&](const void* handle) { set(sizeof handle, static_cast<const void*>(&handle)); };
  const absl::Overload bind{
      [&](int32_t number) { set(sizeof number, &number); },
      [&](float number) { set(sizeof number, &number); },
      [&](Operand operand) { set_buffer(buffers.operands[operand.index]); },
      [&](Result result) { set_buffer(buffers.results[result.index]); },
      [&](Scratch) { set_buffer(buffers.scratch); },
      [&](LocalMemory local) { set(local.bytes, nullptr); },
      [&](const Fault&) { set_buffer(buffers.fault), set(sizeof buffers.fault_code, &buffers.fault_code); },
      [&](const Device::Buffer& buffer) { set_buffer(buffer.get()); }};
  for (const Argument& argument : launch.arguments) std::visit(bind, argument.held());
  return code == CL_SUCCESS ? absl::OkStatus()
                            : Check(code, absl::StrCat("take argument ", position - 1, " of ", launch.name));
}

// A cl_kernel holds its arguments, so no two runs may share one: a copy of this starts out empty.
class BoundKernels {
 public:
  BoundKernels() = default;
  BoundKernels(const BoundKernels& /*other*/) {}
  BoundKernels& operator=(const BoundKernels&) = delete;
  // PoCL searches for a kernel among all of its program, from the newest on.
  ~BoundKernels() {
    while (!kernels_.empty()) kernels_.pop_back();
  }

  absl::Status Update(const std::vector<Launch>& launches, const Buffers& buffers) {
    if (!buffers.are_new && is_bound_) return absl::OkStatus();
    is_bound_ = false;
    while (kernels_.size() < launches.size()) {
      const Launch& launch = launches[kernels_.size()];
      ABSL_ASSIGN_OR_RETURN(Shared<cl_kernel> kernel, MakeKernel(launch.program.get(), launch.name));
      kernels_.push_back(std::move(kernel));
    }
    for (size_t i = 0; i < launches.size(); ++i) ABSL_RETURN_IF_ERROR(Bind(kernels_[i].get(), launches[i], buffers));
    is_bound_ = true;
    return absl::OkStatus();
  }

  cl_kernel operator[](size_t index) const { return kernels_[index].get(); }

 private:
  std::vector<Shared<cl_kernel>> kernels_;
  bool is_bound_ = false;
};

}  // namespace

struct KernelBuilder::Work {
  std::vector<std::pair<Tensor, Device::Buffer>> uploads;
  std::vector<opencl::Launch> launches;
};

KernelBuilder::KernelBuilder(const Node& node, const ClDevice& device, const Limits& limits, WeightCache& weights)
    : node_(&node), device_(&device), limits_(limits), weights_(&weights), work_(std::make_unique<Work>()) {}

KernelBuilder::~KernelBuilder() = default;

Grid KernelBuilder::Flat(int64_t count) const {
  return {{count, 1, 1}, {limits().GroupSize(limits().is_cpu ? 64 : 256), 1, 1}};
}

Device::Buffer KernelBuilder::Keep(absl::StatusOr<Device::Buffer> buffer) {
  status_.Update(buffer.status());
  return buffer.ok() ? *std::move(buffer) : nullptr;
}

Argument KernelBuilder::Constant(const Tensor& tensor) {
  return Keep(weights_->Upload(*device_, tensor, "as it is", [&] { return tensor; }));
}

Argument KernelBuilder::Packed(int operand, const std::string& form, absl::FunctionRef<Tensor()> make) {
  return Keep(weights_->Upload(*device_, *node_->operand(operand)->constant(), form, make));
}

void KernelBuilder::AddFoldedTable(const Tensor& table) {
  tables_.push_back(table.num_elements() == 0 ? Argument(Device::Buffer()) : Constant(table));
}

void KernelBuilder::AddTableUploadedEachRun(const Tensor& table) {
  const Device::Buffer buffer = table.num_elements() == 0 ? nullptr : Keep(device_->Allocate(table.num_bytes()));
  if (buffer) work_->uploads.emplace_back(table, buffer);
  tables_.emplace_back(buffer);
}

void KernelBuilder::Launch(const Program& program, std::string_view name, const Grid& grid,
                           const std::vector<Argument>& arguments) {
  if (!status_.ok()) return;
  absl::StatusOr<Shared<cl_program>> built = device_->Build(program.file(), program.Source());
  const absl::StatusOr<int64_t> most =
      built.ok() ? device_->MaxGroupSize(built->get(), std::string(name)) : built.status();
  status_ = most.status();
  if (!most.ok()) return;
  if (grid.group[0] * grid.group[1] * grid.group[2] > *most) {
    needed_group_size_ = *most;
    status_ = absl::InternalError(absl::StrCat("the work-groups of ", name, " are too large"));
  }
  opencl::Launch& launch = work_->launches.emplace_back(*built, std::string(name));
  for (size_t axis = 0; axis < launch.items.size(); ++axis) {
    const int64_t group = grid.group[axis];
    launch.group[axis] = group;
    launch.items[axis] = std::max(RoundUp(grid.items[axis], group), group);
  }
  for (const Argument& argument : arguments) {
    const auto* operand = std::get_if<Operand>(&argument.held());
    const auto* result = std::get_if<Result>(&argument.held());
    const bool is_absent =
        (operand && operand->index >= node_->num_operands()) || (result && result->index >= node_->num_results());
    launch.arguments.push_back(is_absent ? Argument(Device::Buffer()) : argument);
    if (const auto* fault = std::get_if<Fault>(&argument.held())) kernel_.fault = fault->message;
  }
  if (kernel_.implementation.empty()) kernel_.implementation = name;
}

absl::StatusOr<Kernel> KernelBuilder::Finish() && {
  ABSL_RETURN_IF_ERROR(status_);
  if (work_->launches.empty()) return Kernel{"view"};
  std::vector<bool> is_read(node_->num_operands());
  for (const opencl::Launch& launch : work_->launches) {
    for (const Argument& argument : launch.arguments) {
      if (const auto* operand = std::get_if<Operand>(&argument.held())) is_read[operand->index] = true;
    }
  }
  for (int i = 0; i < node_->num_operands(); ++i) {
    if (!is_read[i]) kernel_.unread.push_back(i);
  }
  kernel_.run = [device = device_, work = std::shared_ptr<const Work>(std::move(work_)),
                 kernels = BoundKernels()](const Buffers& buffers) mutable -> absl::Status {
    ABSL_RETURN_IF_ERROR(kernels.Update(work->launches, buffers));
    for (const auto& [table, buffer] : work->uploads) {
      ABSL_RETURN_IF_ERROR(device->Upload(table.data(), buffer.get(), table.num_bytes()));
    }
    for (size_t i = 0; i < work->launches.size(); ++i) {
      ABSL_RETURN_IF_ERROR(device->Enqueue(kernels[i], work->launches[i].items, work->launches[i].group));
    }
    return absl::OkStatus();
  };
  return std::move(kernel_);
}

}  // namespace graphopt::opencl
