// The ops of ai.onnx.ml that prepare features and name results.
#include <cmath>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/classical/parts.h"
#include "ir/ops/classical/scores.h"

namespace graphopt::ops {
namespace {

// One entry serves all features.
template <typename T>
Expr PerFeature(Expr x, const std::vector<T>& values) {
  return ConstantLike(x, Tensor::Of(values.size() == 1 ? Sizes{} : Sizes{std::ssize(values)}, values))
      .CastTo(x.dtype());
}

struct Scaler {
  std::vector<float> offset;
  std::vector<float> scale;

  void Fields(FieldVisitor& f) { f("offset", offset), f("scale", scale); }
  Exprs Build(const Call& call) const {
    Expr x = call[0].Widened();
    if (!offset.empty()) x = x - PerFeature(x, offset);
    if (!scale.empty()) x = x * PerFeature(x, scale);
    return {x.CastTo(DType::kFloat32)};
  }
};

struct Normalizer {
  enum class Norm : uint8_t { kMax, kL1, kL2 };
  Norm norm = Norm::kMax;

  void Fields(FieldVisitor& f) { f.Enum("norm", norm, {"MAX", "L1", "L2"}); }
  Exprs Build(const Call& call) const {
    const Operator measures[] = {ReduceMax{}, ReduceL1{}, ReduceL2{}};
    const Expr x = call[0].CastTo(DType::kFloat32), size = x.Apply(measures[static_cast<int>(norm)], Sizes{-1});
    return {x / Select(size.Apply(Equal{}, 0), 1, size)};
  }
};

struct Binarizer {
  float threshold = 0;

  void Fields(FieldVisitor& f) { f("threshold", threshold); }
  Exprs Build(const Call& call) const { return {(call[0].Widened() > threshold).CastTo(call[0].dtype())}; }
};

struct Imputer {
  std::vector<float> reals;
  Sizes ints;
  float missing_real = 0;
  int64_t missing_int = 0;

  void Fields(FieldVisitor& f) {
    f("imputed_value_floats", reals), f("imputed_value_int64s", ints);
    f("replaced_value_float", missing_real), f("replaced_value_int64", missing_int);
  }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    const Expr x = call[0];
    if (IsFloat(x.dtype()) ? reals.empty() : ints.empty()) return Invalid("it has no values of the input's type");
    if (!IsFloat(x.dtype()))
      return Exprs{Select(x.Apply(Equal{}, PerFeature(x, Sizes{missing_int})), PerFeature(x, ints), x)};
    return Exprs{
        Select(std::isnan(missing_real) ? x.Apply(IsNaN{}) : x.Apply(Equal{}, missing_real), PerFeature(x, reals), x)};
  }
};

struct ArrayFeatureExtractor {
  static Exprs Build(const Call& call) {
    return {(call[0].rank() == 1 ? call[0].Unsqueezed({0}) : call[0]).Apply(Gather{-1}, call[1].Flattened())};
  }
};

// Each input is cut or filled up to its width.
struct FeatureVectorizer {
  Sizes inputdimensions;

  void Fields(FieldVisitor& f) { f("inputdimensions", inputdimensions); }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    if (inputdimensions.size() != call.operands.size()) return Invalid("it needs a width for each input");
    Exprs parts;
    for (int i = 0; const int64_t width : inputdimensions) {
      const Expr x = call[i++];
      if (!x) return Invalid("an input is missing");
      const Expr rows = x.CastTo(DType::kFloat32).Apply(Flatten{x.rank() > 1 ? 1 : 0});
      parts.push_back(rows.Apply(Pad{}, Concatenate({x.Operand(Sizes(3)), x.Operand(Sizes{width}) - rows.Shape({1})})));
    }
    return Exprs{Concatenate(parts, 1)};
  }
};

struct OneHotEncoder {
  ClassLabels categories;
  bool zeros = true;

  void Fields(FieldVisitor& f) {
    f("cats_int64s", categories.numbers), f("cats_strings", categories.texts), f("zeros", zeros);
  }
  Exprs Build(const Call& call) const {
    const Expr keys = ConstantLike(call[0], categories.ToTensor());
    const Expr x = call[0].dtype() == DType::kString ? call[0] : call[0].CastTo(DType::kInt64);
    return {x.Apply(FindKeys{!zeros}, keys).Unsqueezed({-1}).Apply(Equal{}, keys.Places(0)).CastTo(DType::kFloat32)};
  }
};

// Keys or values, in whichever attribute has their type.
struct Column {
  ClassLabels labels;
  std::vector<float> reals;
  Tensor tensor;

  void Fields(FieldVisitor& f, const std::string& prefix) {
    f(prefix + "_int64s", labels.numbers), f(prefix + "_strings", labels.texts);
    f(prefix + "_floats", reals), f(prefix + "_tensor", tensor);
  }
  Tensor ToTensor() const {
    if (tensor.dtype() != DType::kUndefined) return tensor.Reshaped({tensor.num_elements()});
    return reals.empty() ? labels.ToTensor() : Tensor::Of({std::ssize(reals)}, reals);
  }
};

// What stands for an element that has no key.
struct Defaults {
  int64_t number = -1;
  float real = -0.0F;
  std::string text = "_Unused";
  Tensor tensor;

  void Fields(FieldVisitor& f) {
    f("default_int64", number), f("default_float", real), f("default_string", text), f("default_tensor", tensor);
  }
  absl::StatusOr<Exprs> Translate(Expr x, const Tensor& keys, const Tensor& values) const {
    if (keys.num_elements() != values.num_elements()) return Invalid("it needs a value for each key");
    Tensor other = tensor;
    if (other.dtype() == DType::kUndefined && values.dtype() == DType::kString)
      other = Tensor::Of<std::string>({}, {text});
    if (other.dtype() == DType::kUndefined) {
      other = IsFloat(values.dtype()) ? Tensor::Scalar(values.dtype(), real)
                                      : Tensor::FromInts(values.dtype(), {}, {number});
    }
    const Expr all = Concatenate({ConstantLike(x, values), ConstantLike(x, other).Flattened()});
    return Exprs{all.Apply(Gather{}, x.Apply(FindKeys{}, ConstantLike(x, keys)))};
  }
  // From strings to numbers or back, by the type of x.
  absl::StatusOr<Exprs> TranslateEitherWay(Expr x, const Sizes& numbers, const std::vector<std::string>& texts) const {
    const Tensor first = Tensor::Ints(numbers), second = Tensor::Of({std::ssize(texts)}, texts);
    return x.dtype() == DType::kString ? Translate(x, second, first) : Translate(x, first, second);
  }
};

struct LabelEncoder {
  Column keys;
  Column values;
  Defaults defaults;
  // In its first version, these are numbered from 0.
  std::vector<std::string> classes_strings;

  void Fields(FieldVisitor& f) {
    keys.Fields(f, "keys"), values.Fields(f, "values"), defaults.Fields(f), f("classes_strings", classes_strings);
  }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    if (classes_strings.empty()) return defaults.Translate(call[0], keys.ToTensor(), values.ToTensor());
    return defaults.TranslateEitherWay(call[0], AxesFrom(0, std::ssize(classes_strings)), classes_strings);
  }
};

struct CategoryMapper {
  ClassLabels categories;
  Defaults defaults;

  void Fields(FieldVisitor& f) {
    f("cats_int64s", categories.numbers), f("cats_strings", categories.texts), defaults.Fields(f);
  }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    return defaults.TranslateEitherWay(call[0], categories.numbers, categories.texts);
  }
};

// A run has no maps. It gives their values as a matrix, with a column for each label.
struct ZipMap {
  ClassLabels labels;

  void Fields(FieldVisitor& f) { f("classlabels_int64s", labels.numbers), f("classlabels_strings", labels.texts); }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    ABSL_ASSIGN_OR_RETURN(const Expr rows, FeatureRows(call));
    return Exprs{rows.Apply(Reshape{}, Sizes{0, labels.size()})};
  }
};

}  // namespace

std::vector<ContribOp> FeatureContribOps() {
  ContribOp zip_map = DefineClassical<ZipMap>("ZipMap");
  zip_map.infer = [](const Attributes& /*attributes*/, const Type& /*x*/) { return std::vector<Type>(1); };
  return {DefineClassical<ArrayFeatureExtractor>("ArrayFeatureExtractor", "rr"),
          DefineClassical<Binarizer>("Binarizer"),
          DefineClassical<CategoryMapper>("CategoryMapper"),
          DefineClassical<FeatureVectorizer>("FeatureVectorizer", "r*"),
          DefineClassical<Imputer>("Imputer"),
          DefineClassical<LabelEncoder>("LabelEncoder"),
          DefineClassical<Normalizer>("Normalizer"),
          DefineClassical<OneHotEncoder>("OneHotEncoder"),
          DefineClassical<Scaler>("Scaler"),
          zip_map};
}

}  // namespace graphopt::ops
