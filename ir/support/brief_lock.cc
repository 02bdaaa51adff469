#include "ir/support/brief_lock.h"

#include <pthread.h>

#include <algorithm>
#include <array>

#include "absl/hash/hash.h"

namespace graphopt {
namespace {

std::array<std::mutex, 32>& Mutexes() {
  static std::array<std::mutex, 32> mutexes;
  return mutexes;
}

}  // namespace

std::unique_lock<std::mutex> LockBriefly(const void* owner) {
  constexpr auto kLockAll = [] { std::ranges::for_each(Mutexes(), &std::mutex::lock); };
  constexpr auto kUnlockAll = [] { std::ranges::for_each(Mutexes(), &std::mutex::unlock); };
  [[maybe_unused]] static const int kOnce = pthread_atfork(kLockAll, kUnlockAll, kUnlockAll);
  return std::unique_lock(Mutexes()[absl::HashOf(owner) % Mutexes().size()]);
}

}  // namespace graphopt
