// Keeps the weights that folding computes from filling the memory, so that a model may be larger than it.
#pragma once

#include "graphopt/ir/tensor.h"

namespace graphopt {

// The same elements. Once the tensors that came through here hold their share of memory, further ones move to mapped
// files in the temporary folder, which have no name and vanish with the tensor. If that fails, they stay in memory.
Tensor KeepOrSpill(const Tensor& tensor);

// Gives the pages of a mapped tensor back to the system. Reading it again brings them back.
void ReleasePages(const Tensor& tensor);

}  // namespace graphopt
