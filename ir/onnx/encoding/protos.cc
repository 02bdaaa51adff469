#include "ir/onnx/encoding/protos.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "ir/onnx/encoding/sparse.h"

namespace graphopt {
namespace {

static_assert(std::endian::native == std::endian::little, "raw tensor data is used as it is");

// The low `width` bytes of each number.
template <typename Numbers>
std::string Narrow(const Numbers& numbers, size_t width) {
  std::string bytes(numbers.size() * width, '\0');
  for (int i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * width], &numbers[i], width);
  return bytes;
}

std::string RawFromFields(const onnx::TensorProto& proto, DType dtype) {
  if (dtype == DType::kFloat32 || dtype == DType::kComplex64) return Narrow(proto.float_data(), 4);
  if (dtype == DType::kFloat64 || dtype == DType::kComplex128) return Narrow(proto.double_data(), 8);
  if (dtype == DType::kInt64) return Narrow(proto.int64_data(), 8);
  if (dtype == DType::kUint32 || dtype == DType::kUint64) return Narrow(proto.uint64_data(), ElementSize(dtype));
  if (IsListedUnpacked(dtype)) return PackElements(dtype, Narrow(proto.int32_data(), 1));
  return Narrow(proto.int32_data(), ElementSize(dtype));
}

// Exporters write these for "any size", so two of them need not be equal.
bool IsPlaceholder(const std::string& name) {
  constexpr std::string_view kWords[] = {"", "*", "none", "null", "unk", "unknown", "dyn", "dynamic", "any"};
  int64_t number = 0;
  return name.find('?') != std::string::npos || absl::SimpleAtoi(name, &number) ||
         std::ranges::count(kWords, absl::AsciiStrToLower(name)) > 0;
}

Dim ReadDim(const onnx::TensorShapeProto::Dimension& dim, const DimReader& read_dim) {
  if (dim.has_dim_value()) return dim.dim_value() >= 0 ? Dim(dim.dim_value()) : Dim::Unknown();
  if (read_dim) return read_dim(dim.dim_param());
  return IsPlaceholder(dim.dim_param()) ? Dim::Unknown() : Dim::Symbol(dim.dim_param());
}

template <typename T, typename Repeated>
std::vector<T> ToVector(const Repeated& repeated) {
  return {repeated.begin(), repeated.end()};
}

}  // namespace

absl::StatusOr<Tensor> FromProto(const onnx::TensorProto& proto, ExternalData& external) {
  const DType dtype = DTypeFromNumber(proto.data_type()).value_or(DType::kUndefined);
  if (dtype == DType::kUndefined) return Invalid("its element type ", proto.data_type(), " is unknown");
  const Sizes sizes = ToVector<int64_t>(proto.dims());
  const std::optional<int64_t> count = CountElements(sizes);
  if (!count) return Invalid("its shape ", ToString(sizes), " is impossible");
  if (dtype == DType::kString) {
    if (proto.string_data_size() != *count)
      return Invalid("it has ", proto.string_data_size(), " strings, not ", *count);
    return Tensor::Of(sizes, ToVector<std::string>(proto.string_data()));
  }
  ExternalData::Slice raw;
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    ABSL_ASSIGN_OR_RETURN(raw, external.Find(proto, RawSize(dtype, *count)));
  } else {
    raw.file = InputFile::Holding(proto.has_raw_data() ? proto.raw_data() : RawFromFields(proto, dtype));
    raw.length = raw.file->size();
  }
  if (raw.length != RawSize(dtype, *count)) {
    return Invalid("it has ", raw.length, " bytes of data, but ", Name(dtype), ToString(sizes), " takes ",
                   RawSize(dtype, *count));
  }
  if (!IsPacked(dtype)) return raw.file->Elements(dtype, sizes, raw.offset);
  return Tensor::Lazy(dtype, sizes, [raw, dtype](int64_t first, absl::Span<char> out) {
    // Eight elements fill whole bytes.
    const int64_t lead = first % 8, count = lead + std::ssize(out);
    const std::string packed = raw.file->Read(raw.offset + RawSize(dtype, first - lead), RawSize(dtype, count));
    UnpackElements(dtype, {count}, packed).bytes().copy(out.data(), out.size(), lead);
  });
}

void WriteHeader(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.sizes().begin(), tensor.sizes().end());
}

void ToProto(const Tensor& tensor, onnx::TensorProto& proto) {
  WriteHeader(tensor, proto);
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) proto.add_string_data(text);
    return;
  }
  ForEachRawChunk(tensor, [raw = proto.mutable_raw_data()](std::string_view chunk) {
    raw->append(chunk);
    return true;
  });
}

Type FromProto(const onnx::TypeProto& proto, const DimReader& read_dim) {
  const bool is_optional = proto.has_optional_type();
  const onnx::TypeProto& present = is_optional ? proto.optional_type().elem_type() : proto;
  const bool is_sequence = present.has_sequence_type();
  const onnx::TypeProto::Tensor& tensor = (is_sequence ? present.sequence_type().elem_type() : present).tensor_type();
  Type type{DTypeFromNumber(tensor.elem_type()).value_or(DType::kUndefined)};
  if (type.dtype == DType::kUndefined) return {};
  if (is_sequence) type.container = Container::kSequence;
  if (is_optional) type.container = is_sequence ? Container::kOptionalSequence : Container::kOptionalTensor;
  if (tensor.has_shape()) {
    type.shape.emplace();
    for (const auto& dim : tensor.shape().dim()) type.shape->push_back(ReadDim(dim, read_dim));
  }
  return type;
}

void ToProto(const Type& type, onnx::TypeProto& proto, const DimWriter& write_dim) {
  proto.Clear();
  if (type.dtype == DType::kUndefined) return;
  onnx::TypeProto* inner = &proto;
  if (type.container == Container::kOptionalTensor || type.container == Container::kOptionalSequence) {
    inner = inner->mutable_optional_type()->mutable_elem_type();
  }
  if (type.container == Container::kSequence || type.container == Container::kOptionalSequence) {
    inner = inner->mutable_sequence_type()->mutable_elem_type();
  }
  inner->mutable_tensor_type()->set_elem_type(static_cast<int>(type.dtype));
  if (!type.shape) return;
  onnx::TensorShapeProto& shape = *inner->mutable_tensor_type()->mutable_shape();
  for (const Dim& dim : *type.shape) {
    onnx::TensorShapeProto::Dimension& written = *shape.add_dim();
    if (dim.is_static()) {
      written.set_dim_value(dim.value());
    } else if (std::string name = write_dim ? write_dim(dim) : (dim.is_named() ? dim.ToString() : ""); !name.empty()) {
      written.set_dim_param(std::move(name));
    }
  }
}

absl::StatusOr<Attribute> FromProto(const onnx::AttributeProto& proto, ExternalData& external) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return Attribute{proto.name(), proto.i()};
    case onnx::AttributeProto::FLOAT:
      return Attribute{proto.name(), proto.f()};
    case onnx::AttributeProto::STRING:
      return Attribute{proto.name(), proto.s()};
    case onnx::AttributeProto::INTS:
      return Attribute{proto.name(), ToVector<int64_t>(proto.ints())};
    case onnx::AttributeProto::FLOATS:
      return Attribute{proto.name(), ToVector<float>(proto.floats())};
    case onnx::AttributeProto::STRINGS:
      return Attribute{proto.name(), ToVector<std::string>(proto.strings())};
    case onnx::AttributeProto::TENSOR: {
      absl::StatusOr<Tensor> tensor = FromProto(proto.t(), external);
      if (!tensor.ok()) return WithContext(absl::StrCat("attribute ", Quoted(proto.name())), tensor.status());
      return Attribute{proto.name(), *std::move(tensor)};
    }
    case onnx::AttributeProto::SPARSE_TENSOR: {
      onnx::AttributeProto whole = proto;
      ABSL_RETURN_IF_ERROR(WithContext("sparse tensor", ReadSparse(*whole.mutable_sparse_tensor(), external)));
      return Attribute{proto.name(), SerializedAttribute{whole.SerializeAsString()}};
    }
    default:
      return Attribute{proto.name(), SerializedAttribute{proto.SerializeAsString()}};
  }
}

void ToProto(const Attribute& attribute, onnx::AttributeProto& proto) {
  const Attribute::Value& value = attribute.value;
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Assign(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
    proto.set_type(onnx::AttributeProto::FLOATS);
    proto.mutable_floats()->Assign(reals->begin(), reals->end());
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) {
    proto.set_type(onnx::AttributeProto::STRINGS);
    proto.mutable_strings()->Assign(texts->begin(), texts->end());
  } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
    proto.set_type(onnx::AttributeProto::TENSOR);
    ToProto(*tensor, *proto.mutable_t());
  } else if (!proto.ParseFromString(std::get<SerializedAttribute>(value).bytes)) {
    proto.Clear();
  }
  proto.set_name(attribute.name);
}

}  // namespace graphopt
