// Makes a model smaller and faster by storing its weights, and computing, in a few bits. Unlike a rewrite, this changes
// the results, so it measures by how much. ONNX Runtime runs what it writes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/passes/pass.h"
#include "graphopt/passes/runner.h"

namespace graphopt {

struct QuantizeOptions {
  enum class Mode : uint8_t {
    // QuantizeLinear and DequantizeLinear around the layers, with ranges that the data gives.
    kStatic,
    // The same 8-bit weights, with ranges that each run finds.
    kDynamic,
    // The weights of products and tables in 4 bits by blocks, as ONNX Runtime's own ops.
    kInt4,
  };
  // What the 256 codes of a tensor cover in kStatic.
  enum class Ranges : uint8_t { kLeastError, kMinMax, kPercentile };

  Mode mode = Mode::kDynamic;
  Ranges ranges = Ranges::kLeastError;
  // The share of the values, in percent, that kPercentile keeps at each end.
  double percentile = 99.99;
  // For kInt4: a power of two from 16 to 256.
  int64_t block_size = 32;
  // Layers are kept wider until QuantizeReport::error is no more than this.
  std::optional<double> max_error;
  // Ops and names of nodes, as in Float16Options.
  std::vector<std::string> keep_float32;
  // Its observers see the pass `quantize` that writes the result.
  PassOptions passes;
  // Told what is being done. May be empty.
  std::function<void(const std::string&)> on_progress;
};

// The inputs on which ranges and errors are measured.
struct CalibrationData {
  int64_t num_batches = 0;
  std::function<absl::StatusOr<std::vector<Datum>>(int64_t)> read;
  // Where a batch comes from, for messages. May be empty.
  std::function<std::string(int64_t)> describe;
};

struct QuantizeReport {
  // The nodes that read one tensor of weights.
  struct Layer {
    std::string name;
    std::string ops;
    int64_t weights = 0;
    // The error with this layer alone quantized, in its narrowest form.
    double effect = 0;
    // Such as "int8" or "float32".
    std::string form;
    bool is_widened = false;
  };

  // The norm of an output's error over that of the output, for the worst one. A decoder's caches do not count.
  double error = 0;
  // The largest effect first.
  std::vector<Layer> layers;
};

// Optimize the model first, at an opset of at least this.
inline constexpr int kLeastQuantizedOpset = 13;

// A failure leaves the model as it was.
absl::StatusOr<QuantizeReport> Quantize(Model& model, const QuantizeOptions& options, const CalibrationData& data,
                                        const ModelCompiler& compile);

}  // namespace graphopt
