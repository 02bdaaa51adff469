// Checks a node's indices, and makes them plain positions.
#pragma once

#include "backends/onednn/kernels.h"
#include "ir/types/numeric.h"

namespace graphopt::onednn {

// Writes operand 1 into the scratch memory as int64, none negative. The sizes that bound them repeat.
class IndexReader {
 public:
  IndexReader(const Node& node, Sizes bounds)
      : node_(&node),
        dtype_(node.operand(1)->type().dtype),
        count_(CountOf(node.operand(1))),
        bounds_(std::move(bounds)) {}

  int64_t count() const { return count_; }
  int64_t scratch_bytes() const { return count_ * int64_t{sizeof(int64_t)}; }

  absl::StatusOr<int64_t*> Read(const Buffers& buffers) const {
    auto* indices = static_cast<int64_t*>(buffers.scratch);
    LoadElements(dtype_, buffers.operands[1], 1, count_, indices);
    const int64_t period = std::ssize(bounds_);
    for (int64_t first = 0; first < period; ++first) {
      const int64_t size = bounds_[first];
      for (int64_t* index = indices + first; index < indices + count_; index += period) {
        if (*index < -size || *index >= size) {
          return Invalid(node_->Describe(), ": index ", *index, " is out of range for an axis of size ", size);
        }
        if (*index < 0) *index += size;
      }
    }
    return indices;
  }

 private:
  const Node* node_;
  DType dtype_;
  int64_t count_;
  Sizes bounds_;
};

}  // namespace graphopt::onednn
