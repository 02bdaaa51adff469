// The host's half of lanes.cl and team.cl: programs in which a work-item takes a short vector of neighbours.
#pragma once

#include "backends/opencl/codegen/kernel_builder.h"

namespace graphopt::opencl {

// `file` with LANES defined.
Program LaneProgram(std::string_view file, const Limits& limits);

// One item for each Run of `rows` rows.
Grid RunGrid(const KernelBuilder& builder, int64_t rows, int64_t length);

// The items that sum up a line of numbers together.
class Team {
 public:
  Team(const Limits& limits, int64_t length);

  // `file` with LANES and TEAM defined.
  Program ProgramOf(std::string_view file) const { return LaneProgram(file, limits_).Define("TEAM", size_); }
  // One team for each line.
  Grid GridOver(int64_t lines) const;

 private:
  Limits limits_;
  int64_t size_ = 1;
};

}  // namespace graphopt::opencl
