// Teaches libFuzzer the structure of a model. Few changes to its bytes would get past the parser.
#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "onnx/defs/schema.h"
#include "onnx/onnx_pb.h"
#include "tests/fuzz/dice.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);  // NOLINT

namespace graphopt::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
constexpr int64_t kEdges[] = {kMost,     kMost - 1, -kMost,    -kMost - 1,   kMost / 2 + 1, INT32_MAX,
                              INT32_MIN, 1LL << 31, 1LL << 32, -(1LL << 32), 1LL << 40,     1 << 16};
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kFloats[] = {0, -0.0F, 0.5, 1, -1, 2, 1e-30F, 1e10F, -1e30F, kInfinity, -kInfinity, NAN};
constexpr const char* kWords[] = {"",         "..",      "/",          "SAME_UPPER", "SAME_LOWER",    "VALID",
                                  "reflect",  "edge",    "wrap",       "linear",     "cubic",         "nearest",
                                  "add",      "mul",     "max",        "reverse",    "bidirectional", "align_corners",
                                  "graphopt", "...i,i.", "ai.onnx.ml", "\"\n\\\xFF"};

class Mutator {
 public:
  Mutator(onnx::ModelProto& model, unsigned seed) : model_(&model), dice_(seed) {}

  void Mutate() {
    do {
      messages_.clear();
      Collect(*model_);
      switch (Below(12)) {
        case 0:
          ChangeOp();
          break;
        case 1:
        case 2:
          AddAttribute();
          break;
        case 3:
          FreezeInput();
          break;
        case 4:
          ChangeTypeEverywhere();
          break;
        case 5:
        case 6:
          ChangeSizeEverywhere();
          break;
        case 7:
          if (auto* tensor = Any<onnx::TensorProto>()) Refill(*tensor);
          break;
        default:
          ChangeField(*messages_[Below(std::ssize(messages_))]);
      }
    } while (Below(3) == 0);
  }

 private:
  int Below(int64_t count) { return static_cast<int>(dice_.Between(0, count - 1)); }
  int64_t Integer() { return Below(5) == 0 ? dice_.From(kEdges) : Below(9) - 3; }
  float Float() { return dice_.From(kFloats); }

  std::string Text(std::string old) {
    if (Below(3) == 0) return dice_.From(kWords);
    if (const auto* node = Any<onnx::NodeProto>(); node && Below(2) == 0) {
      const auto& names = Below(2) == 0 ? node->input() : node->output();
      if (!names.empty()) return names[Below(names.size())];
    }
    const size_t size = old.size();
    old.resize(size + 8);
    old.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(old.data()), size, old.size()));
    return old;
  }

  void Collect(Message& message) {
    messages_.push_back(&message);
    const auto& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      if (!field->message_type()) continue;
      if (!field->is_repeated()) Collect(*reflection.MutableMessage(&message, field));
      for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
        Collect(*reflection.MutableRepeatedMessage(&message, field, i));
      }
    }
  }

  template <typename T>
  std::vector<T*> All() const {
    std::vector<T*> found;
    for (Message* message : messages_) {
      if (message->GetDescriptor() == T::descriptor()) found.push_back(static_cast<T*>(message));
    }
    return found;
  }
  template <typename T>
  T* Any() {
    const std::vector<T*> all = All<T>();
    return all.empty() ? nullptr : all[Below(std::ssize(all))];
  }

  // Mostly one that is set.
  void ChangeField(Message& message) {
    const auto& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    const auto& type = *message.GetDescriptor();
    const FieldDescriptor* field =
        fields.empty() || Below(8) == 0 ? type.field(Below(type.field_count())) : fields[Below(std::ssize(fields))];
    if (!field->is_repeated()) return Below(8) == 0 ? reflection.ClearField(&message, field) : Set(message, field);
    // A new element is added, and may then take the place of another.
    const int count = reflection.FieldSize(message, field);
    const int way = count == 0 ? 0 : Below(4);
    if (way < 2) Add(message, field);
    const int last = reflection.FieldSize(message, field) - 1;
    if (last < 0) return;
    if (way > 0) reflection.SwapElements(&message, field, Below(last + 1), last);
    if (way % 2 == 1) reflection.RemoveLast(&message, field);
  }

  void Set(Message& message, const FieldDescriptor* field) {
    const auto& reflection = *message.GetReflection();
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT64:
        return reflection.SetInt64(&message, field, Below(4) == 0 ? Below(30) : Integer());
      case FieldDescriptor::CPPTYPE_INT32:
        return reflection.SetInt32(&message, field, Below(29) - 1);
      case FieldDescriptor::CPPTYPE_FLOAT:
        return reflection.SetFloat(&message, field, Float());
      case FieldDescriptor::CPPTYPE_STRING:
        return reflection.SetString(&message, field, Text(reflection.GetString(message, field)));
      case FieldDescriptor::CPPTYPE_ENUM:
        return reflection.SetEnum(&message, field, field->enum_type()->value(Below(field->enum_type()->value_count())));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return FillFromAnother(message, field);
      default:
        return;
    }
  }

  void Add(Message& message, const FieldDescriptor* field) {
    const auto& reflection = *message.GetReflection();
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT64:
        return reflection.AddInt64(&message, field, Integer());
      case FieldDescriptor::CPPTYPE_INT32:
        return reflection.AddInt32(&message, field, static_cast<int32_t>(Integer()));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return reflection.AddFloat(&message, field, Float());
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return reflection.AddDouble(&message, field, Float());
      case FieldDescriptor::CPPTYPE_STRING:
        return reflection.AddString(&message, field, Text(""));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return FillFromAnother(message, field);
      default:
        return;
    }
  }

  void FillFromAnother(Message& message, const FieldDescriptor* field) {
    std::ranges::rotate(messages_, messages_.begin() + Below(std::ssize(messages_)));
    const auto other = std::ranges::find(messages_, field->message_type(), &Message::GetDescriptor);
    // Through bytes, since one may lie within the other, or in the member of a oneof that gives way.
    const std::string bytes = other == messages_.end() ? "" : (*other)->SerializeAsString();
    messages_.clear();
    const auto& reflection = *message.GetReflection();
    Message* target =
        field->is_repeated() ? reflection.AddMessage(&message, field) : reflection.MutableMessage(&message, field);
    std::ignore = target->ParseFromString(bytes);
  }

  void ChangeOp() {
    static const std::vector<onnx::OpSchema> kSchemas = onnx::OpSchemaRegistry::get_all_schemas();
    auto* node = Any<onnx::NodeProto>();
    if (!node) return;
    const onnx::OpSchema& schema = kSchemas[Below(std::ssize(kSchemas))];
    node->set_op_type(schema.Name());
    node->clear_attribute();
    while (node->input_size() > schema.max_input()) node->mutable_input()->RemoveLast();
    while (node->input_size() < schema.min_input()) node->add_input(node->input().empty() ? "" : node->input(0));
    for (const auto& [name, attribute] : schema.attributes()) {
      if (attribute.required) SetAttribute(*node, attribute);
    }
  }

  void AddAttribute() {
    auto* node = Any<onnx::NodeProto>();
    if (!node || model_->opset_import().empty()) return;
    const auto* schema =
        onnx::OpSchemaRegistry::Schema(node->op_type(), static_cast<int>(model_->opset_import(0).version()));
    if (!schema || schema->attributes().empty()) return;
    SetAttribute(*node, std::next(schema->attributes().begin(), Below(std::ssize(schema->attributes())))->second);
  }

  void SetAttribute(onnx::NodeProto& node, const onnx::OpSchema::Attribute& wanted) {
    const auto old = std::ranges::find(*node.mutable_attribute(), wanted.name, &onnx::AttributeProto::name);
    onnx::AttributeProto& attribute = old == node.mutable_attribute()->end() ? *node.add_attribute() : *old;
    attribute.set_name(wanted.name);
    attribute.set_type(wanted.type);
    if (wanted.type == onnx::AttributeProto::INT) attribute.set_i(Integer());
    if (wanted.type == onnx::AttributeProto::FLOAT) attribute.set_f(Float());
    if (wanted.type == onnx::AttributeProto::STRING) attribute.set_s(dice_.From(kWords));
    if (wanted.type == onnx::AttributeProto::FLOATS) attribute.add_floats(Float());
    if (wanted.type == onnx::AttributeProto::STRINGS) attribute.add_strings(dice_.From(kWords));
    if (wanted.type != onnx::AttributeProto::INTS) return;
    if (attribute.ints().empty()) attribute.mutable_ints()->resize(1 << Below(3), 1);
    attribute.set_ints(Below(attribute.ints_size()), Integer());
  }

  // Gives it as many elements as its dims ask for, and changes one.
  void Refill(onnx::TensorProto& tensor) {
    if (tensor.dims_size() > 0 && Below(3) == 0) tensor.set_dims(Below(tensor.dims_size()), Below(5));
    if (Below(8) == 0) tensor.add_dims(1);
    if (Below(8) == 0) tensor.clear_dims();
    double count = 1;
    for (const int64_t size : tensor.dims()) count *= static_cast<double>(size);
    if (!(count >= 0 && count <= 512)) return;
    const auto fill = [&](auto& values, auto value) {
      values.resize(static_cast<int>(count), 1);
      if (count > 0) values[Below(values.size())] = value;
    };
    tensor.clear_raw_data();
    if (tensor.data_type() == onnx::TensorProto::FLOAT) return fill(*tensor.mutable_float_data(), Float());
    if (tensor.data_type() == onnx::TensorProto::DOUBLE) return fill(*tensor.mutable_double_data(), Float());
    if (tensor.data_type() == onnx::TensorProto::INT64) return fill(*tensor.mutable_int64_data(), Integer());
    fill(*tensor.mutable_int32_data(), static_cast<int32_t>(Integer()));
  }

  // An input becomes a constant, or the reverse.
  void FreezeInput() {
    onnx::GraphProto& graph = *model_->mutable_graph();
    if (graph.initializer_size() > 0 && Below(3) == 0) {
      const int index = Below(graph.initializer_size());
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(graph.initializer(index).name());
      onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
      type.set_elem_type(graph.initializer(index).data_type());
      onnx::TensorShapeProto& shape = *type.mutable_shape();
      for (const int64_t size : graph.initializer(index).dims()) shape.add_dim()->set_dim_value(size);
      graph.mutable_initializer()->DeleteSubrange(index, 1);
    } else if (graph.input_size() > 0) {
      const int index = Below(graph.input_size());
      const onnx::TypeProto::Tensor& type = graph.input(index).type().tensor_type();
      onnx::TensorProto& tensor = *graph.add_initializer();
      tensor.set_name(graph.input(index).name());
      tensor.set_data_type(type.elem_type());
      for (const auto& dim : type.shape().dim()) tensor.add_dims(dim.dim_value());
      Refill(tensor);
      graph.mutable_input()->DeleteSubrange(index, 1);
    }
  }

  void ChangeTypeEverywhere() {
    const auto* chosen = Any<onnx::TypeProto::Tensor>();
    const int from = chosen ? chosen->elem_type() : 0;
    const int to = Below(3) == 0 ? 1 + Below(26) : 1 + Below(11);
    for (auto* type : All<onnx::TypeProto::Tensor>()) {
      if (type->elem_type() == from) type->set_elem_type(to);
    }
  }

  void ChangeSizeEverywhere() {
    const auto* chosen = Any<onnx::TensorShapeProto::Dimension>();
    const int64_t from = chosen ? chosen->dim_value() : 0;
    const int64_t to = Below(6) == 0 ? dice_.From(kEdges) : Below(Below(4) == 0 ? 40 : 3);
    const bool is_dynamic = Below(3) == 0;
    for (auto* dim : All<onnx::TensorShapeProto::Dimension>()) {
      if (dim->dim_value() == from) is_dynamic ? dim->set_dim_param(absl::StrCat("n", from)) : dim->set_dim_value(to);
    }
  }

  onnx::ModelProto* model_;
  Dice dice_;
  std::vector<Message*> messages_;
};

// `second` reads the first output of `first` in place of its own first input.
void Chain(onnx::GraphProto& first, onnx::GraphProto second, const std::string& suffix) {
  if (first.output().empty() || second.input().empty()) return;
  const std::string joint = second.input(0).name();
  const auto rename = [&](std::string& name) {
    if (!name.empty()) name = name == joint ? first.output(0).name() : name + suffix;
  };
  second.mutable_input()->DeleteSubrange(0, 1);
  for (onnx::NodeProto& node : *second.mutable_node()) {
    std::ranges::for_each(*node.mutable_input(), rename);
    std::ranges::for_each(*node.mutable_output(), rename);
  }
  for (auto& input : *second.mutable_input()) rename(*input.mutable_name());
  for (auto& tensor : *second.mutable_initializer()) rename(*tensor.mutable_name());
  for (auto& output : *second.mutable_output()) rename(*output.mutable_name());
  first.clear_output();
  first.MergeFrom(second);
}

// 0 if it does not fit.
size_t Write(const onnx::ModelProto& model, uint8_t* data, size_t max_size) {
  return model.SerializeToArray(data, static_cast<int>(max_size)) ? model.ByteSizeLong() : 0;
}

}  // namespace
}  // namespace graphopt::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  onnx::ModelProto model;
  if (seed % 10 == 0 || !model.ParseFromArray(data, static_cast<int>(size))) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  graphopt::fuzz::Mutator(model, seed).Mutate();
  return graphopt::fuzz::Write(model, data, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first_data, size_t first_size, const uint8_t* second_data,
                                            size_t second_size, uint8_t* data, size_t max_size, unsigned seed) {
  onnx::ModelProto first, second;
  // A crossing seldom passes type inference, so most calls leave the turn to the mutator.
  if (seed % 8 != 0 || !first.ParseFromArray(first_data, static_cast<int>(first_size)) ||
      !second.ParseFromArray(second_data, static_cast<int>(second_size))) {
    return 0;
  }
  graphopt::fuzz::Chain(*first.mutable_graph(), second.graph(), absl::StrCat("_", seed % 1000));
  return graphopt::fuzz::Write(first, data, max_size);
}
// NOLINTEND(readability-identifier-naming)
