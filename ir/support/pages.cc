#include "ir/support/pages.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <new>

namespace graphopt {

namespace {

size_t BytesOrThrow(DType dtype, const Sizes& sizes) {
  const std::optional<int64_t> count = CountElements(sizes);
  if (!count) throw std::bad_alloc();
  return *count * ElementSize(dtype);
}

}  // namespace

Tensor AllocateUnset(DType dtype, Sizes sizes) {
  // Beyond this, the C library maps new pages each time, and small ones at that.
  constexpr size_t kLargestOnHeap = size_t{16} << 20U;
  const size_t bytes = BytesOrThrow(dtype, sizes);
  if (bytes > kLargestOnHeap) return AllocateAligned(dtype, std::move(sizes));
  void* memory = std::aligned_alloc(kBufferAlignment, (bytes / kBufferAlignment + 1) * kBufferAlignment);
  if (!memory) throw std::bad_alloc();
  return Tensor::Borrow(dtype, std::move(sizes), memory, {memory, std::free});
}

Tensor AllocateAligned(DType dtype, Sizes sizes) {
  constexpr size_t kHugePage = size_t{2} << 20U;
  const size_t bytes = BytesOrThrow(dtype, sizes);
  if (bytes < kHugePage) {
    Tensor tensor = AllocateUnset(dtype, std::move(sizes));
    std::memset(tensor.mutable_data(), 0, bytes);
    return tensor;
  }
  // The spare huge page, which is never touched, makes room to align.
  const size_t length = bytes + kHugePage;
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  char* start =
      static_cast<char*>(mapping) + (kHugePage - reinterpret_cast<uintptr_t>(mapping) % kHugePage) % kHugePage;
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return Tensor::Borrow(dtype, std::move(sizes), start, {mapping, [length](void* at) { munmap(at, length); }});
}

void TouchPages(const Tensor& tensor) {
  constexpr int64_t kSmallestPage = 4096;
  const auto* bytes = static_cast<const volatile char*>(tensor.data());
  for (int64_t i = 0; i < tensor.num_bytes(); i += kSmallestPage) static_cast<void>(bytes[i]);
}

}  // namespace graphopt
