// Protobuf's wire format, used directly so that large weights are never copied into a message.
#pragma once

#include <string>
#include <string_view>

#include "ir/support/input_file.h"
#include "onnx/onnx_pb.h"

namespace graphopt {

// Tensors of at least this many bytes are left in place when read, and streamed when written.
inline constexpr int64_t kLargeTensorBytes = 1024;

// Parses a model, except that the raw data of each large tensor becomes external data with an empty location, at its
// offset in `file`.
bool ParseModelInPlace(const InputFile& file, onnx::ModelProto& model);

// What comes before the `length` bytes of a string or message in field `number`.
std::string FieldHeader(int number, int64_t length);

// Makes `proto` refer to bytes outside it.
void SetExternal(onnx::TensorProto& proto, const std::string& location, int64_t offset, int64_t length);

}  // namespace graphopt
