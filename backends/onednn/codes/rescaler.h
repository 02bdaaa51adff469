// A Rescaling, compiled.
#pragma once

#include "backends/onednn/codes/code_ops.h"

namespace graphopt::onednn {

// Flipping this bit turns a signed code into the unsigned one that is 128 more, and back.
inline constexpr uint8_t kSignBit = 0x80;

inline uint8_t FlipOf(const Value* codes) { return codes->type().dtype == DType::kInt8 ? kSignBit : 0; }

// The result, and the other tensor, are matrices of `columns`: the channels, if any number depends on those.
class Rescaler {
 public:
  // Some rows and columns of those matrices. `work` has room for them, and may be the memory of `from`.
  struct Tile {
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    TileView from;
    float* work;
    int64_t work_stride;
    // Unless null, those of ScalesTimes.
    const float* scales = nullptr;
  };

  Rescaler(const Node& node, const Rescaling& rescaling, int64_t columns, const CompileContext& context);

  // Writes the first stage's scales times a number that the run has found.
  void ScalesTimes(float factor, float* scales) const;
  void operator()(const Buffers& buffers, const Tile& tile) const;

  // How the kernels see codes with this zero point, or floats.
  static TileView ViewOf(DType dtype, int64_t zero, int64_t stride);

 private:
  struct Stage {
    std::vector<float> scales;
    std::vector<float> shifts;
    Rescale rescale;
    Epilogue epilogue;
  };

  std::shared_ptr<const std::vector<Stage>> stages_;
  TileView result_;
};

}  // namespace graphopt::onednn
