// Ops that put the contents of windows back into an image.

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/images/sliding_window.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

// Operands: maxima, their positions as MaxPool gives them, [the shape of the image].
struct MaxUnpool {
  static constexpr OpInfo kInfo{"MaxUnpool", 2};
  Windowing window;

  void Fields(FieldVisitor& f) {
    f("kernel_shape", window.kernel_shape), f("strides", window.strides), f("pads", window.pads);
  }
  void Normalize(const InferContext& c) { window.FillDefaults(c.rank(0) - 2); }

  Dims ImageDims(Dims dims) const {
    for (int axis = 0; axis < window.rank(); ++axis) {
      const int64_t padding = window.pads[axis] + window.pads[axis + window.rank()];
      dims[axis + 2] = (dims[axis + 2] - 1) * window.strides[axis] + window.kernel_shape[axis] - padding;
    }
    return dims;
  }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "maxima", 3));
    ABSL_RETURN_IF_ERROR(CheckWindowList("kernel_shape", window.kernel_shape, c.rank(0) - 2, 1));
    ABSL_RETURN_IF_ERROR(CheckWindow(window, ToDims(window.kernel_shape)));
    ABSL_RETURN_IF_ERROR(CheckDims(c, 1, "positions", c.dims(0)));
    ABSL_RETURN_IF_ERROR(CheckDims(c, 2, "shape", {c.rank(0)}));
    if (!IsInteger(c.dtype(1))) return Invalid("the positions must be integers");
    return c.Yield(c.dtype(0),
                   c.has(2) ? c.contents(2).value_or(Dims(c.rank(0), Dim::Unknown())) : ImageDims(c.dims(0)));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Tensor& maxima = c.tensor(0);
    if (!c.result_type().is_static()) return Invalid("the result is too large");
    Tensor image = c.NewResult();
    for (int64_t i = 0; const int64_t position : c.tensor(1).ToInts()) {
      if (position < 0 || position >= image.num_elements()) {
        return Invalid("the position ", position, " is out of range for ", image.type().ToString());
      }
      CopyElements(maxima, i++, image, position, 1);
    }
    return c.Yield(std::move(image));
  }
};

// Adds up windows. Operands: columns [batch, channel and tap, place], the image's spatial sizes, the kernel's.
struct Col2Im {
  static constexpr OpInfo kInfo{"Col2Im", 3};
  Windowing window;

  void Fields(FieldVisitor& f) {
    f("strides", window.strides), f("dilations", window.dilations), f("pads", window.pads);
  }

  Windowing WithKernel(Sizes kernel) const {
    Windowing whole = window;
    whole.FillDefaults(static_cast<int>(kernel.size()));
    whole.kernel_shape = std::move(kernel);
    return whole;
  }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckRank(c, 0, "columns", 3));
    ABSL_RETURN_IF_ERROR(CheckRank(c, 1, "image shape", 1));
    ABSL_RETURN_IF_ERROR(CheckDims(c, 2, "block shape", c.dims(1)));
    const std::optional<Dims> spatial = c.contents(1);
    const std::optional<Dims> kernel = c.contents(2);
    if (!spatial || !kernel) return c.Yield(Type{c.dtype(0)});
    const Dim taps = Product(*kernel);
    Dims dims = {c.dims(0)[0], Dim::FloorDiv(c.dims(0)[1], taps)};
    if (const std::optional<Sizes> sizes = ToSizes(*kernel)) {
      ABSL_ASSIGN_OR_RETURN(const Dims places, CountPlaces(WithKernel(*sizes), *spatial, *kernel));
      ABSL_RETURN_IF_ERROR(CheckDims(c, 0, "columns", {dims[0], dims[1] * taps, Product(places)}));
    }
    dims.insert(dims.end(), spatial->begin(), spatial->end());
    return c.Yield(c.dtype(0), std::move(dims));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Tensor& x = c.tensor(0);
    if (!IsNumeric(x.dtype())) return Unsupported("it adds only numbers, not ", Name(x.dtype()));
    const Windowing whole = WithKernel(c.tensor(2).ToInts());
    const Sizes sizes = c.result_sizes();
    ABSL_ASSIGN_OR_RETURN(const Dims places, CountPlaces(whole, ToDims(Spatial(sizes)), ToDims(whole.kernel_shape)));
    if (Product(places) != x.size(2)) return Invalid("the window has too many places");
    const Reals columns(x);
    const int64_t plane = CountBetween(sizes, 2);
    std::vector<double> image(CountBetween(sizes, 0));
    ForEachWindowRun(whole, whole.pads, Spatial(sizes), *ToSizes(places), [&](const WindowRun& run) {
      for (int64_t row = 0; row < x.size(0) * x.size(1); ++row) {
        for (int64_t i = 0; i < run.count; ++i) {
          const int64_t offset = run.offset(row % run.num_taps, i);
          if (offset >= 0) image[row / run.num_taps * plane + offset] += columns[row * x.size(2) + run.first + i];
        }
      }
    });
    return c.YieldDoubles(image);
  }
};

}  // namespace

void RegisterUnwindowingOps(OpRegistry& registry) { registry.Register<Col2Im, MaxUnpool>(); }

}  // namespace graphopt::ops
