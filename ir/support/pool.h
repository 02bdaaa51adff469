// Objects that concurrent runs take turns with.
#pragma once

#include <memory>
#include <vector>

#include "ir/support/brief_lock.h"

namespace graphopt {

template <typename T>
class Pool {
 public:
  struct GiveBack {
    Pool* pool;
    void operator()(T* item) const {
      const auto lock = LockBriefly(pool);
      pool->idle_.emplace_back(item);
    }
  };
  using Lease = std::unique_ptr<T, GiveBack>;

  // An idle object, or else a new one.
  Lease Take() {
    const auto lock = LockBriefly(this);
    if (idle_.empty()) {
      // Giving back must not fail.
      idle_.reserve(++count_);
      idle_.push_back(std::make_unique<T>());
    }
    Lease lease(idle_.back().release(), {this});
    idle_.pop_back();
    return lease;
  }

 private:
  std::vector<std::unique_ptr<T>> idle_;
  size_t count_ = 0;
};

}  // namespace graphopt
