// An Activation, compiled. Inner loops include this, so it names nothing of the graph.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>

namespace graphopt {
class Activation;
}  // namespace graphopt

namespace graphopt::onednn {

// A kernel clips its results to the bounds while they are in registers, and calls Finish on what it has stored. An
// activation that only clips is all in the bounds, and any other is all in Finish.
class Epilogue {
 public:
  // Does nothing.
  Epilogue() = default;
  explicit Epilogue(const Activation& activation);

  float low() const { return low_; }
  float high() const { return high_; }
  void Finish(float* data, int64_t stride, int64_t rows, int64_t columns) const {
    if (finishes_) Apply(data, stride, rows, columns);
  }

  // The whole activation, for a kernel that does not clip. There is at least one row.
  void Apply(float* data, int64_t stride, int64_t rows, int64_t columns) const;

 private:
  struct Code;

  float low_ = -HUGE_VALF;
  float high_ = HUGE_VALF;
  bool finishes_ = false;
  std::shared_ptr<const Code> code_;
};

inline constinit const Epilogue kNoEpilogue;

}  // namespace graphopt::onednn
