#include "graphopt/ir/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "ir/numeric.h"
#include "ir/precondition.h"

namespace graphopt {
namespace {

// A multiple of every element size.
constexpr int64_t kChunkBytes = int64_t{1} << 20U;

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

void CheckIndex(const Tensor& tensor, int64_t index) {
  if (index < 0 || index >= tensor.num_elements()) {
    throw BrokenPrecondition(absl::StrCat(tensor.type().ToString(), " has no element ", index));
  }
}

}  // namespace

class Tensor::Storage {
 public:
  enum class Kind : uint8_t { kMemory, kMapped, kSplat };

  Storage(Kind kind, const void* address, std::shared_ptr<const void> owner)
      : kind_(kind), address_(address), owner_(std::move(owner)) {}

  Kind kind() const { return kind_; }
  // Of all elements, or of a splat's one.
  const char* address() const { return static_cast<const char*>(address_); }

  // All elements, aligned. If they are not there already, the first call makes them.
  const void* Array(DType dtype, int64_t count) const {
    const int64_t element_size = ElementSize(dtype);
    if (kind_ != Kind::kSplat && reinterpret_cast<uintptr_t>(address_) % std::min<int64_t>(element_size, 8) == 0) {
      return address_;
    }
    std::call_once(once_, [&] {
      array_ = AllocateZeros(dtype, count);
      if (kind_ == Kind::kSplat) {
        Repeat(address_, element_size, static_cast<char*>(array_.get()), count * element_size);
      } else {
        std::memcpy(array_.get(), address_, count * element_size);
        Release({address(), static_cast<size_t>(count * element_size)});
      }
    });
    return array_.get();
  }

  // Takes the pages of a mapping out of the resident set. Reading them again brings them back.
  void Release(std::string_view bytes) const {
    if (kind_ != Kind::kMapped) return;
    const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % getpagesize();
    madvise(const_cast<char*>(bytes.data()) - lead, bytes.size() + lead, MADV_DONTNEED);
  }

 private:
  Kind kind_;
  const void* address_;
  std::shared_ptr<const void> owner_;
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
  // So a splat always has an element to read.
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

bool Tensor::is_splat() const { return storage_ && storage_->kind() == Storage::Kind::kSplat; }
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
  std::string repeated(is_splat() ? std::min(kChunkBytes, num_bytes()) : 0, '\0');
  if (is_splat()) Repeat(ElementAt(0), ElementSize(dtype_), repeated.data(), std::ssize(repeated));
  for (int64_t offset = 0; offset < num_bytes(); offset += kChunkBytes) {
    const std::string_view chunk =
        is_splat() ? std::string_view(repeated).substr(0, num_bytes() - offset) : bytes().substr(offset, kChunkBytes);
    const bool go_on = visit(chunk);
    // Small tensors share their pages with others, and are not worth a system call.
    if (num_bytes() >= kChunkBytes / 16) storage_->Release(chunk);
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
  if (!is_splat()) {
    const std::string_view all = bytes();
    if (all.substr(ElementSize(dtype_)) != all.substr(0, all.size() - ElementSize(dtype_))) return std::nullopt;
  }
  const double value = DoubleAt(0);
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
  const Tensor& array = b.is_splat() ? a : b;
  std::string_view rest = array.bytes();
  return (b.is_splat() ? b : a).ForEachChunk([&](std::string_view chunk) {
    const std::string_view other = rest.substr(0, chunk.size());
    rest.remove_prefix(chunk.size());
    const bool same = chunk == other;
    if (std::ssize(chunk) == kChunkBytes) array.storage_->Release(other);
    return same;
  });
}

size_t Tensor::Hash() const {
  constexpr int64_t kSampled = 16;
  size_t hash = absl::HashOf(dtype_, sizes_);
  for (int64_t i = 0; i < num_elements_; ++i) {
    if (i == kSampled) i = std::max(i, num_elements_ - kSampled);
    hash = absl::HashOf(hash, dtype_ == DType::kString
                                  ? std::string_view(values<std::string>()[i])
                                  : std::string_view(static_cast<const char*>(ElementAt(i)), ElementSize(dtype_)));
  }
  if (num_bytes() >= kChunkBytes / 16 && !is_splat() && dtype_ != DType::kString) storage_->Release(bytes());
  return hash;
}

Type TypeOf(const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return tensor->type();
  if (const auto* sequence = std::get_if<Sequence>(&datum))
    return {sequence->dtype, std::nullopt, Container::kSequence};
  return {};
}

}  // namespace graphopt
