#include "ir/onnx/encoding/datum_file.h"

#include "ir/onnx/encoding/protos.h"
#include "ir/support/files.h"
#include "onnx/onnx-data.pb.h"

namespace graphopt {
namespace {

absl::StatusOr<Datum> Read(const onnx::TensorProto& proto, DType /*expected*/) {
  ExternalData none;
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, FromProto(proto, none));
  return tensor;
}

absl::StatusOr<Datum> Read(const onnx::SequenceProto& proto, DType expected) {
  Sequence sequence{expected};
  for (const onnx::TensorProto& element : proto.tensor_values()) {
    ABSL_ASSIGN_OR_RETURN(const Datum tensor, Read(element, expected));
    sequence.tensors.push_back(std::get<Tensor>(tensor));
    if (sequence.tensors.back().dtype() != expected) return Invalid("its tensors must be ", Name(expected));
  }
  return sequence;
}

absl::StatusOr<Datum> Read(const onnx::OptionalProto& proto, DType expected) {
  if (proto.has_tensor_value()) return Read(proto.tensor_value(), expected);
  return proto.has_sequence_value() ? Read(proto.sequence_value(), expected) : Datum();
}

template <typename Proto>
absl::StatusOr<NamedDatum> Parse(std::string_view bytes, DType expected) {
  Proto proto;
  if (!proto.ParseFromString(bytes)) return Invalid("this is no serialized ", proto.GetTypeName());
  ABSL_ASSIGN_OR_RETURN(Datum datum, Read(proto, expected));
  return NamedDatum{proto.name(), std::move(datum)};
}

void Write(const Sequence& sequence, onnx::SequenceProto& proto) {
  proto.set_elem_type(onnx::SequenceProto::TENSOR);
  for (const Tensor& tensor : sequence.tensors) ToProto(tensor, *proto.add_tensor_values());
}

template <typename Proto>
absl::Status WriteNamed(const std::filesystem::path& path, const std::string& name, Proto& proto) {
  proto.set_name(name);
  if (proto.ByteSizeLong() > INT32_MAX) return Unsupported(Quoted(name), " is over 2 GiB, the limit of a .pb file");
  return WriteFile(path, proto.SerializeAsString());
}

bool IsOptional(const Type& type) {
  return type.container == Container::kOptionalTensor || type.container == Container::kOptionalSequence;
}

// An optional may also be given as the tensor that it holds. Taken for an optional, that has fields that are unknown
// or of other kinds of value.
bool HoldsOptional(std::string_view bytes) {
  onnx::OptionalProto proto;
  return proto.ParseFromString(bytes) && proto.unknown_fields().empty() && !proto.has_sparse_tensor_value() &&
         !proto.has_map_value() && !proto.has_optional_value();
}

}  // namespace

absl::StatusOr<NamedDatum> ReadDatumFile(const std::filesystem::path& path, const Type& expected) {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes bytes, ReadFile(path));
  auto* parse = expected.container == Container::kSequence ? Parse<onnx::SequenceProto> : Parse<onnx::TensorProto>;
  absl::StatusOr<NamedDatum> named =
      (IsOptional(expected) && HoldsOptional(bytes.view) ? Parse<onnx::OptionalProto> : parse)(bytes.view,
                                                                                               expected.dtype);
  if (!named.ok()) return WithContext(Quoted(path.string()), named.status());
  return named;
}

absl::Status WriteDatumFile(const std::filesystem::path& path, const NamedDatum& named, const Type& type) {
  onnx::OptionalProto optional;
  optional.set_elem_type(onnx::OptionalProto::UNDEFINED);
  if (const auto* tensor = std::get_if<Tensor>(&named.datum)) {
    optional.set_elem_type(onnx::OptionalProto::TENSOR);
    ToProto(*tensor, *optional.mutable_tensor_value());
    if (!IsOptional(type)) return WriteNamed(path, named.name, *optional.mutable_tensor_value());
  } else if (const auto* sequence = std::get_if<Sequence>(&named.datum)) {
    optional.set_elem_type(onnx::OptionalProto::SEQUENCE);
    Write(*sequence, *optional.mutable_sequence_value());
    if (!IsOptional(type)) return WriteNamed(path, named.name, *optional.mutable_sequence_value());
  }
  return WriteNamed(path, named.name, optional);
}

}  // namespace graphopt
