// Lets a caller stop long work from outside, as Ctrl-C does in Python.
#pragma once

#include "absl/status/status.h"

namespace graphopt {

// While one lives, the work of its thread asks it between nodes, steps and rewrites whether to go on. They nest.
class Interruption {
 public:
  Interruption();
  virtual ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  // Fails with kCancelled if the innermost one wants the work to stop.
  static absl::Status Check();

 private:
  // Once it is true it must stay so, since some work takes a failure for an answer and goes on.
  virtual bool IsWanted() = 0;

  Interruption* outer_;
};

}  // namespace graphopt
