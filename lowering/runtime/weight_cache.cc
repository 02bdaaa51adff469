#include <algorithm>
#include <map>

#include "graphopt/lowering/backend.h"
#include "ir/support/brief_lock.h"
#include "ir/support/fork_gate.h"
#include "ir/types/spill.h"

namespace graphopt {

struct WeightCache::Entry {
  // While this lives, no other tensor has its identity.
  Tensor weight;
  Tensor derived;
  Device::Buffer uploaded;
};

struct WeightCache::Store {
  std::map<std::pair<const void*, std::string>, std::weak_ptr<const Entry>> entries;
  size_t next_sweep = 0;
};

WeightCache::WeightCache() : store_(std::make_shared<Store>()) {}

WeightCache WeightCache::ForNode() const {
  WeightCache cache = *this;
  cache.is_for_node_ = true;
  cache.held_.clear();
  return cache;
}

std::shared_ptr<const void> WeightCache::Find(const void* weight, std::string_view form) {
  const auto found =
      std::ranges::find_if(held_, [&](const Held& held) { return held.weight == weight && held.form == form; });
  if (found == held_.end()) return nullptr;
  std::rotate(held_.begin(), found, found + 1);
  return held_.front().entry;
}

void WeightCache::Hold(const void* weight, std::string_view form, std::shared_ptr<const void> entry) {
  constexpr size_t kMostHeld = 16;
  if (!is_for_node_) return;
  if (held_.size() == kMostHeld) held_.pop_back();
  held_.insert(held_.begin(), {weight, std::string(form), std::move(entry)});
}

// Two threads may make the same entry at once. Neither waits for the other, and both keep the first.
absl::StatusOr<std::shared_ptr<const WeightCache::Entry>> WeightCache::Derive(
    const Tensor& weight, std::string form, absl::FunctionRef<absl::StatusOr<Entry>()> make) {
  // Reshaped tensors have one identity.
  form.append(1, '\0').append(reinterpret_cast<const char*>(weight.sizes().data()), weight.rank() * sizeof(int64_t));
  if (std::shared_ptr<const void> held = Find(weight.identity(), form))
    return std::static_pointer_cast<const Entry>(held);
  const auto share = [&](const std::shared_ptr<const Entry>& made) {
    const auto lock = LockBriefly(store_.get());
    // Sweeping only when the store has doubled keeps this linear.
    if (store_->entries.size() > store_->next_sweep) {
      std::erase_if(store_->entries, [](const auto& known) { return known.second.expired(); });
      store_->next_sweep = 2 * store_->entries.size();
    }
    std::weak_ptr<const Entry>& known = store_->entries[{weight.identity(), form}];
    if (std::shared_ptr<const Entry> first = known.lock()) return first;
    known = made;
    return made;
  };
  std::shared_ptr<const Entry> entry = share(nullptr);
  if (!entry) {
    const ForkDelay delay;
    ABSL_ASSIGN_OR_RETURN(Entry made, make());
    ReleasePages(weight);
    entry = share(std::make_shared<const Entry>(std::move(made)));
  }
  Hold(weight.identity(), form, entry);
  return entry;
}

Tensor WeightCache::Get(const Tensor& weight, const std::string& form, absl::FunctionRef<Tensor()> make) {
  const std::shared_ptr<const Entry> entry = *Derive(weight, form, [&] { return Entry{weight, make()}; });
  return Tensor::Borrow(entry->derived.dtype(), entry->derived.sizes(), entry->derived.data(), entry);
}

absl::StatusOr<Device::Buffer> WeightCache::Upload(const Device& device, const Tensor& weight, const std::string& form,
                                                   absl::FunctionRef<Tensor()> make) {
  const auto upload = [&]() -> absl::StatusOr<Entry> {
    const Tensor derived = make();
    if (derived.num_bytes() == 0) return Entry{weight};
    ABSL_ASSIGN_OR_RETURN(Device::Buffer buffer, device.Allocate(derived.num_bytes()));
    ABSL_RETURN_IF_ERROR(device.Upload(derived.bytes().data(), buffer.get(), derived.num_bytes()));
    ABSL_RETURN_IF_ERROR(device.Wait());
    return Entry{weight, {}, std::move(buffer)};
  };
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const Entry> entry, Derive(weight, "on the device: " + form, upload));
  return Device::Buffer(entry, entry->uploaded.get());
}

}  // namespace graphopt
