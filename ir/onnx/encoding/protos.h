// Converts tensors, types and attributes to and from ONNX's messages.
#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "graphopt/ir/attribute.h"
#include "ir/onnx/encoding/packing.h"
#include "ir/support/input_file.h"
#include "onnx/onnx_pb.h"

namespace graphopt {

// Finds the bytes of tensors that are stored outside their message.
class ExternalData {
 public:
  struct Slice {
    std::shared_ptr<const InputFile> file;
    int64_t offset = 0;
    int64_t length = 0;
  };

  // For a model that has no file, and so no external data.
  ExternalData() = default;
  // An empty location stands for `model` itself; see ParseModelInPlace.
  ExternalData(std::shared_ptr<const InputFile> model, std::optional<std::filesystem::path> model_path);

  // `expected_length` applies if the message gives none.
  absl::StatusOr<Slice> Find(const onnx::TensorProto& proto, int64_t expected_length);

 private:
  absl::StatusOr<std::shared_ptr<const InputFile>> Open(const std::string& location) const;

  std::optional<std::filesystem::path> model_path_;
  std::map<std::string, std::shared_ptr<const InputFile>> files_;
};

absl::StatusOr<Tensor> FromProto(const onnx::TensorProto& proto, ExternalData& external);
// The type and the shape alone.
void WriteHeader(const Tensor& tensor, onnx::TensorProto& proto);
void ToProto(const Tensor& tensor, onnx::TensorProto& proto);

// By default a named dim is that symbol, unless the name is a placeholder such as "?".
using DimReader = std::function<Dim(const std::string& name)>;
// An empty name leaves the dim blank. By default, dims are spelled out if they are named.
using DimWriter = std::function<std::string(const Dim& dim)>;

// A type that Type cannot express, such as a map, is unknown.
Type FromProto(const onnx::TypeProto& proto, const DimReader& read_dim = nullptr);
void ToProto(const Type& type, onnx::TypeProto& proto, const DimWriter& write_dim = nullptr);

// Not for a graph.
absl::StatusOr<Attribute> FromProto(const onnx::AttributeProto& proto, ExternalData& external);
void ToProto(const Attribute& attribute, onnx::AttributeProto& proto);

// ONNX spells its default domain in two ways.
inline std::string CanonicalDomain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

}  // namespace graphopt
