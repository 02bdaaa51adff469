// What becomes of a node on whose results ONNX's text and ONNX Runtime disagree; see InferContext::Dispute.
#pragma once

#include "graphopt/ir/op_context.h"

namespace graphopt {

// While this lives, graphs on this thread are ones that only our own kernels will run. So what those give decides each
// dispute, and a disputed node has known sizes and is folded like any other.
class SettledDisputes {
 public:
  SettledDisputes();
  ~SettledDisputes();
  SettledDisputes(const SettledDisputes&) = delete;
  SettledDisputes& operator=(const SettledDisputes&) = delete;

 private:
  bool were_settled_;
};

// Whether inference has found a dispute that is not settled.
bool IsInDispute(const InferContext& inferred);

// Makes Unknown each size of the results that is in dispute.
void ForgetDisputedSizes(const Operator& op, InferContext& inferred);

}  // namespace graphopt
