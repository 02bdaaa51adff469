#include "graphopt/lowering/backend.h"

#include <bit>
#include <cstring>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/op_context.h"
#include "ir/types/spill.h"
#include "lowering/interpreter_kernel.h"
#include "lowering/layout/reordering.h"

namespace graphopt {

absl::Status Reorder::Infer(InferContext& c) const { return c.Yield(c.dtype(0), c.dims(0)); }
absl::Status Reorder::Evaluate(EvalContext& c) const { return c.Yield(c.tensor(0)); }

Kernel InterpreterKernel(const Node& node) {
  const auto run = [&node](const Buffers& buffers) -> absl::Status {
    std::vector<Datum> operands;
    for (const Value* operand : node.operands_and_captures()) {
      Datum& datum = operands.emplace_back();
      if (!operand) continue;
      const Type& type = operand->type();
      datum = Reordered(Tensor::Borrow(type.dtype, type.sizes(), buffers.operands[operands.size() - 1]),
                        operand->layout(), {});
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> results, Evaluate(node, operands));
    for (const Value* result : node.results()) {
      if (result->num_uses() == 0) continue;
      const auto* tensor = std::get_if<Tensor>(&results[result->index()]);
      if (!tensor || Contradict(tensor->type(), result->type())) {
        return Invalid(node.Describe(), ": it gives ", TypeOf(results[result->index()]).ToString(), " in place of ",
                       result->type().ToString());
      }
      const Tensor placed = Reordered(*tensor, {}, result->layout());
      const std::string_view bytes = placed.bytes();
      if (!bytes.empty()) std::memcpy(buffers.results[result->index()], bytes.data(), bytes.size());
    }
    return absl::OkStatus();
  };
  return {"interpreter", run};
}

struct WeightCache::Entry {
  // While this lives, no other tensor has its identity.
  Tensor weight;
  Tensor derived;
  Device::Buffer uploaded;
};

std::shared_ptr<const WeightCache::Entry> WeightCache::Remember(const Key& key, Entry entry) {
  // Sweeping only at powers of two keeps this linear.
  if (std::has_single_bit(entries_.size())) {
    std::erase_if(entries_, [](const auto& known) { return known.second.expired(); });
  }
  ReleasePages(entry.weight);
  auto shared = std::make_shared<const Entry>(std::move(entry));
  entries_[key] = shared;
  return shared;
}

Tensor WeightCache::Get(const Tensor& weight, const std::string& form, absl::FunctionRef<Tensor()> make) {
  const Key key(weight.identity(), weight.sizes(), form);
  std::shared_ptr<const Entry> entry = entries_[key].lock();
  if (!entry) entry = Remember(key, {weight, make()});
  return Tensor::Borrow(entry->derived.dtype(), entry->derived.sizes(), entry->derived.data(), entry);
}

absl::StatusOr<Device::Buffer> WeightCache::Upload(const Device& device, const Tensor& weight, const std::string& form,
                                                   absl::FunctionRef<Tensor()> make) {
  const Key key(weight.identity(), weight.sizes(), "on the device: " + form);
  std::shared_ptr<const Entry> entry = entries_[key].lock();
  if (!entry) {
    const Tensor derived = make();
    if (derived.num_bytes() == 0) return nullptr;
    ABSL_ASSIGN_OR_RETURN(Device::Buffer buffer, device.Allocate(derived.num_bytes()));
    ABSL_RETURN_IF_ERROR(device.Upload(derived.bytes().data(), buffer.get(), derived.num_bytes()));
    ABSL_RETURN_IF_ERROR(device.Wait());
    entry = Remember(key, {weight, {}, std::move(buffer)});
  }
  return Device::Buffer(entry, entry->uploaded.get());
}

}  // namespace graphopt
