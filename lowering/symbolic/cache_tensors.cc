#include "lowering/symbolic/cache_tensors.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"
#include "ir/support/brief_lock.h"
#include "ir/support/hash_map.h"
#include "ir/support/pages.h"
#include "ir/types/copy_box.h"

namespace graphopt {
namespace {

class Buffer;

// By address, since a caller may hand a tensor back in any wrapping.
HashMap<const void*, std::weak_ptr<Buffer>>& LiveBuffers() {
  // Tensors may outlive the statics.
  static auto* const kBuffers = new HashMap<const void*, std::weak_ptr<Buffer>>;
  return *kBuffers;
}

class Buffer : public std::enable_shared_from_this<Buffer> {
 public:
  Buffer(DType dtype, Sizes capacity, int64_t axis) : memory_(AllocateUnset(dtype, std::move(capacity))), axis_(axis) {}
  ~Buffer() {
    const auto lock = LockBriefly(&LiveBuffers());
    LiveBuffers().erase(memory_.data());
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  static std::shared_ptr<Buffer> Make(DType dtype, Sizes capacity, int64_t axis) {
    auto buffer = std::make_shared<Buffer>(dtype, std::move(capacity), axis);
    const auto lock = LockBriefly(&LiveBuffers());
    LiveBuffers()[buffer->memory_.data()] = buffer;
    return buffer;
  }
  // Null if none starts there.
  static std::shared_ptr<Buffer> At(const void* address) {
    const auto lock = LockBriefly(&LiveBuffers());
    const auto found = LiveBuffers().find(address);
    return found == LiveBuffers().end() ? nullptr : found->second.lock();
  }

  Tensor& memory() { return memory_; }
  const Sizes& strides() const { return strides_; }

  // Whether `past`, which starts here and has these strides, could go on to `sizes`.
  bool HasRoom(const Tensor& past, const Sizes& strides, int64_t axis, const Sizes& sizes) const {
    if (past.dtype() != memory_.dtype() || axis != axis_ || past.rank() != memory_.rank()) return false;
    for (int i = 0; i < past.rank(); ++i) {
      const bool fits = i == axis ? sizes[i] < memory_.size(i) : sizes[i] == memory_.size(i);
      if (!fits || (past.size(i) > 1 && strides[i] != strides_[i])) return false;
    }
    return true;
  }

  // What keeps the elements up to `length` as they are. Null if those after `from` are spoken for, or those before it
  // are not.
  std::shared_ptr<void> Claim(int64_t from, int64_t length) {
    {
      const auto lock = LockBriefly(this);
      if (from != (claims_.empty() ? 0 : *claims_.rbegin())) return nullptr;
      claims_.insert(length);
    }
    return {this, [self = shared_from_this(), length](void*) mutable {
              {
                const auto lock = LockBriefly(self.get());
                self->claims_.erase(self->claims_.find(length));
              }
              self.reset();
            }};
  }

  // The buffer that this one was amended from, which differs from it only at the targets of `moves`.
  struct Twin {
    std::shared_ptr<Buffer> buffer;
    uint64_t version = 0;
    std::vector<ops::TensorScatter::Move> moves;
  };
  Twin ExchangeTwin(Twin twin) {
    const auto lock = LockBriefly(this);
    return std::exchange(twin_, std::move(twin));
  }
  // Rises whenever all its elements are given out anew, as a scattered tensor. It is 0 if they never were.
  std::atomic<uint64_t>& version() { return version_; }

 private:
  Twin twin_;
  std::atomic<uint64_t> version_ = 0;
  Tensor memory_;
  int64_t axis_;
  Sizes strides_ = RowMajorStrides(memory_.sizes());
  // The lengths of the tensors that are alive.
  std::multiset<int64_t> claims_;
};

Tensor::Scattering WhereIs(const Tensor& tensor) {
  return tensor.scattering() ? *tensor.scattering()
                             : Tensor::Scattering{tensor.data(), RowMajorStrides(tensor.sizes())};
}

void CopyInto(Buffer& buffer, const Tensor& past, const Tensor::Scattering& from) {
  CopyBox(static_cast<const char*>(from.first), from.strides, static_cast<char*>(buffer.memory().mutable_data()),
          buffer.strides(), past.sizes(), ElementSize(past.dtype()));
}

CacheTensor GiveOut(Buffer& buffer, const Sizes& sizes, std::shared_ptr<void> claim, bool is_scattered) {
  const DType dtype = buffer.memory().dtype();
  char* const first = static_cast<char*>(buffer.memory().mutable_data());
  return {is_scattered ? Tensor::Scattered(dtype, sizes, {first, buffer.strides()}, std::move(claim))
                       : Tensor::Borrow(dtype, sizes, first, std::move(claim)),
          first, buffer.strides()};
}

}  // namespace

CacheTensor Lengthen(const Tensor& past, int64_t axis, const Sizes& sizes) {
  constexpr int64_t kLeastSpare = 64;
  const int64_t had = past.num_elements() == 0 ? 0 : past.size(axis), length = sizes[axis];
  const Tensor::Scattering from = WhereIs(past);
  std::shared_ptr<Buffer> buffer = had > 0 ? Buffer::At(from.first) : nullptr;
  const bool is_handed_back = buffer != nullptr;
  // A plain tensor fills its buffer, and so is never shared.
  const bool may_share = is_handed_back && length > had && buffer->HasRoom(past, from.strides, axis, sizes);
  std::shared_ptr<void> claim = may_share ? buffer->Claim(had, length) : nullptr;
  if (!claim) {
    Sizes capacity = sizes;
    if (is_handed_back) capacity[axis] += std::max(length / 2, std::min(kLeastSpare, 8 * length));
    buffer = Buffer::Make(past.dtype(), std::move(capacity), axis);
    claim = buffer->Claim(0, length);
    if (had > 0) CopyInto(*buffer, past, from);
  }
  return GiveOut(*buffer, sizes, std::move(claim), is_handed_back);
}

CacheTensor CopyToAmend(const Tensor& past, const std::vector<ops::TensorScatter::Move>& moves) {
  const Tensor::Scattering from = WhereIs(past);
  const std::shared_ptr<Buffer> source = Buffer::At(from.first);
  const bool is_unchanged = source && source->version() > 0 && source->memory().dtype() == past.dtype() &&
                            source->memory().sizes() == past.sizes() && source->strides() == from.strides;
  auto [buffer, version, missed] = is_unchanged ? source->ExchangeTwin({}) : Buffer::Twin{};
  std::shared_ptr<void> claim = buffer ? buffer->Claim(0, 1) : nullptr;
  if (claim && buffer->version() == version) {
    for (const auto& move : missed) CopyElements(source->memory(), move.to, buffer->memory(), move.to, move.count);
  } else {
    buffer = Buffer::Make(past.dtype(), past.sizes(), 0);
    claim = buffer->Claim(0, 1);
    CopyInto(*buffer, past, from);
  }
  if (source) ++buffer->version();
  if (is_unchanged) buffer->ExchangeTwin({source, source->version(), moves});
  return GiveOut(*buffer, past.sizes(), std::move(claim), source != nullptr);
}

}  // namespace graphopt
