#include "ir/onnx/wire.h"

#include <algorithm>
#include <limits>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "graphopt/ir/limits.h"

namespace graphopt {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

enum class Message : uint8_t { kModel, kGraph, kNode, kAttribute, kTensor };

// The fields on the way from a model to its tensors.
struct Edge {
  Message from;
  int field;
  Message to;
};
constexpr Edge kEdges[] = {
    {Message::kModel, onnx::ModelProto::kGraphFieldNumber, Message::kGraph},
    {Message::kGraph, onnx::GraphProto::kInitializerFieldNumber, Message::kTensor},
    {Message::kGraph, onnx::GraphProto::kNodeFieldNumber, Message::kNode},
    {Message::kNode, onnx::NodeProto::kAttributeFieldNumber, Message::kAttribute},
    {Message::kAttribute, onnx::AttributeProto::kTFieldNumber, Message::kTensor},
    {Message::kAttribute, onnx::AttributeProto::kGFieldNumber, Message::kGraph},
};

// A body is a graph in an attribute of a node.
constexpr int kDeepestMessage = 3 * ModelLimits::kMostNesting + 16;

// Appends `message` to `out` without its large raw data.
bool Strip(std::string_view message, Message kind, std::string_view file, int depth, std::string& out) {
  if (depth > kDeepestMessage) return false;
  CodedInputStream in(reinterpret_cast<const uint8_t*>(message.data()), static_cast<int>(message.size()));
  while (!in.ExpectAtEnd()) {
    const int start = in.CurrentPosition();
    const uint32_t tag = in.ReadTag();
    int length = 0;
    const bool delimited = WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    if (delimited ? !in.ReadVarintSizeAsInt(&length) || !in.Skip(length) : !WireFormatLite::SkipField(&in, tag)) {
      return false;
    }
    const int field = WireFormatLite::GetTagFieldNumber(tag);
    const std::string_view payload = message.substr(in.CurrentPosition() - length, length);
    const Edge* edge = std::ranges::find_if(kEdges, [&](const Edge& e) { return e.from == kind && e.field == field; });
    if (length >= kLargeTensorBytes && edge != std::end(kEdges)) {
      std::string inner;
      if (!Strip(payload, edge->to, file, depth + 1, inner)) return false;
      out.append(FieldHeader(field, std::ssize(inner))).append(inner);
    } else if (length >= kLargeTensorBytes && kind == Message::kTensor &&
               field == onnx::TensorProto::kRawDataFieldNumber) {
      // The reference goes last, so that it overrides a data_location field that says "default".
      const std::string_view rest = message.substr(in.CurrentPosition());
      onnx::TensorProto reference;
      SetExternal(reference, "", payload.data() - file.data(), length);
      out.append(rest).append(reference.SerializeAsString());
      return true;
    } else {
      out.append(message.substr(start, in.CurrentPosition() - start));
    }
    if (in.CurrentPosition() == std::ssize(message)) break;
  }
  return true;
}

}  // namespace

bool ParseModelInPlace(std::string_view bytes, onnx::ModelProto& model) {
  std::string stripped;
  if (bytes.empty() || bytes.size() > std::numeric_limits<int>::max()) return false;
  if (!Strip(bytes, Message::kModel, bytes, 0, stripped)) return false;
  CodedInputStream in(reinterpret_cast<const uint8_t*>(stripped.data()), static_cast<int>(stripped.size()));
  in.SetRecursionLimit(kDeepestMessage);
  return model.ParseFromCodedStream(&in) && in.ConsumedEntireMessage();
}

std::string FieldHeader(int number, int64_t length) {
  uint8_t header[16];
  uint8_t* end = WireFormatLite::WriteTagToArray(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED, header);
  return {header, CodedOutputStream::WriteVarint64ToArray(length, end)};
}

void SetExternal(onnx::TensorProto& proto, const std::string& location, int64_t offset, int64_t length) {
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  const std::pair<const char*, std::string> entries[] = {
      {"location", location}, {"offset", std::to_string(offset)}, {"length", std::to_string(length)}};
  for (const auto& [key, value] : entries) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

}  // namespace graphopt
