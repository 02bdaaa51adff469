#include "ir/onnx/export/text_printer.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "ir/onnx/opsets/unknown_ops.h"

namespace graphopt {
namespace {

using Entries = google::protobuf::RepeatedPtrField<onnx::StringStringEntryProto>;

template <typename Range, typename Spell>
std::string List(const Range& items, Spell spell, std::string_view separator = ", ") {
  return absl::StrJoin(items, separator, [&](std::string* out, const auto& item) { out->append(spell(item)); });
}

// The parser knows no escapes but these two.
std::string Text(std::string_view text) {
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

bool IsKeyword(std::string_view name) {
  for (int number = 1; DTypeFromNumber(number); ++number) {
    if (name == Name(*DTypeFromNumber(number))) return true;
  }
  return name == "seq" || name == "map" || name == "optional" || name == "sparse_tensor";
}

std::string Identifier(std::string_view name) {
  const bool plain = !name.empty() && !absl::ascii_isdigit(name[0]) && !IsKeyword(name) &&
                     std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  return plain ? std::string(name) : Text(name);
}

// The shortest spelling that reads back as the same float. The parser takes a subnormal one for an underflow unless it
// is spelled exactly.
template <typename T>
std::string Real(T value) {
  constexpr int kAllDigits = 770;
  char buffer[kAllDigits + 16];
  const std::to_chars_result end =
      std::fpclassify(value) == FP_SUBNORMAL
          ? std::to_chars(std::begin(buffer), std::end(buffer), value, std::chars_format::general, kAllDigits)
          : std::to_chars(std::begin(buffer), std::end(buffer), value);
  std::string text(buffer, end.ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string Pairs(const Entries& entries) {
  const auto spell = [](const auto& entry) { return absl::StrCat(Text(entry.key()), ": ", Text(entry.value())); };
  return absl::StrCat("[", List(entries, spell), "]");
}

std::string_view ElementType(int number) { return Name(DTypeFromNumber(number).value_or(DType::kUndefined)); }

std::string TypeText(const onnx::TypeProto& type) {
  if (type.has_sequence_type()) return absl::StrCat("seq(", TypeText(type.sequence_type().elem_type()), ")");
  if (type.has_optional_type()) return absl::StrCat("optional(", TypeText(type.optional_type().elem_type()), ")");
  if (type.has_map_type()) {
    return absl::StrCat("map(", ElementType(type.map_type().key_type()), ", ", TypeText(type.map_type().value_type()),
                        ")");
  }
  if (!type.has_tensor_type()) return "";
  const onnx::TypeProto::Tensor& tensor = type.tensor_type();
  const std::string dims = List(
      tensor.shape().dim(),
      [](const auto& dim) {
        if (dim.has_dim_value()) return absl::StrCat(dim.dim_value());
        return dim.dim_param().empty() ? "?" : Identifier(dim.dim_param());
      },
      ",");
  // A bare element type is a scalar, and empty brackets are an unknown rank.
  const bool is_scalar = tensor.has_shape() && dims.empty();
  return absl::StrCat(ElementType(tensor.elem_type()), is_scalar ? "" : absl::StrCat("[", dims, "]"));
}

std::string Declaration(const onnx::ValueInfoProto& info) {
  const std::string type = TypeText(info.type());
  return absl::StrCat(type, type.empty() ? "" : " ", Identifier(info.name()));
}

std::string TensorType(const onnx::TensorProto& tensor) {
  const std::string dims = tensor.dims().empty() ? "" : absl::StrCat("[", absl::StrJoin(tensor.dims(), ","), "]");
  return absl::StrCat(ElementType(tensor.data_type()), dims);
}

// Floats narrower than 32 bits are written as their bits, and types of 2 or 4 bits as packed bytes.
std::string TensorData(const onnx::TensorProto& proto) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return Pairs(proto.external_data());
  const DType dtype = *DTypeFromNumber(proto.data_type());
  const auto view = [&raw = proto.raw_data()](DType as) {
    return Tensor::Borrow(as, {std::ssize(raw) / ElementSize(as)}, raw.data());
  };
  std::string elements;
  if (dtype == DType::kString) {
    elements = List(proto.string_data(), Text);
  } else if (dtype == DType::kFloat32 || dtype == DType::kComplex64) {
    elements = List(view(DType::kFloat32).values<float>(), Real<float>);
  } else if (dtype == DType::kFloat64 || dtype == DType::kComplex128) {
    elements = List(view(DType::kFloat64).values<double>(), Real<double>);
  } else if (dtype == DType::kUint64) {
    elements = absl::StrJoin(view(dtype).values<uint64_t>(), ", ");
  } else if (IsListedUnpacked(dtype)) {
    const Tensor codes = UnpackElements(dtype, {proto.dims().begin(), proto.dims().end()}, proto.raw_data());
    elements = List(codes.bytes(), [](char code) { return absl::StrCat(int{code}); });
  } else {
    const DType bits = BitWidth(dtype) == 16 ? DType::kUint16 : DType::kUint8;
    elements = absl::StrJoin(view(IsFloat(dtype) || BitWidth(dtype) < 8 ? bits : dtype).ToInts(), ", ");
  }
  return absl::StrCat("{", elements, "}");
}

class Printer {
 public:
  explicit Printer(const ExportedModel& model) : model_(&model) {}

  std::string Print() && {
    const onnx::ModelProto& proto = *model_->proto;
    const auto opset = [](const auto& one) { return absl::StrCat(Text(one.domain()), ": ", one.version()); };
    Append("<\n  ir_version: ", proto.ir_version(), ",\n  opset_import: [", List(proto.opset_import(), opset), "]");
    const std::pair<std::string_view, std::string_view> texts[] = {{"producer_name", proto.producer_name()},
                                                                   {"producer_version", proto.producer_version()},
                                                                   {"domain", proto.domain()},
                                                                   {"doc_string", proto.doc_string()}};
    for (const auto& [key, text] : texts) {
      if (!text.empty()) Append(",\n  ", key, ": ", Text(text));
    }
    if (proto.model_version() != 0) Append(",\n  model_version: ", proto.model_version());
    if (!proto.metadata_props().empty()) Append(",\n  metadata_props: ", Pairs(proto.metadata_props()));
    Append("\n>\n");
    PrintGraph(proto.graph(), "");
    Append("\n");
    return std::move(text_);
  }

 private:
  template <typename... Parts>
  void Append(const Parts&... parts) {
    absl::StrAppend(&text_, parts...);
  }

  void PrintGraph(const onnx::GraphProto& graph, const std::string& indent) {
    Append(Identifier(graph.name().empty() ? "main" : graph.name()), " (", List(graph.input(), Declaration), ") => (",
           List(graph.output(), Declaration), ")\n");
    std::vector<std::string> entries;
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      entries.push_back(absl::StrCat(TensorType(tensor), " ", Identifier(tensor.name()), " = ", TensorData(tensor)));
    }
    DeclareOpaqueResults(graph, entries);
    if (!entries.empty()) {
      Append(indent, "<\n  ", indent, absl::StrJoin(entries, ",\n  " + indent), "\n", indent, ">\n");
    }
    Append(indent, "{\n");
    for (const onnx::NodeProto& node : graph.node()) PrintNode(node, indent + "  ");
    Append(indent, "}");
  }

  // Inference finds every other type again.
  void DeclareOpaqueResults(const onnx::GraphProto& graph, std::vector<std::string>& entries) const {
    HashMap<std::string_view, const onnx::ValueInfoProto*> infos;
    for (const onnx::ValueInfoProto& info : graph.value_info()) infos[info.name()] = &info;
    for (const onnx::NodeProto& node : graph.node()) {
      const auto found = model_->nodes.find(&node);
      if (node.domain().empty() && (found == model_->nodes.end() || !IsUnknown(found->second->op()))) continue;
      for (const std::string& name : node.output()) {
        if (infos.contains(name)) entries.push_back(Declaration(*infos[name]));
      }
    }
  }

  void PrintNode(const onnx::NodeProto& node, const std::string& indent) {
    Append(indent, node.name().empty() ? "" : absl::StrCat("[", Identifier(node.name()), "] "),
           List(node.output(), Identifier), " = ", node.domain(), node.domain().empty() ? "" : ".", node.op_type());
    for (int i = 0; i < node.attribute_size(); ++i) {
      Append(i == 0 ? " <" : ", ");
      PrintAttribute(node.attribute(i), indent);
    }
    Append(node.attribute().empty() ? "" : ">", " (", List(node.input(), Identifier), ")");
    if (const auto found = model_->nodes.find(&node); found != model_->nodes.end()) PrintComment(*found->second);
    Append("\n");
  }

  void PrintComment(const Node& node) {
    std::string comment = List(node.results(), [](const Value* value) {
      const Type& type = value->type();
      const StridedLayout* strided = value->strided_layout();
      return absl::StrCat(
          type.ToString(), type.contents ? " = " + ToString(*type.contents) : "",
          value->layout().empty() ? "" : " in layout " + ToString(value->layout()),
          strided ? " with strides " + ToString(strided->strides) + " from " + strided->offset.ToString() : "");
    });
    if (const Operator* kernel = node.op().kernel()) {
      absl::StrAppend(&comment, "; on kernel ", kernel->name());
      for (const auto& [name, value] : kernel->attributes()) {
        if (const auto* sizes = std::get_if<Sizes>(&value))
          absl::StrAppend(&comment, ", ", name, " ", ToString(*sizes));
      }
    }
    if (!node.origin().rule.empty()) {
      absl::StrAppend(&comment, "; by ", node.origin().rule, " from ", List(node.origin().sources, Quoted));
    }
    std::ranges::replace_if(comment, absl::ascii_iscntrl, ' ');
    Append("  # ", comment);
  }

  void PrintAttribute(const onnx::AttributeProto& attribute, const std::string& indent) {
    // An empty list does not show its type.
    const auto list = [&](std::string_view type, const std::string& items) {
      Append(items.empty() ? type : "", " = [", items, "]");
    };
    Append(attribute.name());
    switch (attribute.type()) {
      case onnx::AttributeProto::INT:
        return Append(" = ", attribute.i());
      case onnx::AttributeProto::FLOAT:
        return Append(" = ", Real(attribute.f()));
      case onnx::AttributeProto::STRING:
        return Append(" = ", Text(attribute.s()));
      case onnx::AttributeProto::INTS:
        return list(": ints", absl::StrJoin(attribute.ints(), ", "));
      case onnx::AttributeProto::FLOATS:
        return list(": floats", List(attribute.floats(), Real<float>));
      case onnx::AttributeProto::STRINGS:
        return list(": strings", List(attribute.strings(), Text));
      case onnx::AttributeProto::TENSOR:
        return Append(" = ", TensorType(attribute.t()), " ", TensorData(attribute.t()));
      case onnx::AttributeProto::TYPE_PROTO:
        return Append(": type_proto = ", TypeText(attribute.tp()));
      case onnx::AttributeProto::GRAPH:
        Append(" = ");
        return PrintGraph(attribute.g(), indent);
      default:
        return Append(" = ", Text("a value that has no text form"));
    }
  }

  const ExportedModel* model_;
  std::string text_;
};

}  // namespace

std::string PrintText(const ExportedModel& model) { return Printer(model).Print(); }

}  // namespace graphopt
