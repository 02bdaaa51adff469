#include "ir/support/pages.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <new>

namespace graphopt {

Tensor AllocateAligned(DType dtype, Sizes sizes) {
  constexpr size_t kHugePage = size_t{2} << 20U;
  const std::optional<int64_t> count = CountElements(sizes);
  if (!count) throw std::bad_alloc();
  const size_t bytes = *count * ElementSize(dtype);
  if (bytes < kHugePage) {
    void* memory = std::aligned_alloc(kBufferAlignment, (bytes / kBufferAlignment + 1) * kBufferAlignment);
    if (!memory) throw std::bad_alloc();
    std::memset(memory, 0, bytes);
    return Tensor::Borrow(dtype, std::move(sizes), memory, {memory, std::free});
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
