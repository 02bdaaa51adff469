#include "tools/python/native/arrays.h"

#include <nanobind/stl/vector.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <cstring>

#include "ir/ops/common/strided.h"
#include "ir/support/hash_map.h"

namespace graphopt::python {
namespace {

// The types whose elements NumPy itself holds as a tensor does. _arrays.py turns the others into these, or into bytes.
constexpr std::pair<int, DType> kPlainTypes[] = {
    {NPY_FLOAT32, DType::kFloat32},     {NPY_INT64, DType::kInt64},
    {NPY_INT32, DType::kInt32},         {NPY_BOOL, DType::kBool},
    {NPY_UINT8, DType::kUint8},         {NPY_FLOAT16, DType::kFloat16},
    {NPY_FLOAT64, DType::kFloat64},     {NPY_INT8, DType::kInt8},
    {NPY_INT16, DType::kInt16},         {NPY_UINT16, DType::kUint16},
    {NPY_UINT32, DType::kUint32},       {NPY_UINT64, DType::kUint64},
    {NPY_LONGLONG, DType::kInt64},      {NPY_ULONGLONG, DType::kUint64},
    {NPY_COMPLEX64, DType::kComplex64}, {NPY_COMPLEX128, DType::kComplex128}};

nb::object Owned(PyObject* object) {
  if (!object) throw nb::python_error();
  return nb::steal(object);
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

Sizes SizesOfArray(PyArrayObject* array) { return {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)}; }

// In elements, if only its rows are contiguous. A cache that comes back is such an array.
std::optional<Sizes> StridesOfRows(PyArrayObject* array) {
  if (PyArray_IS_C_CONTIGUOUS(array) || !PyArray_ISBEHAVED_RO(array)) return std::nullopt;
  Sizes strides(PyArray_STRIDES(array), PyArray_STRIDES(array) + PyArray_NDIM(array));
  for (int64_t& stride : strides) {
    if (stride % PyArray_ITEMSIZE(array) != 0) return std::nullopt;
    stride /= PyArray_ITEMSIZE(array);
  }
  return strides.back() == 1 ? std::optional(std::move(strides)) : std::nullopt;
}

// `array` has one of kPlainTypes, with elements as large as those of `dtype`.
Tensor BorrowAs(DType dtype, nb::handle array, std::vector<nb::object>& held) {
  if (std::optional<Sizes> strides = StridesOfRows(AsArray(array))) {
    held.push_back(nb::borrow(array));
    return Tensor::Scattered(dtype, SizesOfArray(AsArray(array)), {PyArray_DATA(AsArray(array)), *std::move(strides)});
  }
  held.push_back(PyArray_ISCARRAY_RO(AsArray(array))
                     ? nb::borrow(array)
                     : Owned(PyArray_FROM_OTF(array.ptr(), PyArray_TYPE(AsArray(array)), NPY_ARRAY_IN_ARRAY)));
  PyArrayObject* const plain = AsArray(held.back());
  return Tensor::Borrow(dtype, SizesOfArray(plain), PyArray_DATA(plain));
}

nb::object StringArray(const Tensor& tensor) {
  nb::list items;
  for (const std::string& text : tensor.values<std::string>()) items.append(ToStr(text));
  return FromPackage("_arrays", "strings")(items, nb::cast(tensor.sizes()));
}

// What keeps the memory of an array.
struct Kept {
  Tensor tensor;
  const void* first = nullptr;
  // The array, if it is one of Sharers().
  PyArrayObject* sharer = nullptr;
};

// The arrays that are starts of one growing cache, by its address. One may only be written to while it is alone.
HashMap<const void*, std::vector<PyArrayObject*>>& Sharers() {
  // Arrays may outlive the statics.
  static auto* const kSharers = new HashMap<const void*, std::vector<PyArrayObject*>>;
  return *kSharers;
}

void StartSharing(PyArrayObject* array, const void* first) {
  std::vector<PyArrayObject*>& sharers = Sharers()[first];
  sharers.push_back(array);
  sharers.size() == 1 ? PyArray_ENABLEFLAGS(array, NPY_ARRAY_WRITEABLE)
                      : PyArray_CLEARFLAGS(sharers.front(), NPY_ARRAY_WRITEABLE);
}

void StopSharing(PyArrayObject* array, const void* first) {
  std::vector<PyArrayObject*>& sharers = Sharers()[first];
  std::erase(sharers, array);
  if (sharers.size() == 1) PyArray_ENABLEFLAGS(sharers.front(), NPY_ARRAY_WRITEABLE);
  if (sharers.empty()) Sharers().erase(first);
}

nb::object Sharing(Tensor tensor, int flags) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return StringArray(tensor);
  const auto* plain = std::ranges::find(kPlainTypes, dtype, &std::pair<int, DType>::second);
  const bool is_plain = plain != std::end(kPlainTypes);
  const int code = is_plain ? plain->first : (ElementSize(dtype) == 2 ? NPY_UINT16 : NPY_UINT8);
  auto* const kept = new Kept{std::move(tensor)};
  nb::capsule owner(kept, [](void* done) noexcept {
    const std::unique_ptr<Kept> gone(static_cast<Kept*>(done));
    if (gone->sharer) StopSharing(gone->sharer, gone->first);
  });
  const Sizes& sizes = kept->tensor.sizes();
  const Tensor::Scattering* const where = kept->tensor.scattering();
  kept->first = where ? where->first : kept->tensor.data();
  Sizes strides = where ? where->strides : Sizes{};
  for (int64_t& stride : strides) stride *= ElementSize(dtype);
  nb::object array =
      Owned(PyArray_New(&PyArray_Type, kept->tensor.rank(), sizes.data(), code, where ? strides.data() : nullptr,
                        const_cast<void*>(kept->first), 0, where ? NPY_ARRAY_ALIGNED : flags, nullptr));
  // A scattered result that fills its buffer must stay as it is, for the next but one to catch up from it.
  if (where && where->strides != RowMajorStrides(sizes) && (flags & NPY_ARRAY_WRITEABLE) != 0) {
    StartSharing(AsArray(array), kept->first);
    kept->sharer = AsArray(array);
  }
  if (PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) < 0) throw nb::python_error();
  return is_plain ? array : FromPackage("_arrays", "from_codes")(array, static_cast<int>(dtype));
}

template <typename T, typename Convert>
std::vector<T> ListOf(nb::handle items, const Convert& convert) {
  std::vector<T> list;
  for (const nb::handle item : items) list.push_back(convert(item));
  return list;
}

}  // namespace

void ImportNumPy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

Tensor BorrowTensor(nb::handle array, std::vector<nb::object>& held) {
  if (!PyArray_Check(array.ptr())) throw nb::type_error("expected a NumPy array");
  const auto* plain = std::ranges::find(kPlainTypes, PyArray_TYPE(AsArray(array)), &std::pair<int, DType>::first);
  if (plain != std::end(kPlainTypes)) return BorrowAs(plain->second, array, held);
  const DType dtype = DTypeFromPython(array.attr("dtype"));
  if (dtype != DType::kString) return BorrowAs(dtype, FromPackage("_arrays", "to_codes")(array), held);
  return Tensor::Of(SizesOfArray(AsArray(array)), StringsOf(FromPackage("_arrays", "texts")(array)));
}

Tensor CopyTensor(nb::handle array) {
  std::vector<nb::object> held;
  Tensor borrowed = BorrowTensor(array, held);
  if (borrowed.dtype() == DType::kString) return borrowed;
  Tensor copy(borrowed.dtype(), borrowed.sizes());
  if (copy.num_bytes() > 0) std::memcpy(copy.mutable_data(), borrowed.data(), copy.num_bytes());
  return copy;
}

Datum BorrowDatum(nb::handle value, const Type& declared, std::vector<nb::object>& held) {
  const auto tensor = [&](nb::handle one) {
    if (PyArray_Check(one.ptr())) return BorrowTensor(one, held);
    return BorrowTensor(FromPackage("_arrays", "as_array")(one, ToNumPy(declared.dtype)), held);
  };
  if (value.is_none()) return {};
  const bool takes_sequence =
      declared.container == Container::kSequence || declared.container == Container::kOptionalSequence;
  const bool is_list = nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
  if (!takes_sequence || !is_list) return tensor(value);
  Sequence sequence{declared.dtype, ListOf<Tensor>(value, tensor)};
  for (const Tensor& item : sequence.tensors) {
    if (item.dtype() == declared.dtype) continue;
    Raise(Invalid("a sequence of ", Name(declared.dtype), " cannot hold ", item.type().ToString()));
  }
  return sequence;
}

nb::object ViewOf(const Tensor& tensor) { return Sharing(tensor, NPY_ARRAY_CARRAY_RO); }

nb::object ResultOf(Datum datum) {
  if (auto* tensor = std::get_if<Tensor>(&datum)) return Sharing(std::move(*tensor), NPY_ARRAY_CARRAY);
  const auto* sequence = std::get_if<Sequence>(&datum);
  if (!sequence) return nb::none();
  // These may be the caller's inputs or the model's constants.
  nb::list arrays;
  for (const Tensor& tensor : sequence->tensors) arrays.append(ViewOf(tensor).attr("copy")());
  return arrays;
}

nb::object ToNumPy(DType dtype) {
  return dtype == DType::kUndefined ? nb::none() : FromPackage("_arrays", "dtype_for")(static_cast<int>(dtype));
}

DType DTypeFromPython(nb::handle dtype) {
  return DTypeFromNumber(nb::cast<int64_t>(FromPackage("_arrays", "number_of")(dtype))).value();
}

nb::object ShapeOf(const Type& type) {
  if (!type.shape) return nb::none();
  nb::list dims;
  for (const Dim& dim : *type.shape) {
    dims.append(dim.is_static() ? nb::cast(dim.value())
                                : (dim.is_named() ? nb::object(ToStr(dim.ToString())) : nb::none()));
  }
  return nb::tuple(dims);
}

Attribute::Value AttributeOf(nb::handle value) {
  if (nb::isinstance<SerializedAttribute>(value)) return nb::cast<SerializedAttribute>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return static_cast<float>(nb::cast<double>(value));
  if (nb::isinstance<nb::str>(value)) return StringOf(value);
  if (!nb::isinstance<nb::list>(value)) return CopyTensor(value);
  if (nb::len(value) == 0 || nb::isinstance<nb::int_>(value[0])) return nb::cast<std::vector<int64_t>>(value);
  if (nb::isinstance<nb::str>(value[0])) return StringsOf(value);
  return ListOf<float>(value, [](nb::handle item) { return static_cast<float>(nb::cast<double>(item)); });
}

Attributes AttributesOf(nb::handle dict) {
  Attributes attributes;
  for (const auto [name, value] : nb::cast<nb::dict>(dict)) attributes.push_back({StringOf(name), AttributeOf(value)});
  return attributes;
}

nb::object ToPython(const Attribute::Value& value) {
  const auto convert = []<typename T>(const T& one) -> nb::object {
    if constexpr (std::is_same_v<T, std::string>) {
      return ToStr(one);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return ViewOf(one);
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      nb::list texts;
      for (const std::string& text : one) texts.append(ToStr(text));
      return texts;
    } else {
      return nb::cast(one, nb::rv_policy::copy);
    }
  };
  return std::visit(convert, value);
}

}  // namespace graphopt::python
