#include "ir/onnx/export/identity.h"

#include <algorithm>

#include "ir/onnx/opsets/conformance.h"
#include "onnx/defs/schema.h"

namespace graphopt {

bool HasIdentity(const Type& type, int opset) {
  const onnx::OpSchema* schema = FindSchema("", "Identity", opset);
  if (!schema || type.dtype == DType::kUndefined) return false;
  std::string spelling = absl::StrCat("tensor(", Name(type.dtype), ")");
  if (type.container == Container::kSequence || type.container == Container::kOptionalSequence) {
    spelling = absl::StrCat("seq(", spelling, ")");
  }
  if (type.container == Container::kOptionalTensor || type.container == Container::kOptionalSequence) {
    spelling = absl::StrCat("optional(", spelling, ")");
  }
  return std::ranges::any_of(schema->inputs()[0].GetTypes(), [&](const std::string* one) { return *one == spelling; });
}

}  // namespace graphopt
