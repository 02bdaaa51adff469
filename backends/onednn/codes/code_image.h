// Where the windows of a convolution or a pool lie in an image of codes with channels last.
#pragma once

#include "backends/onednn/codes/code_ops.h"
#include "backends/onednn/codes/quantization.h"
#include "backends/onednn/codes/rescaler.h"

namespace graphopt::onednn {

// An image with one spatial axis has one row, and the rows of a matrix are the pixels of one such image.
struct CodeImage {
  struct Axis {
    int64_t size = 1;
    int64_t places = 1;
    int64_t taps = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad = 0;

    int64_t Source(int64_t place, int64_t tap) const { return place * stride + tap * dilation - pad; }
    bool Holds(int64_t source) const { return source >= 0 && source < size; }
    bool IsWithin(int64_t place) const { return Holds(Source(place, 0)) && Holds(Source(place, taps - 1)); }
    bool is_plain() const { return taps == 1 && stride == 1 && pad == 0 && places == size; }
  };

  // Of a CodeProduct or a MaxPool.
  explicit CodeImage(const Node& node);

  int64_t taps() const { return y.taps * x.taps; }
  // Of the result, in all images.
  int64_t rows() const { return images * y.places; }
  int64_t pixels() const { return rows() * x.places; }
  // The row of the image that a row of the result reads with a tap, or null for padding.
  const uint8_t* RowOf(const uint8_t* codes, int64_t row, int64_t tap) const {
    const int64_t source = y.Source(row % y.places, tap);
    return y.Holds(source) ? codes + (row / y.places * y.size + source) * x.size * channels : nullptr;
  }

  // Copies the windows of some pixels of the result, tap by tap, into rows that lie `stride` apart.
  void GatherWindows(const uint8_t* codes, uint8_t padding, int64_t first, int64_t count, uint8_t* to,
                     int64_t stride) const;

  int64_t images = 1;
  int64_t channels;
  Axis y;
  Axis x;
};

// The first operand of a CodeProduct in one run.
struct CodeInput {
  const uint8_t* codes;
  // As the codes are typed.
  uint8_t zero;
  // For Rescaler::Tile.
  const float* scales;
};

// Finds that, and quantizes floats. It takes the start of the scratch memory.
class CodeSource {
 public:
  CodeSource(const Node& node, const CompileContext& context);

  int64_t scratch_bytes() const;
  CodeInput Read(const Buffers& buffers, const Rescaler& rescaler) const;

 private:
  std::optional<DynamicQuantizer> quantizer_;
  int64_t count_;
  int64_t scale_bytes_;
  bool has_zero_;
  bool has_factor_;
};

}  // namespace graphopt::onednn
