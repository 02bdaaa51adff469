// The MatMulInteger and ConvInteger that are no CodeProduct, exactly, on oneDNN's product of uint8 and int8 matrices.
// That gets the bare codes, since with zero points it rounds its sums to float. They are applied afterwards:
//   sum (a - za)(b - zb) = sum ab - za sum b - zb sum (a - za).
#include <algorithm>
#include <cstring>

#include "backends/onednn/codes/quantization.h"
#include "backends/onednn/codes/rescaler.h"
#include "backends/onednn/elementwise/instruction_set.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/primitives/primitives.h"
#include "graphopt/ir/ops/quantization.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

enum Operand : uint8_t { kLeft, kRight, kLeftZero, kRightZero };

// Without VNNI, oneDNN adds pairs of products in 16 bits, which saturate. With 7-bit codes on the left they cannot, so
// there each row is split into its low bits and its top bit.
bool PairsSaturate() { return !NarrowInstructionsFor(16).vnni && !NarrowInstructionsFor(8).vnni; }

// Either op as `batches` products of matrices. Those of a convolution are its groups, and have a row for each window.
struct Matrices {
  int64_t batches;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  // In the right operand: from a column to the next, and where each place along the depth lies within a column.
  int64_t column_stride;
  Sizes depth_offsets;
  // In the result.
  int64_t batch_stride;
  int64_t row_stride;
  // Copies one row of a left factor, with `zero` for padding.
  std::function<void(const uint8_t* operand, int64_t batch, int64_t row, uint8_t zero, uint8_t* codes)> read_row;
};

Matrices MatricesOfMatMul(const Node& node) {
  const int64_t depth = SizesOf(node.operand(kLeft)).back();
  const int64_t columns = SizesOf(node.operand(kRight)).back();
  const int64_t batches = CountOf(node.operand(kRight)) / depth / columns;
  const int64_t rows = CountOf(node.operand(kLeft)) / depth / batches;
  Sizes offsets(depth);
  for (int64_t i = 0; i < depth; ++i) offsets[i] = i * columns;
  const auto read_row = [=](const uint8_t* left, int64_t batch, int64_t row, uint8_t /*zero*/, uint8_t* codes) {
    std::memcpy(codes, left + (batch * rows + row) * depth, depth);
  };
  return {batches, rows, depth, columns, 1, offsets, rows * columns, columns, read_row};
}

// The depth runs through the taps, and within each through the channels.
Matrices MatricesOfConv(const Node& node) {
  const ops::ConvInteger& op = *node.As<ops::ConvInteger>();
  const Sizes image = SizesOf(node.operand(kLeft));
  const Sizes weights = SizesOf(node.operand(kRight));
  const Sizes result = SizesOf(node.result());
  const int64_t channels = weights[1];
  const int64_t depth = CountOf(node.operand(kRight)) / weights[0];
  const int64_t taps = depth / channels;
  Sizes offsets(depth);
  for (int64_t i = 0; i < depth; ++i) offsets[i] = i % channels * taps + i / channels;
  const auto read_row = [=, window = op.window, pads = op.window.ResolvePads({image.begin() + 2, image.end()}),
                         strides = Strides(*node.operand(kLeft))](const uint8_t* left, int64_t group, int64_t row,
                                                                  uint8_t zero, uint8_t* codes) {
    for (int64_t tap = 0; tap < taps; ++tap, codes += channels) {
      int64_t offset = group * channels, pixel = row, rest = tap;
      bool is_inside = true;
      for (int axis = window.rank() - 1; axis >= 0; pixel /= result[axis + 2], rest /= weights[axis + 2], --axis) {
        const int64_t place = pixel % result[axis + 2] * window.strides[axis] +
                              rest % weights[axis + 2] * window.dilations[axis] - pads[axis];
        is_inside &= place >= 0 && place < image[axis + 2];
        offset += place * strides[axis + 2];
      }
      is_inside ? std::memcpy(codes, left + pixel * strides[0] + offset, channels) : std::memset(codes, zero, channels);
    }
  };
  const int64_t columns = weights[0] / op.group;
  return {op.group, CountOf(node.result()) / result[1], depth, columns, depth, offsets, columns, result[1], read_row};
}

// Sums wrap around, as ONNX allows, so they are unsigned.
class IntegerProduct {
 public:
  IntegerProduct(const Node& node, const CompileContext& context)
      : node_(&node),
        m_(node.Is<ops::ConvInteger>() ? MatricesOfConv(node) : MatricesOfMatMul(node)),
        left_flip_(node.operand(kLeft)->type().dtype == DType::kInt8 ? kSignBit : 0),
        right_flip_(node.operand(kRight)->type().dtype == DType::kUint8 ? kSignBit : 0),
        left_zeros_(node.operand(kLeftZero) ? CountOf(node.operand(kLeftZero)) : 0),
        right_zeros_(node.operand(kRightZero) ? CountOf(node.operand(kRightZero)) : 0),
        threads_(ThreadsFor(m_.batches * m_.rows * (m_.depth + 8 * m_.columns), context.threads)) {
    PrimitiveKernel kernel(node, context);
    const auto plain = [&](DType dtype, int64_t rows, int64_t columns) {
      return Describe(dtype, {m_.batches, rows, columns}, {rows * columns, columns, 1});
    };
    const Tensor* constant = node.operand(kRight)->constant();
    const dnnl::memory::desc right = plain(DType::kInt8, m_.depth, m_.columns);
    left_ = kernel.Scratch(plain(DType::kUint8, parts_ * m_.rows, m_.depth));
    products_ = kernel.Scratch(plain(DType::kInt32, parts_ * m_.rows, m_.columns));
    row_sums_ = kernel.Scratch(plain(DType::kInt32, m_.rows, 1));
    column_zeros_ = kernel.Scratch(plain(DType::kInt32, 1, m_.columns));
    const dnnl::matmul::primitive_desc descriptor(Engine(), left_.desc, constant ? AnyLayout(right) : right,
                                                  products_.desc, PrimitiveAttributes());
    gemm_threads_ = IsSlow(descriptor) ? context.threads : 0;
    if (constant) {
      PackConstant(*constant, right, gemm_threads_ > 0 ? right : descriptor.weights_desc(), context);
    } else {
      right_ = kernel.Scratch(right);
      column_sums_ = kernel.Scratch(column_zeros_.desc);
    }
    if (gemm_threads_ == 0)
      kernel.Add(descriptor, {{DNNL_ARG_SRC, left_}, {DNNL_ARG_WEIGHTS, right_}, {DNNL_ARG_DST, products_}});
    multiply_ = std::move(kernel).Finish();
    if (gemm_threads_ > 0) multiply_.implementation = "onednn:gemm";
  }

  Kernel ToKernel() const {
    Kernel kernel{multiply_.implementation + (parts_ > 1 ? ", split codes" : ""), *this, multiply_.scratch_bytes};
    if (node_->operand(kRight)->constant()) kernel.unread = {kRight};
    return kernel;
  }

  absl::Status operator()(const Buffers& buffers) const {
    if (right_.source == Argument::Source::kScratch)
      ReadRight(buffers.operand<uint8_t>(kRight), At<int8_t>(right_, buffers), At<uint32_t>(column_sums_, buffers));
    auto* zeros = At<uint32_t>(column_zeros_, buffers);
    for (int64_t i = 0; i < m_.batches * m_.columns; ++i) {
      const uint8_t zero = right_zeros_ == 0 ? 0 : buffers.operand<uint8_t>(kRightZero)[i % right_zeros_];
      zeros[i] = static_cast<uint32_t>(int32_t{static_cast<int8_t>(zero ^ right_flip_)});
    }
    ParallelFor(threads_, m_.batches * m_.rows, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) ReadLeftRow(buffers, row);
    });
    ABSL_RETURN_IF_ERROR(Multiply(buffers));
    ParallelFor(threads_, m_.batches * m_.rows, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) FinishRow(buffers, row);
    });
    return absl::OkStatus();
  }

 private:
  template <typename T>
  static T* At(const Argument& argument, const Buffers& buffers) {
    return static_cast<T*>(AddressOf(argument, buffers));
  }

  absl::Status Multiply(const Buffers& buffers) const {
    if (gemm_threads_ == 0) return multiply_.run(buffers);
    const int64_t rows = parts_ * m_.rows;
    for (int64_t batch = 0; batch < m_.batches; ++batch) {
      ABSL_RETURN_IF_ERROR(MultiplyCodes(At<uint8_t>(left_, buffers) + batch * rows * m_.depth,
                                         At<int8_t>(right_, buffers) + batch * m_.depth * m_.columns,
                                         At<int32_t>(products_, buffers) + batch * rows * m_.columns, rows, m_.columns,
                                         m_.depth, gemm_threads_));
    }
    return absl::OkStatus();
  }

  // Gives the right factors as row-major matrices of signed codes, and the sums of their columns.
  void ReadRight(const uint8_t* operand, int8_t* codes, uint32_t* sums) const {
    std::fill_n(sums, m_.batches * m_.columns, 0);
    for (int64_t batch = 0; batch < m_.batches; ++batch, operand += m_.depth * m_.columns, sums += m_.columns) {
      for (const int64_t offset : m_.depth_offsets) {
        for (int64_t column = 0; column < m_.columns; ++column, ++codes) {
          *codes = static_cast<int8_t>(operand[offset + column * m_.column_stride] ^ right_flip_);
          sums[column] += static_cast<uint32_t>(int32_t{*codes});
        }
      }
    }
  }

  // The cached tensor holds the packed codes, and then the sums.
  void PackConstant(const Tensor& constant, const dnnl::memory::desc& plain, const dnnl::memory::desc& wanted,
                    const CompileContext& context) {
    const int64_t sums_offset = RoundUp(static_cast<int64_t>(wanted.get_size()), sizeof(uint32_t));
    const Tensor packed = context.weights.Get(constant, absl::StrCat(node_->op().name(), Spell(wanted)), [&] {
      Tensor made = AllocateAligned(DType::kUint8, {sums_offset + m_.batches * m_.columns * int64_t{sizeof(uint32_t)}});
      uint8_t* bytes = made.mutable_values<uint8_t>().data();
      std::vector<int8_t> codes(constant.num_elements());
      ReadRight(static_cast<const uint8_t*>(constant.data()), codes.data(),
                reinterpret_cast<uint32_t*>(bytes + sums_offset));
      dnnl::memory from(plain, Engine(), codes.data());
      dnnl::memory to(wanted, Engine(), bytes);
      ReorderNow(from, to, context.threads);
      return made;
    });
    right_ = {Argument::Source::kConstant, 0, wanted, packed};
    column_sums_ = {
        Argument::Source::kConstant, 0, column_zeros_.desc,
        Tensor::Borrow(DType::kInt32, {m_.batches * m_.columns}, packed.values<uint8_t>().data() + sums_offset)};
  }

  // As the operand has it. Rows are counted through all batches.
  uint8_t LeftZero(const Buffers& buffers, int64_t row) const {
    return left_zeros_ == 0 ? 0 : buffers.operand<uint8_t>(kLeftZero)[row % left_zeros_];
  }

  void ReadLeftRow(const Buffers& buffers, int64_t row) const {
    const int64_t depth = m_.depth;
    const uint8_t zero = LeftZero(buffers, row), flip = left_flip_;
    uint8_t* codes = At<uint8_t>(left_, buffers) + row * parts_ * depth;
    m_.read_row(buffers.operand<uint8_t>(kLeft), row / m_.rows, row % m_.rows, zero, codes);
    uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < depth; ++i) sum += codes[i] ^= flip;
    At<uint32_t>(row_sums_, buffers)[row] = sum - static_cast<uint32_t>(depth * (zero ^ flip));
    if (parts_ == 1) return;
#pragma omp simd
    for (int64_t i = 0; i < depth; ++i) {
      codes[depth + i] = codes[i] / kSignBit;
      codes[i] %= kSignBit;
    }
  }

  void FinishRow(const Buffers& buffers, int64_t row) const {
    const int64_t batch = row / m_.rows, columns = m_.columns;
    const uint32_t zero = LeftZero(buffers, row) ^ left_flip_;
    const uint32_t row_sum = At<uint32_t>(row_sums_, buffers)[row];
    const uint32_t* products = At<uint32_t>(products_, buffers) + row * parts_ * columns;
    const uint32_t* sums = At<uint32_t>(column_sums_, buffers) + batch * columns;
    const uint32_t* zeros = At<uint32_t>(column_zeros_, buffers) + batch * columns;
    uint32_t* result = buffers.result<uint32_t>() + batch * m_.batch_stride + row % m_.rows * m_.row_stride;
#pragma omp simd
    for (int64_t i = 0; i < columns; ++i) result[i] = products[i] - zero * sums[i] - zeros[i] * row_sum;
    if (parts_ == 1) return;
#pragma omp simd
    for (int64_t i = 0; i < columns; ++i) result[i] += products[columns + i] * kSignBit;
  }

  const Node* node_;
  Matrices m_;
  uint8_t left_flip_;
  uint8_t right_flip_;
  int64_t left_zeros_;
  int64_t right_zeros_;
  int threads_;
  // 0 if the primitive multiplies.
  int gemm_threads_ = 0;
  // The rows that oneDNN gets for each of ours.
  int64_t parts_ = PairsSaturate() ? 2 : 1;
  Argument left_{}, right_{}, products_{}, row_sums_{}, column_sums_{}, column_zeros_{};
  Kernel multiply_;
};

absl::Status NeedsByteCodes(const Node& node) {
  for (int i = 0; i < node.num_operands(); ++i) {
    const Value* operand = node.operand(i);
    if (operand && (!HoldsByteCodes(operand) || operand->type().dtype != node.operand(i % 2)->type().dtype))
      return Unsupported("its codes are not 8-bit integers, with zero points of their type");
  }
  return absl::OkStatus();
}

absl::Status SupportsIntegerMatMul(const Node& node) {
  const Dims& left = node.operand(kLeft)->type().dims();
  const Dims& right = node.operand(kRight)->type().dims();
  if (right.size() < 2) return Unsupported("its right factor is a vector");
  if (right.size() > 2 && (left.size() != right.size() || !std::equal(right.begin(), right.end() - 2, left.begin())))
    return Unsupported("its batches broadcast");
  for (const Value* zero : node.operands().subspan(kLeftZero)) {
    if (zero && zero->type().rank() > 1 && !IsOneElement(zero)) return Unsupported("a zero point has several axes");
  }
  return NeedsByteCodes(node);
}

absl::Status SupportsConv(const Node& node) {
  if (!node.operand(kRight)->type().is_static()) return NeedsKnownSizes(node);
  const int64_t depth = CountOf(node.operand(kRight)) / SizesOf(node.operand(kRight))[0];
  if (node.As<ops::ConvInteger>()->group > 1 && depth <= ops::ConvInteger::kMaxFloatTerms)
    return Unsupported("small groups are faster as floats");
  return NeedsByteCodes(node);
}

absl::StatusOr<Kernel> CompileProduct(const Node& node, const CompileContext& context) {
  return IntegerProduct(node, context).ToKernel();
}

}  // namespace

KernelFamily IntegerProductKernels() {
  return {{Ops<ops::MatMulInteger>(), SupportsIntegerMatMul, nullptr, CompileProduct},
          {Ops<ops::ConvInteger>(), SupportsConv, ChannelsLastLayouts, CompileProduct}};
}

}  // namespace graphopt::onednn
