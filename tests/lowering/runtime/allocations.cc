#include "tests/lowering/runtime/allocations.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <string_view>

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
namespace {

// oneDNN 3.13 does not survive a failure of its own small allocations, which nothing outside it can mend.
bool IsInOnednn(const void* code) {
  Dl_info library{};
  return dladdr(code, &library) != 0 && std::string_view(library.dli_fname).find("libdnnl") != std::string_view::npos;
}

void* AllocateFor(const void* caller, size_t bytes) {
  return Watched().count++ == Watched().failing && !IsInOnednn(caller) ? nullptr
                                                                       : std::malloc(std::max<size_t>(bytes, 1));
}

}  // namespace

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return AllocateFor(__builtin_return_address(0), bytes);
}
void* operator new(size_t bytes) {
  void* memory = AllocateFor(__builtin_return_address(0), bytes);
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
