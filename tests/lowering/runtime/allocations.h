// Watches the global operator new, which this test program replaces.
#pragma once

#include <cstdint>

namespace graphopt::testing {

int64_t CountAllocations();

// Makes the allocation that comes after this many others throw std::bad_alloc. Negative for none.
void FailAllocationAfter(int64_t count);

}  // namespace graphopt::testing
