// The versions of ONNX's ops that the op structs and opset_history.cc are known to be right for. Any other that the
// library has is only passed through.
#pragma once

#include <string_view>

namespace graphopt {

// `since` is the version of `domain` in which this version of the op first appeared.
bool IsReviewed(std::string_view domain, std::string_view op, int since);

}  // namespace graphopt
