#include "lowering/runtime/variable_store.h"

#include <cstring>

#include "ir/support/pages.h"
#include "lowering/runtime/arena.h"

namespace graphopt {
namespace {

absl::StatusOr<Device::Buffer> Allocate(int64_t bytes, const Device* device) {
  if (bytes == 0) return nullptr;
  if (device) return device->Allocate(bytes);
  const auto owner = std::make_shared<Tensor>(AllocateAligned(DType::kUint8, {bytes}));
  return Device::Buffer(owner, owner->mutable_data());
}

}  // namespace

absl::StatusOr<VariableStore> VariableStore::Of(absl::Span<const Tensor> values, const Device* device) {
  VariableStore store;
  store.device_ = device;
  store.generation_ = NewGeneration();
  for (const Tensor& value : values) {
    ABSL_ASSIGN_OR_RETURN(Device::Buffer memory, Allocate(value.num_bytes(), device));
    store.variables_.push_back({value.dtype(), value.sizes(), std::move(memory)});
  }
  ABSL_RETURN_IF_ERROR(store.Write(values));
  return store;
}

absl::StatusOr<std::vector<Tensor>> VariableStore::Read() const {
  std::vector<Tensor> values;
  for (const auto& [dtype, sizes, memory] : variables_) {
    Tensor& value = values.emplace_back(dtype, sizes);
    if (memory && device_) {
      ABSL_RETURN_IF_ERROR(device_->Download(memory.get(), value.mutable_data(), value.num_bytes()));
    } else if (memory) {
      std::memcpy(value.mutable_data(), memory.get(), value.num_bytes());
    }
  }
  return values;
}

absl::Status VariableStore::Write(absl::Span<const Tensor> values) {
  absl::Status status;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!memory(i)) continue;
    const std::string_view bytes = values[i].bytes();
    if (device_) {
      status.Update(device_->Upload(bytes.data(), memory(i), std::ssize(bytes)));
    } else {
      std::memcpy(memory(i), bytes.data(), bytes.size());
    }
  }
  if (device_) status.Update(device_->Wait());
  return status;
}

absl::Status CheckNextValue(const Value& variable, const Type& next) {
  if (!Contradict(variable.type(), next)) return absl::OkStatus();
  return Invalid("variable ", Quoted(variable.name()), " is ", variable.type().ToString(), ", but its next value is ",
                 next.ToString());
}

}  // namespace graphopt
