// Fourier transforms and mel filters. The last axis of a signal holds its real part and, if there is one, its imaginary
// part.
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/math/stft.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

// For each element of the spectrum, a transform takes the sum of its length's prime factors.
void CountButterflies(double length, CostContext& c) {
  auto rest = static_cast<int64_t>(std::clamp(length, 1.0, 0x1p40));
  int64_t sum = 0;
  for (int64_t factor = 2; factor * factor <= rest; ++factor) {
    for (; rest % factor == 0; rest /= factor) sum += factor;
  }
  c.AddSteps(CostContext::Extent(c.result_dims()) * static_cast<double>(sum + rest));
}

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

// The transform of one length, by splitting that into its prime factors. The inverse is not scaled.
class Fourier {
 public:
  Fourier(int64_t length, bool inverse) : roots_(length) {
    const double step = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (int64_t i = 0; i < length; ++i) roots_[i] = std::polar(1.0, step * static_cast<double>(i));
  }

  Signal Transform(const Signal& signal) const { return TransformEvery(1, signal.data()); }

 private:
  Signal TransformEvery(int64_t stride, const Complex* first) const {
    const int64_t length = std::ssize(roots_) / stride;
    if (length == 1) return {*first};
    int64_t factor = 2;
    while (length % factor != 0) ++factor;
    Signal spectrum(length);
    for (int64_t phase = 0; phase < factor; ++phase) {
      const Signal part = TransformEvery(stride * factor, first + phase * stride);
      for (int64_t k = 0; k < length; ++k) spectrum[k] += part[k % part.size()] * roots_[k * phase % length * stride];
    }
    return spectrum;
  }

  Signal roots_;
};

// `count` samples that lie `stride` samples apart, followed by zeros up to `length`.
Signal ReadSignal(const Reals& x, int64_t parts, int64_t first, int64_t stride, int64_t count, int64_t length) {
  Signal signal(length);
  for (int64_t i = 0; i < std::min(count, length); ++i) {
    const int64_t at = (first + i * stride) * parts;
    signal[i] = {x[at], parts == 2 ? x[at + 1] : 0};
  }
  return signal;
}

absl::Status CheckSignal(const InferContext& c) {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "signal", 2));
  const Dim& parts = c.type(0).dim(-1);
  if (parts.is_static() && parts != 1 && parts != 2) return Invalid("the last axis of a signal must have size 1 or 2");
  return absl::OkStatus();
}

// The one element of an integer operand that must be positive, or `otherwise` if it is absent.
absl::StatusOr<Dim> PositiveOr(const InferContext& c, int operand, std::string_view role, const Dim& otherwise) {
  ABSL_RETURN_IF_ERROR(CheckOneElement(c, operand, role));
  if (c.has(operand) && !IsInteger(c.dtype(operand))) return Invalid("the ", role, " must be an integer");
  Dim value = c.has(operand) ? c.contents(operand).value_or(Dims{Dim::Unknown()})[0] : otherwise;
  if (value.is_static() && value.value() < 1) return Invalid("the ", role, " must be positive, not ", value.value());
  return value;
}

Dim OneSided(const Dim& length) { return Dim::FloorDiv(length, 2) + 1; }

// Operands: signal, [length], [axis, by default -2]. A one-sided inverse takes half a spectrum and gives a real signal.
struct DFT {
  static constexpr OpInfo kInfo{"DFT", 1};
  bool inverse = false;
  bool onesided = false;

  void Fields(FieldVisitor& f) { f("inverse", inverse), f("onesided", onesided); }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckSignal(c));
    ABSL_RETURN_IF_ERROR(CheckOneElement(c, 2, "axis"));
    const bool gives_real = inverse && onesided;
    Dims dims = c.dims(0);
    dims.back() = gives_real ? 1 : 2;
    const std::optional<Sizes> given = c.has(2) ? c.ints(2) : Sizes{-2};
    if (!given) {
      if (onesided || c.has(1)) std::fill(dims.begin(), dims.end() - 1, Dim::Unknown());
      return c.Yield(c.dtype(0), std::move(dims));
    }
    int64_t axis = given->front();
    c.NormalizeAxis(axis);
    if (axis < 0 || axis >= c.rank(0) - 1)
      return Invalid("axis ", axis, " is no signal axis of ", c.type(0).ToString());
    ABSL_ASSIGN_OR_RETURN(const Dim length, PositiveOr(c, 1, "length", gives_real ? (dims[axis] - 1) * 2 : dims[axis]));
    dims[axis] = onesided && !inverse ? OneSided(length) : length;
    return c.Yield(c.dtype(0), std::move(dims));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Tensor& x = c.tensor(0);
    const Sizes sizes = c.result_sizes();
    const int64_t axis = ((c.has(2) ? c.tensor(2).IntAt(0) : -2) + x.rank()) % x.rank();
    const int64_t own_length = inverse ? sizes[axis] : x.size(axis);
    const int64_t length = c.has(1) ? c.tensor(1).IntAt(0) : own_length;
    const int64_t inner = CountBetween(sizes, axis + 1, x.rank() - 1);
    const Fourier fourier(length, inverse);
    const Reals samples(x);
    std::vector<double> result(CountBetween(sizes, 0));
    for (int64_t line = 0; line < CountBetween(sizes, 0, axis) * inner; ++line) {
      const auto start = [&](int64_t size) { return line / inner * size * inner + line % inner; };
      Signal signal = ReadSignal(samples, x.size(-1), start(x.size(axis)), inner, x.size(axis), length);
      for (int64_t k = length / 2 + 1; k < length && inverse && onesided; ++k)
        signal[k] = std::conj(signal[length - k]);
      const Signal spectrum = fourier.Transform(signal);
      for (int64_t k = 0; k < sizes[axis]; ++k) {
        const Complex value = inverse ? spectrum[k] / static_cast<double>(length) : spectrum[k];
        const int64_t at = (start(sizes[axis]) + k * inner) * sizes.back();
        result[at] = value.real();
        if (sizes.back() == 2) result[at + 1] = value.imag();
      }
    }
    return c.YieldDoubles(result);
  }

  void Cost(CostContext& c) const {
    const auto axis = static_cast<int>(std::clamp(c.number(2).value_or(-2), -1e4, 1e4));
    const double length =
        std::max(CostContext::Extent(c.dims(0, axis, axis + 1)), CostContext::Extent(c.result_dims(axis, axis + 1)));
    CountButterflies(c.number(1).value_or(length), c);
  }
};

// Triangular filters as columns. Operands: their number, the DFT's length, the sample rate, the lowest and the highest
// frequency.
struct MelWeightMatrix {
  static constexpr OpInfo kInfo{"MelWeightMatrix", 5};
  DType output_datatype = DType::kFloat32;

  void Fields(FieldVisitor& f) { f("output_datatype", output_datatype); }

  absl::Status Infer(InferContext& c) const {
    if (!IsNumeric(output_datatype)) return Invalid("it gives numbers, not ", Name(output_datatype));
    ABSL_ASSIGN_OR_RETURN(const Dim filters, PositiveOr(c, 0, "number of filters", 1));
    ABSL_ASSIGN_OR_RETURN(const Dim length, PositiveOr(c, 1, "length", 1));
    ABSL_RETURN_IF_ERROR(PositiveOr(c, 2, "sample rate", 1).status());
    ABSL_RETURN_IF_ERROR(CheckFloats(c, 3, 4));
    ABSL_RETURN_IF_ERROR(CheckOneElement(c, 3, "lowest frequency"));
    ABSL_RETURN_IF_ERROR(CheckOneElement(c, 4, "highest frequency"));
    return c.Yield(output_datatype, {OneSided(length), filters});
  }

  absl::Status Evaluate(EvalContext& c) const {
    const auto number = [&](int operand) { return c.tensor(operand).DoubleAt(0); };
    const int64_t frequencies = c.result_sizes()[0];
    const int64_t filters = c.result_sizes()[1];
    std::vector<double> weights(frequencies * filters);
    // The mel scale is linear in the logarithm of this plus the frequency.
    constexpr double kBreakFrequency = 700;
    const double ratio = (kBreakFrequency + number(4)) / (kBreakFrequency + number(3));
    Sizes corners;
    for (int64_t i = 0; i < filters + 2; ++i) {
      const double growth = std::pow(ratio, static_cast<double>(i) / static_cast<double>(filters + 2));
      const double hertz = (kBreakFrequency + number(3)) * growth - kBreakFrequency;
      const double corner = std::floor((number(1) + 1) * hertz / number(2));
      if (std::isnan(corner) || corner < 0 || corner >= static_cast<double>(frequencies)) {
        return Invalid("the frequency ", hertz, " is outside the spectrum");
      }
      corners.push_back(static_cast<int64_t>(corner));
    }
    for (int64_t filter = 0; filter < filters; ++filter) {
      const int64_t peak = corners[filter + 1];
      for (int64_t row = corners[filter]; row <= corners[filter + 2]; ++row) {
        const int64_t foot = corners[row < peak ? filter : filter + 2];
        weights[row * filters + filter] =
            row == peak ? 1 : std::abs(static_cast<double>(row - foot) / static_cast<double>(peak - foot));
      }
    }
    return c.YieldDoubles(weights);
  }
};

}  // namespace

absl::Status STFT::Infer(InferContext& c) const {
  // Exporters leave out the last axis of a real signal.
  if (c.rank(0) != 2) {
    ABSL_RETURN_IF_ERROR(CheckRank(c, 0, "signal", 3));
    ABSL_RETURN_IF_ERROR(CheckSignal(c));
  }
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 2, "window", 1));
  const Dim& samples = c.dims(0)[1];
  ABSL_ASSIGN_OR_RETURN(const Dim step, PositiveOr(c, 1, "frame step", 1));
  ABSL_ASSIGN_OR_RETURN(Dim length, PositiveOr(c, 3, "frame length", c.has(2) ? c.dims(2)[0] : samples));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 2, "window", {length}));
  if (c.has(2) && !length.is_static()) length = c.dims(2)[0];
  const Dim frames = Dim::FloorDiv(samples - length, step) + 1;
  return c.Yield(c.dtype(0), {c.dims(0)[0], frames, onesided ? OneSided(length) : length, 2});
}

absl::Status STFT::Evaluate(EvalContext& c) const {
  const Tensor& x = c.tensor(0);
  const Sizes sizes = c.result_sizes();
  const std::vector<double> window = RealsOr(c, 2, c.has(3) ? c.tensor(3).IntAt(0) : x.size(1), 1);
  const int64_t length = std::ssize(window);
  const Fourier fourier(length, false);
  const Reals samples(x);
  std::vector<double> result;
  for (int64_t frame = 0; frame < sizes[0] * sizes[1]; ++frame) {
    const int64_t first = frame / sizes[1] * x.size(1) + frame % sizes[1] * c.tensor(1).IntAt(0);
    Signal signal = ReadSignal(samples, CountBetween(x.sizes(), 2), first, 1, length, length);
    for (int64_t i = 0; i < length; ++i) signal[i] *= window[i];
    const Signal spectrum = fourier.Transform(signal);
    for (int64_t k = 0; k < sizes[2]; ++k) result.insert(result.end(), {spectrum[k].real(), spectrum[k].imag()});
  }
  return c.YieldDoubles(result);
}

void STFT::Cost(CostContext& c) const {
  CountButterflies(c.number(3).value_or(CostContext::Extent(c.operands().has(2) ? c.dims(2) : c.dims(0, 1, 2))), c);
}

void RegisterSignalOps(OpRegistry& registry) { registry.Register<DFT, MelWeightMatrix, STFT>(); }

}  // namespace graphopt::ops
