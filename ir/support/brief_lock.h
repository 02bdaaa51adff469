// Locks that a forked child never finds taken: a fork waits until all of them are free.
#pragma once

#include <mutex>

namespace graphopt {

// Guards the object at `owner`. Objects share a few mutexes, so the holder must not take a second one, or wait.
std::unique_lock<std::mutex> LockBriefly(const void* owner);

}  // namespace graphopt
