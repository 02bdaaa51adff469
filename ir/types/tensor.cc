#include "graphopt/ir/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <numeric>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "ir/support/precondition.h"
#include "ir/types/copy_box.h"
#include "ir/types/numeric.h"
#include "ir/types/spill.h"

namespace graphopt {
namespace {

// A multiple of every element size.
constexpr int64_t kChunkBytes = int64_t{256} << 10U;
// Smaller tensors share their pages with others, and are not worth a system call.
constexpr int64_t kSmallestReleased = int64_t{64} << 10U;

int64_t CountOrThrow(const Sizes& sizes) {
  const std::optional<int64_t> count = CountElements(sizes);
  if (!count) throw std::bad_alloc();
  return *count;
}

std::shared_ptr<void> AllocateZeros(DType dtype, int64_t count) {
  if (dtype == DType::kString) return std::make_shared<std::string[]>(count);
  void* memory = std::calloc(std::max<int64_t>(count, 1), ElementSize(dtype));
  if (!memory) throw std::bad_alloc();
  return {memory, std::free};
}

void Repeat(const void* element, int64_t element_size, char* target, int64_t num_bytes) {
  if (num_bytes > 0) std::memcpy(target, element, element_size);
  for (int64_t done = element_size; done < num_bytes; done *= 2) {
    std::memcpy(target + done, target, std::min(done, num_bytes - done));
  }
}

// Room for bytes that are about to be written, which unlike a string's is not cleared first.
class Scratch {
 public:
  absl::Span<char> Get(int64_t size) {
    if (size > capacity_) bytes_ = std::make_unique_for_overwrite<char[]>(capacity_ = size);
    return {bytes_.get(), static_cast<size_t>(size)};
  }

 private:
  std::unique_ptr<char[]> bytes_;
  int64_t capacity_ = 0;
};

void CheckIndex(const Tensor& tensor, int64_t index) {
  if (index < 0 || index >= tensor.num_elements()) {
    throw BrokenPrecondition(absl::StrCat(tensor.type().ToString(), " has no element ", index));
  }
}

}  // namespace

class Tensor::Storage {
 public:
  enum class Kind : uint8_t { kMemory, kMapped, kSplat, kLazy, kScattered };

  Storage(Kind kind, const void* address, std::shared_ptr<const void> owner)
      : kind_(kind), address_(address), owner_(std::move(owner)) {}
  Storage(Reader read, int64_t num_bytes)
      : kind_(Kind::kLazy), lazy_(std::make_unique<Pending>(num_bytes, std::make_shared<Reader>(std::move(read)))) {}

  Storage(DType dtype, Sizes sizes, Scattering where, std::shared_ptr<const void> owner)
      : kind_(Kind::kScattered),
        owner_(std::move(owner)),
        scattered_(std::make_unique<Box>(dtype, std::move(sizes), std::move(where))) {}

  Kind kind() const { return kind_; }
  const Scattering* ScatteringOf(const Sizes& sizes) const {
    return scattered_ && !scattered_->is_gathered && scattered_->sizes == sizes ? &scattered_->where : nullptr;
  }
  // Of all elements, or of a splat's one.
  const char* address() const {
    return static_cast<const char*>(scattered_ ? Gathered() : Fetched(Need::kNow).address_);
  }

  // All elements, aligned. If they are not there already, the first call makes them.
  const void* Array(DType dtype, int64_t count) const {
    const int64_t element_size = ElementSize(dtype);
    if (kind_ != Kind::kSplat && reinterpret_cast<uintptr_t>(address()) % std::min<int64_t>(element_size, 8) == 0) {
      return address();
    }
    std::call_once(once_, [&] {
      array_ = AllocateZeros(dtype, count);
      if (kind_ == Kind::kSplat) {
        Repeat(address_, element_size, static_cast<char*>(array_.get()), count * element_size);
      } else {
        std::memcpy(array_.get(), address_, count * element_size);
        Release(0, count * element_size);
      }
    });
    return array_.get();
  }

  // Whole elements, which are put into `buffer` unless they lie in memory as they are.
  std::string_view View(DType dtype, int64_t offset, int64_t size, Scratch& buffer) const {
    const std::shared_ptr<const Reader> read = ReaderIfUnfetched();
    if (!read && kind_ != Kind::kSplat) return {address() + offset, static_cast<size_t>(size)};
    const absl::Span<char> room = buffer.Get(size);
    if (read) {
      (*read)(offset, room);
    } else {
      Repeat(address_, ElementSize(dtype), room.data(), size);
    }
    return {room.data(), room.size()};
  }

  // What has the elements at an address: this, unless it is lazy.
  const Storage& Fetched(Need need) const {
    if (!lazy_) return *this;
    if (!lazy_->is_fetched) {
      const std::scoped_lock lock(lazy_->mutex);
      if (lazy_->read) lazy_->fetched = Fetch(lazy_->num_bytes, *lazy_->read, need).storage_;
      lazy_->read = nullptr;
      lazy_->is_fetched = true;
    }
    return *lazy_->fetched;
  }

  // Takes the pages of a mapping out of the resident set. Reading them again brings them back.
  void Release(int64_t offset, int64_t size) const {
    if (lazy_ && lazy_->is_fetched) lazy_->fetched->Release(offset, size);
    if (kind_ != Kind::kMapped) return;
    const char* start = address() + offset;
    const size_t lead = reinterpret_cast<uintptr_t>(start) % getpagesize();
    madvise(const_cast<char*>(start) - lead, size + lead, MADV_DONTNEED);
  }

 private:
  struct Pending {
    int64_t num_bytes;
    // Null once the elements are fetched, which lets go of their source.
    std::shared_ptr<const Reader> read;
    std::shared_ptr<const Storage> fetched;
    std::atomic<bool> is_fetched = false;
    std::mutex mutex;
  };

  struct Box {
    DType dtype;
    Sizes sizes;
    Scattering where;
    std::atomic<bool> is_gathered = false;
  };

  const void* Gathered() const {
    std::call_once(once_, [&] {
      const auto& [dtype, sizes, where, is_gathered] = *scattered_;
      array_ = AllocateZeros(dtype, CountOrThrow(sizes));
      Sizes dense(sizes.size());
      std::exclusive_scan(sizes.rbegin(), sizes.rend(), dense.rbegin(), int64_t{1}, std::multiplies());
      CopyBox(static_cast<const char*>(where.first), where.strides, static_cast<char*>(array_.get()), dense, sizes,
              ElementSize(dtype));
      scattered_->is_gathered = true;
    });
    return array_.get();
  }

  std::shared_ptr<const Reader> ReaderIfUnfetched() const {
    if (!lazy_ || lazy_->is_fetched) return nullptr;
    const std::scoped_lock lock(lazy_->mutex);
    return lazy_->read;
  }

  Kind kind_;
  const void* address_ = nullptr;
  std::shared_ptr<const void> owner_;
  std::unique_ptr<Pending> lazy_;
  std::unique_ptr<Box> scattered_;
  mutable std::once_flag once_;
  mutable std::shared_ptr<void> array_;
};

std::optional<int64_t> CountElements(absl::Span<const int64_t> sizes) {
  // An empty tensor must pass too, since its strides are products of the other sizes.
  constexpr int64_t kLimit = int64_t{1} << 56U;
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : sizes) {
    empty |= size == 0;
    if (size < 0 || __builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product) || product > kLimit) {
      return std::nullopt;
    }
  }
  return empty ? 0 : product;
}

Tensor::Tensor(DType dtype, Sizes sizes, std::shared_ptr<const Storage> storage)
    : dtype_(dtype), sizes_(std::move(sizes)), num_elements_(CountOrThrow(sizes_)), storage_(std::move(storage)) {}

Tensor::Tensor(DType dtype, Sizes sizes) : Tensor(dtype, std::move(sizes), nullptr) {
  const std::shared_ptr<void> memory = AllocateZeros(dtype, num_elements_);
  storage_ = std::make_shared<Storage>(Storage::Kind::kMemory, memory.get(), memory);
}

Tensor Tensor::FromDoubles(DType dtype, Sizes sizes, absl::Span<const double> values) {
  Tensor tensor(dtype, std::move(sizes));
  tensor.CheckCount(values.size());
  StoreElements(dtype, values.data(), tensor.num_elements(), tensor.mutable_data());
  return tensor;
}

Tensor Tensor::FromInts(DType dtype, Sizes sizes, absl::Span<const int64_t> values) {
  Tensor tensor(dtype, std::move(sizes));
  tensor.CheckCount(values.size());
  StoreElements(dtype, values.data(), tensor.num_elements(), tensor.mutable_data());
  return tensor;
}

Tensor Tensor::Ints(absl::Span<const int64_t> values) { return FromInts(DType::kInt64, {std::ssize(values)}, values); }

Tensor Tensor::Splat(const Tensor& element, Sizes sizes) {
  if (!element.is_splat()) element.CheckCount(1);
  // An empty tensor is no splat, so that every splat has an element to read.
  if (CountElements(sizes) == 0) return {element.dtype(), std::move(sizes)};
  if (element.dtype() == DType::kString) {
    Tensor strings(DType::kString, std::move(sizes));
    std::ranges::fill(strings.mutable_values<std::string>(), element.values<std::string>()[0]);
    return strings;
  }
  return {element.dtype(), std::move(sizes),
          std::make_shared<Storage>(Storage::Kind::kSplat, element.ElementAt(0), element.storage_)};
}

Tensor Tensor::Borrow(DType dtype, Sizes sizes, const void* data, std::shared_ptr<const void> owner) {
  return {dtype, std::move(sizes), std::make_shared<Storage>(Storage::Kind::kMemory, data, std::move(owner))};
}

Tensor Tensor::Mapped(DType dtype, Sizes sizes, const void* data, std::shared_ptr<const void> owner) {
  return {dtype, std::move(sizes), std::make_shared<Storage>(Storage::Kind::kMapped, data, std::move(owner))};
}

Tensor Tensor::Scattered(DType dtype, Sizes sizes, Scattering where, std::shared_ptr<const void> owner) {
  if (dtype == DType::kString) throw BrokenPrecondition("strings are read as bytes");
  if (where.strides.size() != sizes.size()) throw BrokenPrecondition("there must be a stride for each axis");
  auto storage = std::make_shared<Storage>(dtype, sizes, std::move(where), std::move(owner));
  return {dtype, std::move(sizes), std::move(storage)};
}

Tensor Tensor::Lazy(DType dtype, Sizes sizes, Reader read) {
  if (dtype == DType::kString) throw BrokenPrecondition("strings are read as bytes");
  const int64_t num_bytes = CountOrThrow(sizes) * ElementSize(dtype);
  return {dtype, std::move(sizes), std::make_shared<Storage>(std::move(read), num_bytes)};
}

void Tensor::Secure() const {
  if (storage_) storage_->Fetched(Need::kLater);
}

bool Tensor::is_splat() const { return storage_ && storage_->kind() == Storage::Kind::kSplat; }
const Tensor::Scattering* Tensor::scattering() const { return storage_ ? storage_->ScatteringOf(sizes_) : nullptr; }

Type Tensor::type() const { return {dtype_, ToDims(sizes_)}; }
const void* Tensor::data() const { return storage_ ? storage_->Array(dtype_, num_elements_) : nullptr; }

const void* Tensor::CheckedData(DType expected) const {
  if (dtype_ != expected) throw BrokenPrecondition(absl::StrCat(Name(dtype_), " is read as ", Name(expected)));
  return data();
}

void Tensor::CheckCount(size_t count) const {
  if (std::cmp_not_equal(count, num_elements_))
    throw BrokenPrecondition(absl::StrCat(type().ToString(), " is taken for ", count, " elements"));
}

const void* Tensor::ElementAt(int64_t index) const {
  return storage_->address() + (is_splat() ? 0 : index * ElementSize(dtype_));
}

std::string_view Tensor::bytes() const {
  if (dtype_ == DType::kString) throw BrokenPrecondition("strings are read as bytes");
  if (num_elements_ == 0) return {};
  return {is_splat() ? static_cast<const char*>(data()) : storage_->address(), static_cast<size_t>(num_bytes())};
}

bool Tensor::ForEachChunk(absl::FunctionRef<bool(std::string_view)> visit) const {
  if (dtype_ == DType::kString) throw BrokenPrecondition("strings are read as bytes");
  Scratch buffer;
  for (int64_t offset = 0; offset < num_bytes(); offset += kChunkBytes) {
    const int64_t size = std::min(kChunkBytes, num_bytes() - offset);
    const bool go_on = visit(storage_->View(dtype_, offset, size, buffer));
    if (num_bytes() >= kSmallestReleased) storage_->Release(offset, size);
    if (!go_on) return false;
  }
  return true;
}

double Tensor::DoubleAt(int64_t index) const {
  CheckIndex(*this, index);
  double value = 0;
  LoadElements(dtype_, ElementAt(index), 1, 1, &value);
  return value;
}

int64_t Tensor::IntAt(int64_t index) const {
  CheckIndex(*this, index);
  int64_t value = 0;
  LoadElements(dtype_, ElementAt(index), 1, 1, &value);
  return value;
}

std::vector<double> Tensor::ToDoubles() const {
  std::vector<double> values(num_elements_);
  LoadElements(dtype_, ElementAt(0), is_splat() ? 0 : 1, num_elements_, values.data());
  return values;
}

std::vector<int64_t> Tensor::ToInts() const {
  std::vector<int64_t> values(num_elements_);
  LoadElements(dtype_, ElementAt(0), is_splat() ? 0 : 1, num_elements_, values.data());
  return values;
}

std::optional<double> Tensor::UniformValue() const {
  if (num_elements_ == 0 || !IsNumeric(dtype_)) return std::nullopt;
  const int64_t size = ElementSize(dtype_);
  Scratch buffer;
  // Most tensors are told by their first elements, which spares a lazy one more reading.
  const std::string_view start = storage_->View(dtype_, 0, std::min<int64_t>(num_elements_, 16) * size, buffer);
  const auto repeats_first = [&](std::string_view chunk) {
    return chunk.starts_with(start.substr(0, size)) && chunk.starts_with(chunk.substr(size));
  };
  if (!is_splat() && !(repeats_first(start) && ForEachChunk(repeats_first))) return std::nullopt;
  double value = 0;
  LoadElements(dtype_, start.data(), 1, 1, &value);
  return IsFloat(dtype_) || std::abs(value) < 0x1p53 ? std::optional(value) : std::nullopt;
}

Tensor Tensor::Reshaped(Sizes sizes) const {
  Tensor reshaped(dtype_, std::move(sizes), storage_);
  CheckCount(reshaped.num_elements_);
  return reshaped;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype_ != b.dtype_ || a.sizes_ != b.sizes_) return false;
  if (a.storage_ == b.storage_ || a.num_elements_ == 0) return true;
  if (a.dtype_ == DType::kString) return a.values<std::string>() == b.values<std::string>();
  if (a.is_splat() && b.is_splat()) return std::memcmp(a.ElementAt(0), b.ElementAt(0), ElementSize(a.dtype_)) == 0;
  Scratch buffer;
  int64_t offset = 0;
  return a.ForEachChunk([&](std::string_view chunk) {
    const bool same = chunk == b.storage_->View(b.dtype_, offset, std::ssize(chunk), buffer);
    if (std::ssize(chunk) >= kSmallestReleased) b.storage_->Release(offset, std::ssize(chunk));
    offset += std::ssize(chunk);
    return same;
  });
}

size_t Tensor::Hash() const {
  constexpr int64_t kSampled = 16;
  size_t hash = absl::HashOf(dtype_, sizes_);
  const int64_t count = std::min(num_elements_, kSampled);
  if (count == 0) return hash;
  Scratch buffer;
  for (const int64_t first : {int64_t{0}, num_elements_ - count}) {
    if (dtype_ == DType::kString) {
      hash = absl::HashOf(hash, values<std::string>().subspan(first, count));
    } else {
      const int64_t size = ElementSize(dtype_);
      hash = absl::HashOf(hash, storage_->View(dtype_, first * size, count * size, buffer));
    }
  }
  if (num_bytes() >= kSmallestReleased) storage_->Release(0, num_bytes());
  return hash;
}

Type TypeOf(const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return tensor->type();
  if (const auto* sequence = std::get_if<Sequence>(&datum))
    return {sequence->dtype, std::nullopt, Container::kSequence};
  return {};
}

}  // namespace graphopt
