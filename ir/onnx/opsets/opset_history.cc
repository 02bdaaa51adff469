#include "ir/onnx/opsets/opset_history.h"

#include <algorithm>
#include <limits>

namespace graphopt {
namespace {

// The tables name several ops at once, separated by spaces.
bool IsListed(std::string_view op, std::string_view list) {
  for (size_t at = list.find(op); at != std::string_view::npos; at = list.find(op, at + 1)) {
    const size_t end = at + op.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

// Before these opsets the ops meant something else, so their older versions stay opaque.
struct Redefinition {
  int since;
  std::string_view ops;
};
constexpr Redefinition kRedefinitions[] = {
    {2, "Pad Split LpPool GlobalLpPool"},
    {4, "Concat"},
    {5, "Reshape"},
    {6, "Cast Tile Clip"},
    {7, "Add Sub Mul Div Pow And Or Xor Equal Greater Less PRelu Gemm BatchNormalization Dropout"},
    {9, "Scan"},
    {11, "Resize"},
    {21, "GroupNormalization"},
};

// Attributes that became operands.
enum class Form : uint8_t { kInts, kInt, kOneInt, kFloat, kLikeData };
struct MovedAttribute {
  std::string_view ops;
  int since;
  std::string_view attribute;
  size_t operand;
  Form form;
};
constexpr MovedAttribute kMovedAttributes[] = {
    {"Slice", 10, "starts", 1, Form::kInts},
    {"Slice", 10, "ends", 2, Form::kInts},
    {"Slice", 10, "axes", 3, Form::kInts},
    {"TopK", 10, "k", 1, Form::kOneInt},
    {"Clip", 11, "min", 1, Form::kLikeData},
    {"Clip", 11, "max", 2, Form::kLikeData},
    {"Pad", 11, "pads", 1, Form::kInts},
    {"Pad", 11, "value", 2, Form::kLikeData},
    {"Dropout", 12, "ratio", 1, Form::kFloat},
    {"Split", 13, "split", 1, Form::kInts},
    {"Squeeze Unsqueeze ReduceSum", 13, "axes", 1, Form::kInts},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare", 18,
     "axes", 1, Form::kInts},
    {"DFT", 20, "axis", 2, Form::kInt},
};

// Values of a string attribute that are newer than the attribute, and what they were called before, if anything.
struct NewSpelling {
  std::string_view ops;
  int since;
  std::string_view attribute;
  std::string_view spelling;
  std::string_view before;
};
constexpr NewSpelling kNewSpellings[] = {
    {"ScatterElements ScatterND", 18, "reduction", "max", ""},
    {"ScatterElements ScatterND", 18, "reduction", "min", ""},
    {"Pad", 19, "mode", "wrap", ""},
    {"Resize", 19, "coordinate_transformation_mode", "half_pixel_symmetric", ""},
    {"GridSample", 20, "mode", "linear", "bilinear"},
    {"GridSample", 20, "mode", "cubic", "bicubic"},
    {"ScatterElements ScatterND", 29, "reduction", "mean", ""},
};

template <typename T>
T* Find(VersionedNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->value);
}

void Remove(VersionedNode& node, std::string_view name) {
  std::erase_if(node.attributes, [&](const Attribute& attribute) { return attribute.name == name; });
}

const Type& DataType(const VersionedNode& node) {
  static const Type kUnknown;
  return !node.operands.empty() && node.operands[0].value ? node.operands[0].value->type() : kUnknown;
}

const Tensor* ConstantOperand(const VersionedNode& node, size_t index) {
  return index < node.operands.size() && node.operands[index].value ? node.operands[index].value->constant() : nullptr;
}

bool HasOperand(const VersionedNode& node, size_t index) {
  return index < node.operands.size() && node.operands[index].is_present();
}

bool MoveToOperand(VersionedNode& node, const MovedAttribute& moved) {
  Tensor literal;
  if (const auto* list = Find<Sizes>(node, moved.attribute)) {
    literal = Tensor::Ints(*list);
  } else if (const auto* integer = Find<int64_t>(node, moved.attribute)) {
    literal = Tensor::Ints({*integer}).Reshaped(moved.form == Form::kInt ? Sizes{} : Sizes{1});
  } else if (const auto* real = Find<float>(node, moved.attribute)) {
    const DType dtype = moved.form == Form::kFloat ? DType::kFloat32 : DataType(node).dtype;
    if (!IsFloat(dtype)) return false;
    literal = Tensor::Scalar(dtype, *real);
  } else {
    return true;
  }
  Remove(node, moved.attribute);
  node.operands.resize(std::max(node.operands.size(), moved.operand + 1));
  node.operands[moved.operand].literal = std::move(literal);
  return true;
}

absl::Status MoveToAttribute(VersionedNode& node, const MovedAttribute& moved) {
  if (!HasOperand(node, moved.operand)) return absl::OkStatus();
  const Tensor* constant = ConstantOperand(node, moved.operand);
  if (!constant || (moved.form != Form::kInts && constant->num_elements() != 1)) {
    return Unsupported("its ", moved.attribute, " must be a constant before opset ", moved.since);
  }
  Attribute attribute{std::string(moved.attribute)};
  if (moved.form == Form::kInts) {
    attribute.value = constant->ToInts();
  } else if (moved.form == Form::kInt || moved.form == Form::kOneInt) {
    attribute.value = constant->IntAt(0);
  } else {
    const double exact = constant->DoubleAt(0);
    if (static_cast<float>(exact) < exact || static_cast<float>(exact) > exact) {
      return Unsupported("its ", moved.attribute, " must fit a float before opset ", moved.since);
    }
    attribute.value = static_cast<float>(exact);
  }
  node.attributes.push_back(std::move(attribute));
  node.operands[moved.operand] = {};
  return absl::OkStatus();
}

// Before opset 13 these span all axes from theirs on, which is the same if theirs is the last.
bool SpansOneAxis(VersionedNode& node, int opset) {
  if (opset >= 13 || !IsListed(node.op, "Softmax LogSoftmax Hardmax")) return true;
  const int64_t* axis = Find<int64_t>(node, "axis");
  if (!axis || *axis == -1) return true;
  const Type& data = DataType(node);
  return data.is_ranked() && *axis >= 0 && *axis < data.rank() &&
         std::all_of(data.dims().begin() + *axis + 1, data.dims().end(), [](const Dim& dim) { return dim == 1; });
}

// Before opset 28 the remainder of floats always had the sign of the dividend.
bool IsEarlyFloorMod(VersionedNode& node, int opset) {
  const int64_t* fmod = opset < 28 && node.op == "Mod" ? Find<int64_t>(node, "fmod") : nullptr;
  return fmod && *fmod == 0 && IsFloat(DataType(node).dtype);
}

// Since opset 29 the left factor may have any rank. Rules and kernels know ops::Gemm as a product of two matrices, so
// any other is left to its function. A pattern has no operands to look at.
bool MayBeBatchedGemm(const VersionedNode& node, int opset) {
  if (opset < 29 || node.op != "Gemm" || node.operands.empty() || !node.operands[0].value) return false;
  return !DataType(node).is_ranked() || DataType(node).rank() != 2;
}

// Since opset 24 a mask that is too short hides the last keys. Before, one of length 1 was broadcast.
bool HasEarlyShortMask(const VersionedNode& node, int opset) {
  if (opset >= 24 || node.op != "Attention") return false;
  const auto length = [&](size_t operand, int axis) {
    const Value* value = operand < node.operands.size() ? node.operands[operand].value : nullptr;
    const bool is_known = value && value->type().is_ranked() && value->type().rank() >= -axis;
    return is_known ? value->type().dim(axis) : Dim::Unknown();
  };
  return length(3, -1).Equals(length(1, -2) + (HasOperand(node, 4) ? length(4, -2) : 0)) == Answer::kNo;
}

bool IsRedefinedAfter(const VersionedNode& node, int opset) {
  return std::ranges::any_of(kRedefinitions,
                             [&](const Redefinition& row) { return opset < row.since && IsListed(node.op, row.ops); });
}

// Constant has an attribute for each kind of value.
void UpgradeConstant(VersionedNode& node) {
  if (node.attributes.size() != 1) return;
  const auto to_tensor = []<typename T>(const T& value) -> Attribute::Value {
    if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, SerializedAttribute>) {
      return value;
    } else if constexpr (DTypeOf<T>() != DType::kUndefined) {
      return Tensor::Of<T>({}, {value});
    } else {
      return Tensor::Of({std::ssize(value)}, value);
    }
  };
  node.attributes[0] = {"value", std::visit(to_tensor, node.attributes[0].value)};
}

bool UpgradeIrregular(VersionedNode& node, int opset) {
  if (node.op == "Constant") {
    UpgradeConstant(node);
    return Find<Tensor>(node, "value") != nullptr;
  }
  if (node.op == "Resize") {
    // An empty tensor stands for an absent operand.
    for (size_t i = 1; i < node.operands.size(); ++i) {
      if (ConstantOperand(node, i) && ConstantOperand(node, i)->num_elements() == 0) node.operands[i] = {};
    }
  } else if (node.op == "Split") {
    const int64_t* parts = Find<int64_t>(node, "num_outputs");
    if (parts && *parts != node.num_results) return false;
    Remove(node, "num_outputs");
  } else if (node.op == "Clip" && opset < 11) {
    // The defaults stand for no bound.
    for (const auto& [name, limit] : {std::pair{"min", -1.0F}, std::pair{"max", 1.0F}}) {
      const float* bound = Find<float>(node, name);
      if (bound && *bound == limit * std::numeric_limits<float>::max()) Remove(node, name);
    }
  } else if (node.op == "BatchNormalization" && opset < 14) {
    if (const int64_t* spatial = Find<int64_t>(node, "spatial"); node.num_results > 1 || (spatial && *spatial != 1)) {
      return false;
    }
    Remove(node, "spatial");
  } else if (node.op == "Dropout" && opset < 10) {
    return node.num_results == 1;  // The mask was not bool.
  } else if (node.op == "RoiAlign" && opset < 16) {
    node.attributes.push_back({"coordinate_transformation_mode", "output_half_pixel"});
  } else if (opset < 7 && IsListed(node.op, "RNN GRU LSTM")) {
    Remove(node, "output_sequence");
  }
  return true;
}

bool AllEqual(const Sizes& values, int64_t expected) {
  return std::ranges::count(values, expected) == std::ssize(values);
}

absl::Status DowngradeSplit(VersionedNode& node, int opset) {
  if (HasOperand(node, 1) || Find<Sizes>(node, "split")) return absl::OkStatus();
  if (opset >= 18) {
    node.attributes.push_back({"num_outputs", int64_t{node.num_results}});
    return absl::OkStatus();
  }
  const int64_t axis = *Find<int64_t>(node, "axis");
  const Type& data = DataType(node);
  const bool uneven = data.is_ranked() && axis >= 0 && axis < data.rank() && data.dim(axis).is_static() &&
                      data.dim(axis).value() % node.num_results != 0;
  return uneven ? Unsupported("unequal parts need explicit sizes before opset 18") : absl::OkStatus();
}

// Axes count from the end only since opset 11.
void CountAxesFromFront(VersionedNode& node) {
  Sizes* axes = Find<Sizes>(node, "axes");
  if (!axes || !DataType(node).is_ranked()) return;
  const int64_t rank = DataType(node).rank() + (node.op == "Unsqueeze" ? std::ssize(*axes) : 0);
  for (int64_t& axis : *axes) axis += axis < 0 ? rank : 0;
}

absl::Status DowngradeIrregular(VersionedNode& node, int opset) {
  if (opset < 11) CountAxesFromFront(node);
  if (node.op == "Split") return DowngradeSplit(node, opset);
  if (node.op == "Resize" && opset < 13) {
    node.operands.resize(std::max<size_t>(node.operands.size(), 3));
    for (const size_t i : {1, 2}) {
      if (!HasOperand(node, i)) node.operands[i].literal = Tensor(DType::kFloat32, {0});
    }
  } else if (node.op == "Slice" && opset < 10 && HasOperand(node, 4)) {
    if (ConstantOperand(node, 4) && AllEqual(ConstantOperand(node, 4)->ToInts(), 1)) node.operands[4] = {};
  } else if (node.op == "RoiAlign" && opset < 16) {
    if (*Find<std::string>(node, "coordinate_transformation_mode") != "output_half_pixel") {
      return Unsupported("half-pixel coordinates need opset 16");
    }
    Remove(node, "coordinate_transformation_mode");
  } else if (node.op == "DFT" && opset < 20 && !Find<int64_t>(node, "axis")) {
    node.attributes.push_back({"axis", int64_t{-2}});
  } else if (IsListed(node.op, "MaxPool AveragePool LpPool")) {
    // Each gained dilations in another opset.
    if (const Sizes* dilations = Find<Sizes>(node, "dilations"); dilations && AllEqual(*dilations, 1)) {
      Remove(node, "dilations");
    }
  } else if (opset < 8 && IsListed(node.op, "Max Min Sum Mean")) {
    for (const VersionedNode::Operand& operand : node.operands) {
      if (Contradict({DataType(node).dtype, operand.value->type().shape},
                     {DataType(node).dtype, DataType(node).shape})) {
        return Unsupported("it does not broadcast before opset 8");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

VersionedNode VersionedNode::Of(const Node& node) {
  VersionedNode spelled{std::string(node.op().domain()), std::string(node.op().name()), node.op().attributes()};
  for (Value* operand : node.operands()) spelled.operands.push_back({operand});
  spelled.num_results = node.num_results();
  return spelled;
}

bool Upgrade(VersionedNode& node, int opset) {
  if (IsRedefinedAfter(node, opset) || !SpansOneAxis(node, opset) || IsEarlyFloorMod(node, opset) ||
      MayBeBatchedGemm(node, opset) || HasEarlyShortMask(node, opset) || !UpgradeIrregular(node, opset))
    return false;
  Remove(node, "consumed_inputs");
  for (const NewSpelling& row : kNewSpellings) {
    std::string* value =
        opset < row.since && IsListed(node.op, row.ops) ? Find<std::string>(node, row.attribute) : nullptr;
    if (value && *value == row.before) *value = row.spelling;
    if (value && *value == row.spelling && row.before.empty()) return false;
  }
  return std::ranges::all_of(kMovedAttributes, [&](const MovedAttribute& row) {
    return opset >= row.since || !IsListed(node.op, row.ops) || MoveToOperand(node, row);
  });
}

bool ChangesUnseen(std::string_view op, int first, int second) {
  constexpr Redefinition kIrregular[] = {
      {8, "Max Min Sum Mean"},    {10, "Dropout"},  {13, "Softmax LogSoftmax Hardmax Resize"},
      {14, "BatchNormalization"}, {16, "RoiAlign"}, {18, "Split"},
      {24, "Attention"},          {28, "Mod"},      {29, "Gemm HammingWindow MeanVarianceNormalization"},
  };
  const auto applies = [&](const auto& row) {
    return (first < row.since) != (second < row.since) && IsListed(op, row.ops);
  };
  return std::ranges::any_of(kRedefinitions, applies) || std::ranges::any_of(kMovedAttributes, applies) ||
         std::ranges::any_of(kNewSpellings, applies) || std::ranges::any_of(kIrregular, applies);
}

absl::Status Downgrade(VersionedNode& node, int opset) {
  if (IsRedefinedAfter(node, opset)) return Unsupported("it has another meaning in opset ", opset);
  if (!SpansOneAxis(node, opset)) return Unsupported("it spans all later axes too before opset 13");
  if (HasEarlyShortMask(node, opset)) return Unsupported("a mask for only some of the keys needs opset 24");
  if (IsEarlyFloorMod(node, opset)) return Unsupported("floats need fmod = 1 before opset 28");
  for (const NewSpelling& row : kNewSpellings) {
    std::string* value =
        opset < row.since && IsListed(node.op, row.ops) ? Find<std::string>(node, row.attribute) : nullptr;
    if (!value || *value != row.spelling) continue;
    if (row.before.empty()) return Unsupported(row.attribute, " ", row.spelling, " needs opset ", row.since);
    *value = row.before;
  }
  for (const MovedAttribute& row : kMovedAttributes) {
    if (opset < row.since && IsListed(node.op, row.ops)) ABSL_RETURN_IF_ERROR(MoveToAttribute(node, row));
  }
  ABSL_RETURN_IF_ERROR(DowngradeIrregular(node, opset));
  while (!node.operands.empty() && !node.operands.back().is_present()) node.operands.pop_back();
  // Its trip count and its condition are listed even where they are absent.
  if (node.op == "Loop" && node.operands.size() < 2) node.operands.resize(2);
  return absl::OkStatus();
}

}  // namespace graphopt
