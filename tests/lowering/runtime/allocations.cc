#include "tests/lowering/runtime/allocations.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

struct Allocations {
  std::atomic<int64_t> count;
  std::atomic<int64_t> failing = -1;
};

Allocations& Watched() {
  static Allocations allocations;
  return allocations;
}

}  // namespace

// ThreadSanitizer has its own, and counting would order the threads and so hide their races.
#if !__has_feature(thread_sanitizer)
// NOLINTBEGIN(cppcoreguidelines-no-malloc, cppcoreguidelines-owning-memory): there is nothing below these but malloc.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return Watched().count++ == Watched().failing ? nullptr : std::malloc(std::max<size_t>(bytes, 1));
}
void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  return memory ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
// NOLINTEND(cppcoreguidelines-no-malloc, cppcoreguidelines-owning-memory)
#endif

namespace graphopt::testing {

int64_t CountAllocations() { return Watched().count; }

void FailAllocationAfter(int64_t count) { Watched().failing = count < 0 ? -1 : Watched().count + count; }

}  // namespace graphopt::testing
