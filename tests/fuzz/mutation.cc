// Copies a model node by node, and changes a few things on the way.
#include <algorithm>
#include <map>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/types/numeric.h"
#include "tests/fuzz/dice.h"
#include "tests/fuzz/generator.h"

namespace graphopt::fuzz {
namespace {

class Mutator {
 public:
  Mutator(const Model& model, uint64_t seed) : source_(&model), dice_(seed) {}

  absl::StatusOr<Model> Run() && {
    const Graph& source = *source_->graph;
    result_.opset = dice_.Percent(70) ? source_->opset : static_cast<int>(dice_.Between(9, kLatestOpset));
    if (dice_.Percent(15)) float_type_ = dice_.OneOf({DType::kFloat16, DType::kFloat64, DType::kInt32});
    for (const Value* input : source.inputs()) {
      Value* copy = copies_[input] = result_.graph->AddInput(input->name(), Changed(input->type()));
      values_.push_back(copy);
    }
    for (const Node& node : source.nodes()) ABSL_RETURN_IF_ERROR(Copy(node));
    Values outputs;
    for (const Value* output : source.outputs()) outputs.push_back(copies_.at(output));
    while (dice_.Percent(15)) outputs.push_back(dice_.From(values_.empty() ? outputs : values_));
    std::vector<std::string> names(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) names[i] = absl::StrCat("mutant_", i);
    result_.graph->SetOutputs(std::move(outputs), std::move(names));
    return std::move(result_);
  }

 private:
  // So that a model has one or two changes, however large it is.
  bool Strikes() { return dice_.Between(0, source_->graph->num_nodes() + 1) == 0; }

  DType Changed(DType dtype) const { return dtype == DType::kFloat32 ? float_type_ : dtype; }

  Type Changed(Type type) {
    type.dtype = Changed(type.dtype);
    for (int axis = 0; type.shape && axis < type.rank(); ++axis) {
      Dim& dim = (*type.shape)[axis];
      if (!dim.is_named()) dim = Dim::Unknown();
      if (dice_.Percent(8)) dim = dice_.OneOf<Dim>({0, 1, 1, Dim::Symbol("n"), Dim::Symbol("other"), Dim::Unknown()});
    }
    return type;
  }

  int64_t Changed(int64_t value) {
    const bool is_small = value > -1000 && value < 1000;
    return is_small ? dice_.OneOf<int64_t>({value + 1, value - 1, -value, 0, 1, -1}) : dice_.Between(-2, 2);
  }

  double Changed(double value) { return dice_.OneOf({value * 1.1, value + 0.5, value + 0.5, -value, 0.0, 1.0, 2.0}); }

  template <typename T>
  void ChangeOne(std::vector<T>& elements) {
    if (elements.empty()) return;
    T& element = elements[dice_.Between(0, std::ssize(elements) - 1)];
    if (dice_.Percent(30)) {
      std::swap(element, elements[dice_.Between(0, std::ssize(elements) - 1)]);
    } else {
      element = Changed(element);
    }
  }

  Tensor Changed(const Tensor& tensor) {
    if (!IsNumeric(tensor.dtype())) return tensor;
    const DType dtype = Changed(tensor.dtype());
    Sizes sizes = tensor.sizes();
    const bool strikes = Strikes();
    if (!IsFloat(tensor.dtype())) {
      Sizes elements = tensor.ToInts();
      if (strikes) ChangeOne(elements);
      return Tensor::FromInts(dtype, sizes, elements);
    }
    std::vector<double> elements = tensor.ToDoubles();
    if (strikes && dice_.Percent(50)) {
      sizes.insert(sizes.begin() + dice_.Between(0, std::ssize(sizes)), dice_.Between(1, 3), 1);
    } else if (strikes) {
      ChangeOne(elements);
    }
    return Tensor::FromDoubles(dtype, sizes, elements);
  }

  absl::StatusOr<Operator> Changed(const Operator& op) {
    using namespace ops;  // NOLINT(google-build-using-namespace)
    if (const auto* constant = op.As<Constant>()) return Operator(Constant{Changed(constant->value)});
    if (op.Is<Opaque>() || !Strikes()) return op;
    if (op.Is<Add, Sub, Mul, Div, Max, Min>()) return dice_.OneOf<Operator>({Add{}, Sub{}, Mul{}, Div{}, Max{}, Min{}});
    Attributes attributes = op.attributes();
    if (attributes.empty()) return op;
    Attribute::Value& value = attributes[dice_.Between(0, std::ssize(attributes) - 1)].value;
    if (auto* integer = std::get_if<int64_t>(&value)) *integer = Changed(*integer);
    if (auto* list = std::get_if<Sizes>(&value)) ChangeOne(*list);
    if (auto* real = std::get_if<float>(&value)) *real *= dice_.OneOf({0.5F, 2.0F});
    return Operator::FromAttributes(op.def(), attributes);
  }

  absl::Status Copy(const Node& node) {
    if (node.Is<ops::Erf>() && IsInteger(float_type_)) return Invalid("only old opsets have Erf of integers");
    ABSL_ASSIGN_OR_RETURN(Operator op, Changed(node.op()));
    NodeSpec spec{.op = std::move(op), .num_results = node.num_results()};
    for (const Value* operand : node.operands()) spec.operands.push_back(copies_.at(operand));
    for (const Value* capture : node.captures()) spec.captures.push_back(copies_.at(capture));
    for (int i = 0; i < node.num_bodies(); ++i) spec.bodies.push_back(node.body(i).Clone());
    if (!spec.operands.empty() && Strikes()) {
      Value*& operand = spec.operands[dice_.Between(0, node.num_operands() - 1)];
      if (Value* other = dice_.Percent(50) ? spec.operands[0] : dice_.From(values_.empty() ? spec.operands : values_);
          operand && other && operand->type().dtype == other->type().dtype) {
        operand = other;
      }
    }
    if (spec.operands.size() == 2 && Strikes()) std::swap(spec.operands[0], spec.operands[1]);
    ABSL_ASSIGN_OR_RETURN(const Node* copy, result_.graph->Insert(std::move(spec)));
    for (Value* result : copy->results()) {
      copies_[node.result(result->index())] = result;
      if (copy->num_operands() > 0 && result->type().is_tensor()) values_.push_back(result);
    }
    absl::Status status = CheckExportable(*copy, result_.opset);
    for (int i = 0; i < copy->num_bodies(); ++i) {
      Walk(copy->body(i), [&](const Node& inner) { status.Update(CheckExportable(inner, result_.opset)); });
    }
    return status;
  }

  const Model* source_;
  Dice dice_;
  Model result_;
  DType float_type_ = DType::kFloat32;
  std::map<const Value*, Value*> copies_ = {{nullptr, nullptr}};
  // Those that are no constants.
  Values values_;
};

}  // namespace

absl::StatusOr<Model> Mutate(const Model& model, uint64_t seed) { return Mutator(model, seed).Run(); }

}  // namespace graphopt::fuzz
