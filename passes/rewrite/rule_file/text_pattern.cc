#include "passes/rewrite/rule_file/text_pattern.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/core.h"
#include "ir/graph/inference.h"
#include "ir/onnx/opsets/op_spelling.h"
#include "ir/types/numeric.h"
#include "passes/rewrite/matcher.h"

namespace graphopt {
namespace {

constexpr int64_t kMaxShownElements = 8;

std::string Show(const Tensor& tensor) {
  std::string type = tensor.type().ToString();
  if (!IsNumeric(tensor.dtype()) || tensor.num_elements() > kMaxShownElements) return type;
  return absl::StrCat(type, " {", absl::StrJoin(tensor.ToDoubles(), ", "), "}");
}

std::string Show(const Attribute::Value* attribute) {
  const auto show = []<typename T>(const T& value) -> std::string {
    if constexpr (std::is_arithmetic_v<T>) {
      return absl::StrCat(value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      return Quoted(value);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return Show(value);
    } else if constexpr (std::is_same_v<T, Sizes> || std::is_same_v<T, std::vector<float>>) {
      return absl::StrCat("[", absl::StrJoin(value, ","), "]");
    } else {
      return "another value";
    }
  };
  return attribute ? std::visit(show, *attribute) : "absent";
}

absl::Status CompareAttributes(const Attributes& actual, const Attributes& expected) {
  for (const Attributes* side : {&expected, &actual}) {
    for (const Attribute& attribute : *side) {
      const Attribute::Value* is = FindAttribute(actual, attribute.name);
      const Attribute::Value* wanted = FindAttribute(expected, attribute.name);
      if (is && wanted && Attribute{"", *is} == Attribute{"", *wanted}) continue;
      return Invalid("its attribute ", Quoted(attribute.name), " is ", Show(is), ", not ", Show(wanted));
    }
  }
  return absl::OkStatus();
}

// The attribute `name` of a Constant that would give `tensor`, if its element type were right.
std::optional<Attribute::Value> AsAttribute(const std::string& name, const Tensor& tensor) {
  if (name == "value") return tensor;
  if (!IsNumeric(tensor.dtype()) || tensor.num_elements() == 0) return std::nullopt;
  if (name == "value_int") return tensor.IntAt(0);
  if (name == "value_float") return static_cast<float>(tensor.DoubleAt(0));
  if (name == "value_ints") return tensor.ToInts();
  if (name != "value_floats") return std::nullopt;
  const std::vector<double> values = tensor.ToDoubles();
  return std::vector<float>(values.begin(), values.end());
}

Tensor Converted(const Tensor& tensor, DType dtype) {
  if (!IsNumeric(tensor.dtype()) || !IsNumeric(dtype)) return tensor;
  return IsFloat(tensor.dtype()) ? Tensor::FromDoubles(dtype, tensor.sizes(), tensor.ToDoubles())
                                 : Tensor::FromInts(dtype, tensor.sizes(), tensor.ToInts());
}

// Whether `user` would give the same with one element of the constant `value` in its place.
bool OnlyBroadcasts(const Node& user, const Value& value) {
  const Type& result = user.result()->type();
  if (!user.op().Has(kElementwise) || !result.is_ranked()) return false;
  return std::ranges::any_of(user.operands(), [&](const Value* other) {
    return other && !other->constant() && other != &value && other->type().is_ranked() &&
           other->type().dims() == result.dims();
  });
}

bool Contains(const std::vector<const Node*>& nodes, const Node& node) { return std::ranges::count(nodes, &node) > 0; }

}  // namespace

TextPattern::TextPattern(TextFunction function, std::shared_ptr<const OpRegistry> ops)
    : function_(std::move(function)), ops_(std::move(ops)) {
  patterns_.emplace("", Any().Where([](const Value&) { return false; }, "be absent").OrAbsent());
  for (const std::string& input : function_.inputs) {
    patterns_.emplace(input, function_.optional_inputs.contains(input) ? Any().OrAbsent() : Any());
  }
  for (const TextNode& node : function_.nodes) {
    const bool is_constant = IsConstant(node) || CastConstant(function_, node);
    for (int i = 0; i < std::ssize(node.results); ++i) {
      patterns_.emplace(node.results[i], is_constant ? Const() : ResultPattern(node, i));
    }
  }
}

Pattern TextPattern::ResultPattern(const TextNode& node, int index) const {
  std::vector<Pattern> operands;
  operands.reserve(node.operands.size());
  for (const std::string& operand : node.operands) operands.push_back(patterns_.at(operand));
  Pattern::Definition definition = ResultOfNamed(*ops_, node.domain, node.op, index, std::move(operands));
  definition.requirement =
      absl::StrCat(node.results.size() == 1 ? "come from " : absl::StrCat("be result ", index, " of "), node.op,
                   " (line ", node.line, ")");
  return Pattern(std::make_shared<const Pattern::Definition>(std::move(definition)));
}

Value* TextPattern::Find(const Match& match, const std::string& name) const {
  // The matcher enters the root through its first result alone.
  const auto output = name.empty() ? function_.outputs.end() : std::ranges::find(function_.outputs, name);
  const auto index = static_cast<int>(output - function_.outputs.begin());
  const bool is_of_root = output != function_.outputs.end() && index < match.root().num_results();
  return is_of_root ? match.root().result(index) : match[patterns_.at(name)];
}

Values TextPattern::Arguments(const Match& match) const {
  Values arguments;
  for (const std::string& input : function_.inputs) arguments.push_back(Find(match, input));
  return arguments;
}

absl::StatusOr<AttributeVariables> TextPattern::Confirm(const Match& match) const {
  const auto at_line = [](const TextNode& text, std::string_view subject, std::string_view reason) {
    return Invalid(subject, " is not the node of line ", text.line, ": ", reason);
  };
  AttributeVariables variables;
  std::vector<const Node*> matched;
  for (const TextNode& text : function_.nodes) {
    if (IsConstant(text) || CastConstant(function_, text)) continue;
    const Node* node = nullptr;
    for (const std::string& name : text.results) {
      const Value* result = Find(match, name);
      if (!result) continue;
      if (node && node != result->producer()) return at_line(text, node->Describe(), "another node gives some results");
      node = result->producer();
    }
    const absl::Status status = CheckNode(text, *node, variables);
    if (!status.ok()) return at_line(text, node->Describe(), status.message());
    matched.push_back(node);
  }
  for (const TextNode& text : function_.nodes) {
    const Value* value = IsConstant(text) || CastConstant(function_, text) ? Find(match, text.results[0]) : nullptr;
    const absl::Status status = value ? CheckConstant(text, *value, matched, variables) : absl::OkStatus();
    if (!status.ok()) return at_line(text, "the constant " + Quoted(value->name()), status.message());
  }
  ABSL_RETURN_IF_ERROR(CheckTypes(match));
  // Such a node would stay, and the replacement would compute its result a second time.
  for (const Node* node : matched) {
    for (const Value* result : node == &match.root() ? Values{} : node->results()) {
      if (std::ranges::all_of(result->uses(), [&](const Use& use) { return Contains(matched, use.user()); })) continue;
      return Invalid(node->Describe(), " is also used outside the pattern");
    }
  }
  return variables;
}

absl::Status TextPattern::CheckNode(TextNode text, const Node& node, AttributeVariables& variables) const {
  if (node.num_results() != std::ssize(text.results)) return Invalid("it has ", node.num_results(), " results");
  if (node.num_bodies() > 0) return Invalid("it has a subgraph");
  ABSL_ASSIGN_OR_RETURN(const Attributes spelled, AttributesIn(node, text.version));
  for (const TextNode::Reference& reference : text.references) {
    const Attribute::Value* value = FindAttribute(spelled, reference.attribute);
    variables.try_emplace(reference.variable, value ? std::optional(*value) : std::nullopt);
  }
  // A variable for the other attributes gets its values where it first appears.
  const bool binds_others = text.allows_other_attributes &&
                            (text.others_variable.empty() || variables.try_emplace(text.others_variable).second);
  for (const Attribute& attribute : binds_others ? spelled : Attributes{}) {
    const bool is_variable = std::ranges::count(text.references, attribute.name, &TextNode::Reference::attribute) > 0;
    if (is_variable || FindAttribute(text.attributes, attribute.name)) continue;
    text.attributes.push_back(attribute);
    if (!text.others_variable.empty()) variables[PrefixOfOthers(text) + attribute.name] = attribute.value;
  }
  ABSL_ASSIGN_OR_RETURN(const Instance expected,
                        Instantiate(text, node.operands().subspan(0, text.operands.size()), variables, *ops_));
  for (int i = static_cast<int>(text.operands.size());
       i < std::max<int64_t>(node.num_operands(), std::ssize(expected.operands)); ++i) {
    const Value* operand = node.operand(i);
    if (i >= std::ssize(expected.operands) || !expected.operands[i].is_present()) {
      if (operand) return Invalid("it has ", node.num_operands(), " operands");
    } else if (!operand || !operand->constant() || *operand->constant() != expected.operands[i].literal) {
      return Invalid("its operand ", i, " is not ", Show(expected.operands[i].literal));
    }
  }
  if (expected.op.id() != node.op().id()) return Invalid("it is another form of the op");
  if (node.Is<ops::Opaque>()) return CompareAttributes(spelled, AttributesWithDefaults(expected.op));
  InferContext context = ContextOf(node);
  ABSL_ASSIGN_OR_RETURN(const Operator normal, InferTypes(expected.op, context));
  return CompareAttributes(node.op().attributes(), normal.attributes());
}

absl::Status TextPattern::CheckConstant(const TextNode& text, const Value& value,
                                        const std::vector<const Node*>& matched, AttributeVariables& variables) const {
  const TextNode* cast_source = CastConstant(function_, text);
  const TextNode& source = cast_source ? *cast_source : text;
  const Tensor& actual = *value.constant();
  for (const TextNode::Reference& reference : source.references) {
    if (!variables.contains(reference.variable))
      variables[reference.variable] = AsAttribute(reference.attribute, actual);
  }
  ABSL_ASSIGN_OR_RETURN(const Instance instance, Instantiate(source, {}, variables, *ops_));
  const auto* constant = instance.op.As<ops::Constant>();
  if (!constant) return Invalid("it is ", Show(actual));
  const Tensor expected = cast_source ? Converted(constant->value, actual.dtype()) : constant->value;
  if (actual == expected) return absl::OkStatus();
  const auto broadcasts = [&](const Use& use) {
    return !Contains(matched, use.user()) || OnlyBroadcasts(use.user(), value);
  };
  if (expected.rank() == 0 && expected.dtype() == actual.dtype() && IsNumeric(actual.dtype()) &&
      expected.UniformValue() && actual.UniformValue() == expected.UniformValue() &&
      std::ranges::all_of(value.uses(), broadcasts)) {
    return absl::OkStatus();
  }
  return Invalid("it is ", Show(actual), ", not ", Show(expected));
}

absl::Status TextPattern::CheckTypes(const Match& match) const {
  std::map<std::string, Dim> symbols;
  const auto fits = [&](const Dim& declared, const Dim& actual) {
    if (declared.is_unknown()) return true;
    if (declared.is_static()) return actual == declared;
    const auto [entry, is_new] = symbols.try_emplace(declared.ToString(), actual);
    return is_new || entry->second.Equals(actual) == Answer::kYes;
  };
  for (const auto& [name, declared] : function_.types) {
    const Value* value = Find(match, name);
    if (!value) continue;
    const Type& type = value->type();
    if (type.dtype != declared.dtype || type.container != declared.container ||
        (declared.shape && !(type.shape && std::ranges::equal(*declared.shape, *type.shape, fits)))) {
      return Invalid(Quoted(name), " would be ", type.ToString(), ", not ", declared.ToString());
    }
  }
  return absl::OkStatus();
}

}  // namespace graphopt
