#include "ir/onnx/import/function_text.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "graphopt/ir/model.h"
#include "ir/onnx/encoding/protos.h"
#include "ir/onnx/import/nesting.h"
#include "ir/onnx/opsets/conformance.h"
#include "onnx/defs/data_type_utils.h"
#include "onnx/defs/parser.h"
#include "onnx/defs/schema.h"

namespace graphopt {
namespace {

using Kind = onnx::AttributeProto::AttributeType;

std::string Spelling(Kind kind) {
  return kind == onnx::AttributeProto::UNDEFINED ? "" : onnx::AttributeTypeNameMap::ToString(kind);
}

// People write 1 for 1.0.
void Widen(onnx::AttributeProto& attribute, Kind wanted) {
  if (attribute.type() == onnx::AttributeProto::INT && wanted == onnx::AttributeProto::FLOAT) {
    attribute.set_f(static_cast<float>(attribute.i()));
    attribute.set_type(wanted);
  } else if (attribute.type() == onnx::AttributeProto::INTS && wanted == onnx::AttributeProto::FLOATS) {
    for (const int64_t value : attribute.ints()) attribute.add_floats(static_cast<float>(value));
    attribute.set_type(wanted);
  }
}

// Also gives each reference the kind of its attribute.
absl::Status Conform(const onnx::OpSchema& schema, onnx::NodeProto& node, int version, bool is_partial) {
  const std::string op = absl::StrCat(node.op_type(), " in opset ", version);
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    const auto declared = schema.attributes().find(attribute.name());
    if (declared == schema.attributes().end()) {
      std::set<std::string> names;
      for (const auto& [name, other] : schema.attributes()) names.insert(name);
      return Invalid(op, " has no attribute ", Quoted(attribute.name()), "; it has ",
                     names.empty() ? "none" : absl::StrJoin(names, ", "));
    }
    const Kind wanted = declared->second.type;
    if (attribute.type() == onnx::AttributeProto::UNDEFINED) attribute.set_type(wanted);
    Widen(attribute, wanted);
    if (attribute.type() != wanted) {
      return Invalid("the attribute ", attribute.name(), " of ", node.op_type(), " must be ", Spelling(wanted),
                     ", not ", Spelling(attribute.type()));
    }
  }
  for (const auto& [name, declared] : schema.attributes()) {
    if (declared.required && !is_partial &&
        std::ranges::none_of(node.attribute(), [&](const auto& one) { return one.name() == name; })) {
      return Invalid(op, " needs the attribute ", name);
    }
  }
  if (node.input_size() < schema.min_input() || node.input_size() > schema.max_input()) {
    return Invalid(op, " cannot have ", node.input_size(), node.input_size() == 1 ? " operand" : " operands");
  }
  if (node.output_size() < schema.min_output() || node.output_size() > schema.max_output()) {
    return Invalid(op, " cannot have ", node.output_size(), node.output_size() == 1 ? " result" : " results");
  }
  for (int i = 0; i < std::min<int64_t>(node.input_size(), std::ssize(schema.inputs())); ++i) {
    if (node.input(i).empty() && schema.inputs()[i].GetOption() != onnx::OpSchema::Optional) {
      return Invalid(op, " needs its operand ", schema.inputs()[i].GetName());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TextNode> ReadNode(onnx::NodeProto proto, int line, int version, bool allows_other_attributes = false) {
  TextNode node{line, CanonicalDomain(proto.domain()), proto.op_type(), version};
  auto& attributes = *proto.mutable_attribute();
  const auto wildcard = std::ranges::find_if(attributes, [](const auto& attribute) { return attribute.name() == "_"; });
  if (wildcard != attributes.end()) {
    if (!wildcard->has_ref_attr_name()) return Invalid("the other attributes need a variable, as in _ = @others");
    node.others_variable = wildcard->ref_attr_name();
    attributes.erase(wildcard);
  }
  node.allows_other_attributes = allows_other_attributes || !node.others_variable.empty();
  if (node.op.empty()) return Invalid("expected the name of an op after the =");
  if (const onnx::OpSchema* schema = FindSchema(node.domain, node.op, version)) {
    ABSL_RETURN_IF_ERROR(Conform(*schema, proto, version, node.allows_other_attributes));
  } else if (node.domain.empty()) {
    return Invalid("opset ", version, " of ONNX has no op ", Quoted(node.op),
                   "; give an op of your own a domain, as in domain.", node.op);
  }
  node.operands.assign(proto.input().begin(), proto.input().end());
  while (!node.operands.empty() && node.operands.back().empty()) node.operands.pop_back();
  node.results.assign(proto.output().begin(), proto.output().end());
  std::set<std::string> seen;
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    if (!seen.insert(attribute.name()).second) return Invalid("the attribute ", attribute.name(), " is given twice");
    if (attribute.type() == onnx::AttributeProto::GRAPH) return Invalid("a node here cannot have a subgraph");
    if (attribute.has_ref_attr_name()) {
      node.references.push_back({attribute.name(), attribute.ref_attr_name(), Spelling(attribute.type())});
    } else {
      ExternalData none;
      ABSL_ASSIGN_OR_RETURN(node.attributes.emplace_back(), FromProto(attribute, none));
    }
  }
  return node;
}

// ONNX's parser keeps no positions, so the nodes of each function are read a second time, one by one.
class Reader : public onnx::OnnxParser {
 public:
  Reader(const std::string& text, int opset) : OnnxParser(text), versions_{{"", opset}} {}

  absl::StatusOr<TextFunction> ReadFunction() try {
    const size_t start = pos_;
    onnx::FunctionProto proto;
    if (const auto status = Parse(proto); !status.IsOK()) return SyntaxError(status.ErrorMessage(), start);
    pos_ = start;
    SkipPast("(");
    TextFunction function{Line(), proto.name(), proto.doc_string()};
    function.inputs.assign(proto.input().begin(), proto.input().end());
    function.outputs.assign(proto.output().begin(), proto.output().end());
    for (const onnx::ValueInfoProto& info : proto.value_info()) function.types[info.name()] = FromProto(info.type());
    if (!proto.attribute_proto().empty()) return InvalidAtLine(function.line, "a variable cannot have a default");
    for (const onnx::OperatorSetIdProto& opset : proto.opset_import()) {
      const std::string domain = CanonicalDomain(opset.domain());
      const int most = domain.empty() ? kLatestOpset : INT32_MAX;
      if (opset.version() < 1 || opset.version() > most) {
        pos_ = start;
        SkipPast("opset_import");
        return InvalidAtLine(Line(), "the opset is ", opset.version(), ", but this build reads 1 to ", most);
      }
      versions_[domain] = static_cast<int>(opset.version());
    }
    SkipPast("=>");
    SkipPast("{");
    for (onnx::NodeProto again; const onnx::NodeProto& node : proto.node()) {
      SkipWhiteSpace();
      const int line = Line();
      absl::StatusOr<TextNode> read =
          ReadNode(node, line, versions_.try_emplace(CanonicalDomain(node.domain()), 1).first->second);
      if (!read.ok()) return InvalidAtLine(line, read.status().message());
      function.nodes.push_back(*std::move(read));
      Parse(again = {});
    }
    SkipPast("}");
    return function;
  } catch (const std::logic_error&) {
    return InvalidAtLine(Line(), "a number is malformed or out of range");
  } catch (const std::runtime_error& error) {
    return InvalidAtLine(Line(), Quoted(error.what()));
  }

 private:
  int Line() const { return 1 + static_cast<int>(std::ranges::count(input_.substr(0, pos_), '\n')); }

  // Strings and comments do not count.
  void SkipPast(std::string_view token) {
    while (!EndOfInput() && !input_.substr(pos_).starts_with(token)) {
      if (input_[pos_++] != '"') continue;
      for (; pos_ < input_.size() && input_[pos_] != '"'; ++pos_) pos_ += input_[pos_] == '\\' ? 1 : 0;
      pos_ = std::min(pos_ + 1, input_.size());
    }
    pos_ = std::min(pos_ + token.size(), input_.size());
  }

  // The last line of ONNX's message holds the cause.
  absl::Status SyntaxError(const std::string& message, size_t function_start) {
    const std::string last = message.substr(message.rfind('\n') + 1);
    std::string cause = Quoted(last);
    if (last.starts_with("Identifier expected")) cause = "expected a name";
    if (std::string_view rest = last; absl::ConsumePrefix(&rest, "Expected character ")) {
      cause = absl::StrCat("expected '", rest.substr(0, 1), "'");
    }
    if (EndOfInput()) {
      pos_ = function_start;
      return InvalidAtLine(Line(), "the text ends inside the function that starts here");
    }
    const std::string_view rest = input_.substr(pos_, input_.find('\n', pos_) - pos_);
    return InvalidAtLine(Line(), cause, " before ", Quoted(rest.substr(0, 40)));
  }

  std::map<std::string, int> versions_;
};

}  // namespace

absl::StatusOr<std::vector<TextFunction>> ParseFunctions(std::string_view text, int opset) {
  if (text.find('\0') != std::string_view::npos) return Invalid("this is UTF-16, or no text at all; save it as UTF-8");
  // Files that were joined have a byte-order mark in the middle, and text from a web page has no-break spaces.
  const std::string plain =
      absl::StrReplaceAll(text, {{"\xEF\xBB\xBF", ""}, {"\xC2\xA0", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
  ABSL_RETURN_IF_ERROR(CheckBrackets(plain));
  std::vector<TextFunction> functions;
  for (Reader reader(plain, opset); !reader.EndOfInput();) {
    ABSL_ASSIGN_OR_RETURN(functions.emplace_back(), reader.ReadFunction());
  }
  return functions;
}

absl::StatusOr<TextNode> CheckedNode(const TextNode& node) {
  onnx::NodeProto proto;
  proto.set_domain(node.domain);
  proto.set_op_type(node.op);
  proto.mutable_input()->Assign(node.operands.begin(), node.operands.end());
  proto.mutable_output()->Assign(node.results.begin(), node.results.end());
  for (const Attribute& attribute : node.attributes) ToProto(attribute, *proto.add_attribute());
  for (const TextNode::Reference& reference : node.references) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(reference.attribute);
    attribute.set_ref_attr_name(reference.variable);
  }
  return ReadNode(std::move(proto), node.line, node.version, node.allows_other_attributes);
}

DType ImpliedType(const TextNode& node, int operand, absl::Span<const DType> operand_types) {
  const onnx::OpSchema* schema = FindSchema(node.domain, node.op, node.version);
  if (!schema || schema->inputs().empty()) return DType::kUndefined;
  // The last one may be variadic.
  const auto formal = [&](size_t i) -> auto& { return schema->inputs()[std::min(i, schema->inputs().size() - 1)]; };
  for (size_t i = 0; i < operand_types.size(); ++i) {
    const bool is_alike = formal(i).GetTypeStr() == formal(operand).GetTypeStr() && formal(i).GetIsHomogeneous();
    if (is_alike && operand_types[i] != DType::kUndefined) return operand_types[i];
  }
  const auto& allowed = formal(operand).GetTypes();
  return allowed.size() == 1 ? FromProto(onnx::Utils::DataTypeUtils::ToTypeProto(*allowed.begin())).dtype
                             : DType::kUndefined;
}

}  // namespace graphopt
