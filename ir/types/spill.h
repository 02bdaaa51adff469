// Keeps the weights that are read from a file or that folding computes from filling the memory, so that a model may be
// larger than it.
#pragma once

#include "graphopt/ir/tensor.h"

namespace graphopt {

struct Model;

// The same elements. Once the tensors that came through here hold their share of memory, further ones move to mapped
// files in the temporary folder, which have no name and vanish with the tensor. If that fails, they stay in memory.
Tensor KeepOrSpill(const Tensor& tensor);

// The same for elements that are read only once more, and so are not worth any of that share.
Tensor Spill(const Tensor& tensor);

enum class Need : uint8_t {
  // The elements are about to be read.
  kNow,
  // They must be safe from their source, but may never be read again once they have been packed.
  kLater,
};

// The bytes that `read` gives, in memory or in such a file.
Tensor Fetch(int64_t num_bytes, const Tensor::Reader& read, Need need);

// Secures every tensor of the model, so that it no longer depends on the files that it was loaded from.
void SecureWeights(const Model& model);

// Gives the pages of a mapped tensor back to the system. Reading it again brings them back.
void ReleasePages(const Tensor& tensor);

}  // namespace graphopt
