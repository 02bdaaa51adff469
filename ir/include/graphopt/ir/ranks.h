// The processes that train one model together.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "graphopt/ir/dtype.h"
#include "graphopt/ir/status.h"

namespace graphopt {

// Every rank must make the same calls, in the same order and with the same sizes.
class Ranks {
 public:
  // Floats of 32 or 64 bits.
  struct Array {
    DType dtype;
    void* data;
    int64_t count;
  };

  virtual ~Ranks() = default;

  // This one's number, from 0.
  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Replaces each element with its sum over all ranks.
  virtual absl::Status Sum(absl::Span<const Array> arrays) = 0;
  // The same while the caller goes on. The arrays must be left alone until AwaitSums has returned.
  virtual void StartSum(std::vector<Array> arrays) = 0;
  virtual absl::Status AwaitSums() = 0;

  // Gives every rank the bytes of rank 0.
  virtual absl::Status Broadcast(absl::Span<char> bytes) = 0;
  // The last call, once all has gone well. A rank that ends without it ends the others too.
  virtual absl::Status Leave() = 0;
};

}  // namespace graphopt
