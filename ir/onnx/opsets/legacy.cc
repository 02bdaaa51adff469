#include "ir/onnx/opsets/legacy.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/onnx/encoding/protos.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/onnx/opsets/legacy_nn.h"

namespace graphopt {
namespace {

int64_t IntOr(const ops::Opaque& op, std::string_view name, int64_t otherwise) {
  const auto* value = std::get_if<int64_t>(FindAttribute(op.attributes, name));
  return value ? *value : otherwise;
}

Sizes IntsOf(const ops::Opaque& op, std::string_view name) {
  const auto* value = std::get_if<Sizes>(FindAttribute(op.attributes, name));
  return value ? *value : Sizes{};
}

absl::StatusOr<onnx::AttributeProto> SerializedOf(const ops::Opaque& op, std::string_view name) {
  const auto* value = std::get_if<SerializedAttribute>(FindAttribute(op.attributes, name));
  onnx::AttributeProto proto;
  if (!value || !proto.ParseFromString(value->bytes)) return Invalid("its attribute ", name, " is missing");
  return proto;
}

// Today's op of that name.
absl::StatusOr<Operator> Current(std::string_view name, Attributes attributes) {
  const auto defs = OpRegistry::Builtin().Find("", name);
  if (defs.empty()) return Unsupported(name, " is not implemented");
  return Operator::FromAttributes(*defs.front(), attributes);
}

// Softmax and its like worked on the rows of the flattened operand.
absl::StatusOr<Values> OverFlattenedRows(const ops::Opaque& op, const Node& node, Builder& b) {
  ABSL_ASSIGN_OR_RETURN(const Operator over_rows, Current(op.name, {{"axis", int64_t{1}}}));
  Value* x = node.operand(0);
  Value* rows = b.Add(over_rows, b.Add(ops::Flatten{IntOr(op, "axis", 1)}, x));
  return Values{b.Add(ops::Reshape{.allowzero = true}, rows, b.Add(ops::Shape{}, x))};
}

// The second operand's axes lined up with the first's from `axis` on, or else with its last ones.
absl::StatusOr<Values> BroadcastFromAxis(const ops::Opaque& op, const Node& node, Builder& b) {
  ABSL_ASSIGN_OR_RETURN(const Operator current, Current(op.name, {}));
  Value* x = node.operand(0);
  Value* y = node.operand(1);
  if (IntOr(op, "broadcast", 0) != 0 && FindAttribute(op.attributes, "axis")) {
    if (!x->type().is_ranked() || !y->type().is_ranked()) return Unsupported("the ranks of its operands are unknown");
    const int64_t axis = IntOr(op, "axis", 0);
    const int64_t first = axis < 0 ? axis + x->type().rank() : axis;
    const int spare = x->type().rank() - y->type().rank();
    if (first < 0 || first > spare) return Invalid(y->type().ToString(), " does not fit at axis ", axis);
    Sizes trailing(spare - first);
    std::iota(trailing.begin(), trailing.end(), y->type().rank());
    if (!trailing.empty()) y = b.Add(ops::Unsqueeze{}, y, b.Ints(trailing));
  }
  return Values{b.Add(current, x, y)};
}

absl::StatusOr<Values> ConcatWithDefaultAxis(const ops::Opaque& op, const Node& node, Builder& b) {
  return Values{b.Add(ops::Concat{IntOr(op, "axis", 1)}, node.CopyOperands())};
}

absl::StatusOr<Values> ReshapeToAttribute(const ops::Opaque& op, const Node& node, Builder& b) {
  return Values{b.Add(ops::Reshape{}, node.operand(0), b.Ints(IntsOf(op, "shape")))};
}

// The old version left these operands undefined, and today's gives them the meaning that its attributes suggest.
absl::StatusOr<Values> AsCurrent(const ops::Opaque& op, const Node& node, Builder& b) {
  ABSL_ASSIGN_OR_RETURN(const Operator current, Current(op.name, op.attributes));
  return Values{b.Add(current, node.CopyOperands())};
}

// For an op without a struct.
Value* InOpset29(ops::Opaque op, const Attributes& added, const Node& node, Builder& b) {
  op.version = 29;
  op.attributes.insert(op.attributes.end(), added.begin(), added.end());
  return b.Add(op, node.CopyOperands());
}

absl::StatusOr<Values> HammingOfFractions(const ops::Opaque& op, const Node& node, Builder& b) {
  return Values{InOpset29(op, {{"alpha", 25.0F / 46}, {"beta", 21.0F / 46}}, node, b)};
}

// The old function takes the variance as a difference of squares, which cancels.
absl::StatusOr<Values> NormalizeCentered(const ops::Opaque& op, const Node& node, Builder& b) {
  return Values{InOpset29(op, {}, node, b)};
}

absl::StatusOr<Values> RenameScatter(const ops::Opaque& op, const Node& node, Builder& b) {
  return Values{b.Add(ops::ScatterElements{IntOr(op, "axis", 0)}, node.CopyOperands())};
}

// Every operand and result had a batch axis first, so this is a Scan over that axis around today's Scan.
absl::StatusOr<Values> ScanEachBatchEntry(const ops::Opaque& op, const Node& node, Builder& b) {
  if (node.operand(0)) return Unsupported("sequence lengths are not implemented");
  const Values operands(node.operands().begin() + 1, node.operands().end());
  const ops::Scan over_time{.num_scan_inputs = IntOr(op, "num_scan_inputs", 1),
                            .scan_input_directions = IntsOf(op, "directions")};
  std::unique_ptr<Graph> entry = Graph::NewBody();
  NodeSpec inner{over_time, {}, node.num_results()};
  while (inner.operands.size() < operands.size()) inner.operands.push_back(entry->AddInput("", {}));
  for (const Value* capture : node.captures()) inner.captures.push_back(entry->AddInput("", capture->type()));
  inner.bodies.push_back(node.body(0).Clone());
  entry->SetOutputs(Builder(*entry).AddNode(std::move(inner)));

  NodeSpec outer{ops::Scan{std::ssize(operands)}, operands, node.num_results()};
  outer.captures.assign(node.captures().begin(), node.captures().end());
  outer.bodies.push_back(std::move(entry));
  return b.AddNode(std::move(outer));
}

// The indices are either coordinates or row-major positions.
absl::StatusOr<Values> DensifyConstant(const ops::Opaque& op, const Node& /*node*/, Builder& b) {
  ABSL_ASSIGN_OR_RETURN(const onnx::AttributeProto attribute, SerializedOf(op, "sparse_value"));
  const onnx::SparseTensorProto& sparse = attribute.sparse_tensor();
  ExternalData none;
  ABSL_ASSIGN_OR_RETURN(const Tensor values, FromProto(sparse.values(), none));
  ABSL_ASSIGN_OR_RETURN(const Tensor indices, FromProto(sparse.indices(), none));
  const Sizes sizes(sparse.dims().begin(), sparse.dims().end());
  const std::optional<int64_t> count = CountElements(sizes);
  if (!count) return Invalid("it has the impossible shape ", ToString(sizes));
  const bool is_flat = indices.rank() == 1;
  Value* zeros = b.Add(ops::Expand{}, b.Constant(Tensor(values.dtype(), {})), b.Ints(is_flat ? Sizes{*count} : sizes));
  Value* places = b.Constant(is_flat ? indices.Reshaped({indices.size(0), 1}) : indices);
  Value* dense = b.Add(ops::ScatterND{}, zeros, places, b.Constant(values));
  return Values{is_flat ? b.Add(ops::Reshape{.allowzero = true}, dense, b.Ints(sizes)) : dense};
}

// ONNX says this only with an attribute that holds a type.
struct EmptyOptional {
  static constexpr OpInfo kInfo{.name = "EmptyOptional", .domain = "graphopt"};
  DType dtype = DType::kUndefined;
  bool of_sequence = false;

  void Fields(FieldVisitor& f) { f("dtype", dtype), f("of_sequence", of_sequence); }
  absl::Status Infer(InferContext& c) const {
    return c.Yield({dtype, std::nullopt, of_sequence ? Container::kOptionalSequence : Container::kOptionalTensor});
  }
  absl::Status Evaluate(EvalContext& c) const { return c.Yield(std::monostate()); }
};

absl::StatusOr<Values> OptionalOfType(const ops::Opaque& op, const Node& node, Builder& b) {
  if (node.operand(0)) {
    ABSL_ASSIGN_OR_RETURN(const Operator wrap, Current(op.name, {}));
    return Values{b.Add(wrap, node.operand(0))};
  }
  ABSL_ASSIGN_OR_RETURN(const onnx::AttributeProto attribute, SerializedOf(op, "type"));
  const Type element = FromProto(attribute.tp());
  return Values{b.Add(EmptyOptional{element.dtype, element.container == Container::kSequence})};
}

constexpr int kEveryOpset = std::numeric_limits<int>::max();

struct Row {
  std::string_view op;
  int before;
  LegacyDecomposition decompose;
};
constexpr Row kRows[] = {
    {"Add", 7, BroadcastFromAxis},
    {"And", 7, BroadcastFromAxis},
    {"Concat", 4, ConcatWithDefaultAxis},
    {"Constant", kEveryOpset, DensifyConstant},
    {"Div", 7, BroadcastFromAxis},
    {"Equal", 7, BroadcastFromAxis},
    {"Greater", 7, BroadcastFromAxis},
    {"HammingWindow", 29, HammingOfFractions},
    {"Hardmax", 13, OverFlattenedRows},
    {"Less", 7, BroadcastFromAxis},
    {"LogSoftmax", 13, OverFlattenedRows},
    {"MeanVarianceNormalization", 29, NormalizeCentered},
    {"Mod", 28, AsCurrent},
    {"Mul", 7, BroadcastFromAxis},
    {"Optional", kEveryOpset, OptionalOfType},
    {"Or", 7, BroadcastFromAxis},
    {"Pow", 7, BroadcastFromAxis},
    {"Reshape", 5, ReshapeToAttribute},
    {"Scan", 9, ScanEachBatchEntry},
    {"Scatter", kEveryOpset, RenameScatter},
    {"Softmax", 13, OverFlattenedRows},
    {"Sub", 7, BroadcastFromAxis},
    {"Xor", 7, BroadcastFromAxis},
};

}  // namespace

LegacyDecomposition FindLegacyDecomposition(const ops::Opaque& op) {
  // Without a schema, nothing has checked the node's operands and results.
  if (!FindSchema(op.domain, op.name, op.version)) return nullptr;
  if (const LegacyDecomposition decompose = FindLegacyNnDecomposition(op)) return decompose;
  const Row* found = std::ranges::find(kRows, op.name, &Row::op);
  return op.domain.empty() && found != std::end(kRows) && op.version < found->before ? found->decompose : nullptr;
}

}  // namespace graphopt
