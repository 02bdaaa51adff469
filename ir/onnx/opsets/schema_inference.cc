// Runs ONNX's type inference, and keeps from it what it would crash on.
#include <algorithm>

#include "absl/strings/numbers.h"
#include "graphopt/ir/limits.h"
#include "ir/graph/schemas.h"
#include "ir/onnx/encoding/protos.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/ops/contrib/contrib.h"
#include "onnx/defs/schema.h"

namespace graphopt {
namespace {

// Inference reads only the operands that hold shapes, axes and the like.
constexpr int64_t kMaxInspectedElements = 1024;

const onnx::AttributeProto* FindByName(const onnx::NodeProto& proto, const std::string& name) {
  const auto found = std::ranges::find_if(proto.attribute(), [&](const auto& one) { return one.name() == name; });
  return found == proto.attribute().end() ? nullptr : &*found;
}

// ONNX's inference divides by these without a look.
bool HasOddDivisor(const onnx::NodeProto& proto) {
  constexpr const char* kDivisors[] = {"blocksize",   "group",       "kv_num_heads", "num_heads",
                                       "num_outputs", "q_num_heads", "strides"};
  const auto is_odd = [](int64_t value) { return value < 1 || value > INT32_MAX; };
  return std::ranges::any_of(kDivisors, [&](const char* name) {
    const onnx::AttributeProto* attribute = FindByName(proto, name);
    return attribute &&
           ((attribute->has_i() && is_odd(attribute->i())) || std::ranges::any_of(attribute->ints(), is_odd));
  });
}

// It takes the length of some lists for the rank of a result, and makes that many dims.
bool IsTooLongForShape(const Type& type) {
  return type.is_static() && IsInteger(type.dtype) && type.rank() == 1 && type.dim(0).value() > ModelLimits::kMostRank;
}

// Shows an InferContext to ONNX. A symbolic dim travels as its position in a table.
class SchemaInference final : public onnx::InferenceContext {
 public:
  SchemaInference(const Operator& op, const onnx::OpSchema& schema, const InferContext& context)
      : proto_(WithAttributes(op, schema)),
        inputs_(context.num_operands()),
        data_(context.num_operands()),
        outputs_(context.num_results()) {
    std::ranges::generate(outputs_, [this] { return NewType(); });
    const bool hides_shapes = HasOddDivisor(proto_);
    for (int i = 0; i < context.num_operands(); ++i) {
      if (!context.has(i)) continue;
      Type type = context.type(i);
      if (hides_shapes) type.shape.reset();
      if (i > 0 && IsTooLongForShape(type)) type.shape = {Dim::Unknown()};
      inputs_[i] = NewType();
      ToProto(type, *inputs_[i], [this](const Dim& dim) { return NameOf(dim); });
      // Nor does it look whether there is a first element to read.
      if (!type.is_static() || CountElements(type.sizes()) == 0) continue;
      const Tensor* constant = context.constant(i);
      if (constant && constant->num_elements() <= kMaxInspectedElements) {
        ToProto(*constant, data_[i].emplace());
      } else if (const std::optional<Sizes> ints = constant ? std::nullopt : context.ints(i)) {
        ToProto(Tensor::FromInts(context.dtype(i), context.type(i).sizes(), *ints), data_[i].emplace());
      }
    }
  }

  Type ResultType(int index) const {
    return FromProto(*outputs_[index], [this](const std::string& name) {
      size_t position = 0;
      return absl::SimpleAtoi(name, &position) && position < dims_.size() ? dims_[position] : Dim::Unknown();
    });
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override { return FindByName(proto_, name); }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override { return inputs_.at(index); }
  const onnx::TensorProto* getInputData(size_t index) const override {
    return data_.at(index) ? &*data_[index] : nullptr;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override { return nullptr; }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(size_t /*index*/) const override { return nullptr; }

 private:
  onnx::TypeProto* NewType() { return google::protobuf::Arena::Create<onnx::TypeProto>(&arena_); }

  std::string NameOf(const Dim& dim) {
    const auto position = std::ranges::find(dims_, dim) - dims_.begin();
    if (position == std::ssize(dims_)) dims_.push_back(dim);
    return absl::StrCat(position);
  }

  google::protobuf::Arena arena_;
  onnx::NodeProto proto_;
  std::vector<onnx::TypeProto*> inputs_;
  std::vector<std::optional<onnx::TensorProto>> data_;
  std::vector<onnx::TypeProto*> outputs_;
  Dims dims_;
};

// In ONNX's own ops these attributes count the axes of the first operand, or for "axis" the places between them.
absl::Status CheckAxes(const ops::Opaque& op, const InferContext& c) {
  if (!op.domain.empty() || op.name == "Unsqueeze" || !c.has(0) || !c.type(0).is_ranked()) return absl::OkStatus();
  const auto check = [&](int64_t axis, int64_t last) {
    return axis >= -c.rank(0) && axis <= last ? absl::OkStatus() : c.CheckAxis(axis);
  };
  if (const auto* axis = std::get_if<int64_t>(FindAttribute(op.attributes, "axis"))) return check(*axis, c.rank(0));
  if (const auto* axes = std::get_if<Sizes>(FindAttribute(op.attributes, "axes"))) {
    for (const int64_t axis : *axes) ABSL_RETURN_IF_ERROR(check(axis, c.rank(0) - 1));
  }
  return absl::OkStatus();
}

// What ONNX's inference does not look at before it relies on it.
absl::Status CheckForOnnx(const Operator& op, const onnx::OpSchema& schema, const InferContext& c) {
  const Attributes attributes = op.attributes();
  const auto* axis = std::get_if<int64_t>(FindAttribute(attributes, "axis"));
  if (axis && (*axis > ModelLimits::kMostRank || *axis < -ModelLimits::kMostRank)) {
    return Invalid("axis ", *axis, " is out of range");
  }
  if (schema.inputs().empty() || !c.has(0) || !c.type(0).is_tensor()) return absl::OkStatus();
  for (int i = 1; i < c.num_operands(); ++i) {
    const auto& parameter = schema.inputs()[std::min<size_t>(i, schema.inputs().size() - 1)];
    const bool is_tied = parameter.GetIsHomogeneous() && parameter.GetTypeStr() == schema.inputs()[0].GetTypeStr();
    if (is_tied && c.has(i) && c.type(i).is_tensor() && c.dtype(i) != c.dtype(0)) {
      return Invalid("operand 0 is ", Name(c.dtype(0)), ", but operand ", i, " is ", Name(c.dtype(i)));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status InferFromSchema(const Operator& op, InferContext& context) {
  const onnx::OpSchema* schema = FindSchema(op);
  if (!schema || !schema->has_type_and_shape_inference_function() || !op.body_names().empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckForOnnx(op, *schema, context));
  bool all_known = true;
  for (int i = 0; i < context.num_operands(); ++i) all_known &= !context.has(i) || context.type(i).shape.has_value();
  SchemaInference inference(op, *schema, context);
  try {
    schema->GetTypeAndShapeInferenceFunction()(inference);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    // ONNX also gives up on what is merely unknown.
    if (all_known) return Invalid(error.what());
  }
  for (int i = 0; i < context.num_results(); ++i) context.results()[i] = inference.ResultType(i);
  return absl::OkStatus();
}

absl::Status ops::Opaque::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckAxes(*this, c));
  for (int i = 0; i < std::ssize(body_names); ++i) c.InferBody(i);
  if (const ContribOp* contrib = FindContribOp(*this, c)) InferByExpanding(*contrib, *this, c);
  // Runtimes accept some nodes that ONNX's inference does not, and this one is only passed through.
  if (c.num_results() > 0 && !c.results()[0].is_tensor()) InferFromSchema(*this, c).IgnoreError();
  for (int i = 0; i < std::min<int64_t>(c.num_results(), std::ssize(declared_results)); ++i) {
    Type& type = c.results()[i];
    const Type& declared = declared_results[i];
    if (type.dtype == DType::kUndefined) type = {declared.dtype, std::nullopt, declared.container};
    if (type.shape || !declared.shape || !type.is_tensor()) continue;
    type.shape = declared.shape;
    // An anonymous size belonged to a node that is gone.
    const auto is_doubtful = [&](const Dim& dim) { return !has_exact_results || !dim.is_named(); };
    std::ranges::replace_if(*type.shape, is_doubtful, Dim::Unknown());
  }
  return absl::OkStatus();
}

}  // namespace graphopt
