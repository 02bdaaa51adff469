// The accessors of types and tensors do not end the process when they are misused. A model can steer what they are
// given, and a case that an op or a rule overlooks must not take a server down.
#pragma once

#include <stdexcept>

namespace graphopt {

// Guarded makes it a status of kInternal.
class BrokenPrecondition : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

}  // namespace graphopt
