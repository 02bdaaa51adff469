// Concrete values: tensors, and the sequences and optionals that hold them.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "graphopt/ir/type.h"

namespace graphopt {

// A row-major array. Copies share their elements, which are owned bytes, a slice of someone else's memory (a mapped
// file, say) or one element repeated. Only the code that allocated a tensor may write to it, before it hands it on.
class Tensor {
 public:
  Tensor() = default;
  // Filled with zeros. Throws std::bad_alloc if it cannot fit.
  Tensor(DType dtype, Sizes sizes);

  template <typename T>
  static Tensor Of(Sizes sizes, const std::vector<T>& values) {
    Tensor tensor(DTypeOf<T>(), std::move(sizes));
    tensor.CheckCount(values.size());
    std::copy(values.begin(), values.end(), tensor.mutable_values<T>().begin());
    return tensor;
  }
  // These convert each value to `dtype`, as Cast does.
  static Tensor FromDoubles(DType dtype, Sizes sizes, absl::Span<const double> values);
  static Tensor FromInts(DType dtype, Sizes sizes, absl::Span<const int64_t> values);
  static Tensor Scalar(DType dtype, double value) { return FromDoubles(dtype, {}, {value}); }
  // A vector of int64.
  static Tensor Ints(absl::Span<const int64_t> values);
  // The one element of `element`, repeated. It takes no memory until its elements are read as an array.
  static Tensor Splat(const Tensor& element, Sizes sizes);
  // Refers to `data` without copying it, and keeps `owner`, if any, alive.
  static Tensor Borrow(DType dtype, Sizes sizes, const void* data, std::shared_ptr<const void> owner = nullptr);
  // The same for a slice of a read-only file mapping, whose pages ForEachChunk may give back to the system.
  static Tensor Mapped(DType dtype, Sizes sizes, const void* data, std::shared_ptr<const void> owner);
  // Elements that lie apart, such as the filled part of a longer buffer. The strides count elements.
  struct Scattering {
    const void* first;
    Sizes strides;
  };
  // Refers to them until they are read as an array, which gathers them into a copy. Not for strings.
  static Tensor Scattered(DType dtype, Sizes sizes, Scattering where, std::shared_ptr<const void> owner = nullptr);
  // Fills `out` with the bytes that start `offset` bytes into the elements, or throws.
  using Reader = std::function<void(int64_t offset, absl::Span<char> out)>;
  // Elements that stay where they are, in a file say, until they are needed.
  static Tensor Lazy(DType dtype, Sizes sizes, Reader read);
  // Brings the elements of a lazy tensor, and so of its copies, to where nothing outside the process can change them.
  void Secure() const;

  DType dtype() const { return dtype_; }
  const Sizes& sizes() const { return sizes_; }
  int rank() const { return static_cast<int>(sizes_.size()); }
  // A negative axis counts from the end.
  int64_t size(int64_t axis) const { return sizes_[axis < 0 ? axis + rank() : axis]; }
  int64_t num_elements() const { return num_elements_; }
  int64_t num_bytes() const { return num_elements_ * ElementSize(dtype_); }
  bool is_splat() const;
  // Null unless it was made by Scattered, and has been neither gathered nor reshaped.
  const Scattering* scattering() const;
  Type type() const;  // Without contents.
  // Equal for tensors that share their elements.
  const void* identity() const { return storage_.get(); }

  // Aligned for the element type.
  const void* data() const;
  void* mutable_data() { return const_cast<void*>(data()); }
  template <typename T>
  absl::Span<const T> values() const {
    return absl::MakeConstSpan(static_cast<const T*>(CheckedData(DTypeOf<T>())), num_elements_);
  }
  template <typename T>
  absl::Span<T> mutable_values() {
    return absl::MakeSpan(const_cast<T*>(values<T>().data()), num_elements_);
  }
  // Possibly unaligned, which spares a mapped tensor a copy. Not for strings.
  std::string_view bytes() const;
  // The same bytes piece by piece, in bounded memory however large the tensor is. Stops when `visit` returns false.
  bool ForEachChunk(absl::FunctionRef<bool(std::string_view)> visit) const;

  // The elements of any real, integer or bool tensor, converted as Cast does.
  double DoubleAt(int64_t index) const;
  int64_t IntAt(int64_t index) const;
  std::vector<double> ToDoubles() const;
  std::vector<int64_t> ToInts() const;
  // The value that every element has, bit for bit, if there is one and a double holds it exactly.
  std::optional<double> UniformValue() const;

  // Shares the elements.
  Tensor Reshaped(Sizes sizes) const;

  // The same type, shape and bits: 0 is not -0, and a NaN equals itself.
  friend bool operator==(const Tensor& a, const Tensor& b);
  // Reads only the two ends of a large tensor.
  size_t Hash() const;

 private:
  class Storage;

  Tensor(DType dtype, Sizes sizes, std::shared_ptr<const Storage> storage);
  const void* CheckedData(DType expected) const;
  void CheckCount(size_t count) const;
  const void* ElementAt(int64_t index) const;

  DType dtype_ = DType::kUndefined;
  Sizes sizes_;
  int64_t num_elements_ = 0;
  std::shared_ptr<const Storage> storage_;
};

// The product of `sizes`; nothing if one is negative or the tensor's size in bytes could overflow.
std::optional<int64_t> CountElements(absl::Span<const int64_t> sizes);

struct Sequence {
  DType dtype = DType::kUndefined;
  std::vector<Tensor> tensors;
};

// What a value holds while a model runs. An optional is its element or, like an absent operand, std::monostate.
using Datum = std::variant<std::monostate, Tensor, Sequence>;

Type TypeOf(const Datum& datum);

}  // namespace graphopt
