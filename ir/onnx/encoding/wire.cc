#include "ir/onnx/encoding/wire.h"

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

// Copies a message out of a file, and never reads its large raw data.
class Stripper {
 public:
  explicit Stripper(const InputFile& file) : file_(&file) {}

  // Appends the message that lies between `at` and `end` to `out`.
  bool Strip(int64_t at, int64_t end, Message kind, int depth, std::string& out) {
    // A tag and a number.
    constexpr int64_t kLongestHeader = 20;
    if (depth > kDeepestMessage) return false;
    onnx::TensorProto reference;
    while (at < end) {
      const std::string_view header = View(at, std::min(kLongestHeader, end - at));
      CodedInputStream in(reinterpret_cast<const uint8_t*>(header.data()), static_cast<int>(header.size()));
      const uint32_t tag = in.ReadTag();
      int length = 0;
      const bool delimited = WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
      if (delimited ? !in.ReadVarintSizeAsInt(&length) : !WireFormatLite::SkipField(&in, tag)) return false;
      const int64_t payload = at + in.CurrentPosition();
      if (length > end - payload) return false;
      const int field = WireFormatLite::GetTagFieldNumber(tag);
      const Edge* edge =
          std::ranges::find_if(kEdges, [&](const Edge& e) { return e.from == kind && e.field == field; });
      if (length >= kLargeTensorBytes && edge != std::end(kEdges)) {
        std::string inner;
        if (!Strip(payload, payload + length, edge->to, depth + 1, inner)) return false;
        out.append(FieldHeader(field, std::ssize(inner))).append(inner);
      } else if (length >= kLargeTensorBytes && kind == Message::kTensor &&
                 field == onnx::TensorProto::kRawDataFieldNumber) {
        SetExternal(reference, "", payload, length);
      } else {
        out.append(View(at, payload + length - at));
      }
      at = payload + length;
    }
    // The reference goes last, so that it overrides a data_location field that says "default".
    out.append(reference.SerializeAsString());
    return true;
  }

 private:
  // Valid until the next call.
  std::string_view View(int64_t offset, int64_t size) {
    constexpr int64_t kReadAhead = int64_t{16} << 10U;
    if (offset < start_ || offset + size > start_ + std::ssize(window_)) {
      window_ = file_->Read(offset, std::max(size, kReadAhead));
      start_ = offset;
    }
    return std::string_view(window_).substr(offset - start_, size);
  }

  const InputFile* file_;
  std::string window_;
  int64_t start_ = 0;
};

}  // namespace

bool ParseModelInPlace(const InputFile& file, onnx::ModelProto& model) {
  std::string stripped;
  if (file.size() == 0 || file.size() > std::numeric_limits<int>::max()) return false;
  if (!Stripper(file).Strip(0, file.size(), Message::kModel, 0, stripped)) return false;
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
