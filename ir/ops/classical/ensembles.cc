// ONNX's three ops for ensembles of trees. Their attributes may take many megabytes, so they are read in place, and
// their types do not come from their definitions.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/gather.h"
#include "ir/ops/classical/scores.h"
#include "ir/ops/classical/tree_tables.h"
#include "ir/support/hash_map.h"

namespace graphopt::ops {
namespace {

class Ensemble {
 public:
  explicit Ensemble(const Attributes& attributes) : attributes_(&attributes) {}

  // Empty if it is absent.
  template <typename T>
  absl::Span<const T> List(std::string_view name) const {
    const auto* list = std::get_if<std::vector<T>>(FindAttribute(*attributes_, name));
    return list ? absl::MakeConstSpan(*list) : absl::Span<const T>();
  }
  absl::Span<const int64_t> Ints(std::string_view name) const { return List<int64_t>(name); }
  // From a list or a tensor, and from the attribute's twin for doubles.
  std::vector<double> Reals(std::string_view name) const {
    for (const std::string& spelling : {std::string(name), absl::StrCat(name, "_as_tensor")}) {
      const auto* tensor = std::get_if<Tensor>(FindAttribute(*attributes_, spelling));
      if (tensor && tensor->dtype() != DType::kString) return tensor->ToDoubles();
    }
    return {List<float>(name).begin(), List<float>(name).end()};
  }
  template <typename T>
  T One(std::string_view name, const T& otherwise) const {
    const T* value = std::get_if<T>(FindAttribute(*attributes_, name));
    return value ? *value : otherwise;
  }
  // The position of a string attribute's value among `spellings`, of which the first is the default.
  absl::StatusOr<int> Choice(std::string_view name, std::initializer_list<std::string_view> spellings) const {
    const auto given = One<std::string>(name, std::string(*spellings.begin()));
    const auto* found = std::ranges::find(spellings, given);
    if (found == spellings.end()) return Invalid("its attribute ", name, " cannot be ", Quoted(given));
    return static_cast<int>(found - spellings.begin());
  }

  absl::StatusOr<PostTransform> Transform() const {
    ABSL_ASSIGN_OR_RETURN(const int number,
                          Choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
    return static_cast<PostTransform>(number);
  }
  ClassLabels Labels() const {
    const auto numbers = Ints("classlabels_int64s");
    const auto texts = List<std::string>("classlabels_strings");
    return {{numbers.begin(), numbers.end()}, {texts.begin(), texts.end()}};
  }
  // False past the end of the list.
  bool Flag(std::string_view name, size_t index) const { return index < Ints(name).size() && Ints(name)[index] != 0; }
  absl::Status CheckLengths(std::initializer_list<std::string_view> names, size_t length) const {
    for (const std::string_view name : names) {
      if (Ints(name).size() != length) return Invalid("its attribute ", name, " must have ", length, " values");
    }
    return absl::OkStatus();
  }

 private:
  const Attributes* attributes_;
};

struct Tallied {
  Expr scores;
  int64_t num_trees;
};

DType TypeOfBounds(Expr x) { return x.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32; }

absl::Status CheckFeatureIds(absl::Span<const int64_t> features) {
  const auto is_odd = [](int64_t feature) { return feature < 0 || feature >= INT32_MAX; };
  return std::ranges::any_of(features, is_odd) ? Invalid("a tree tests a feature that is not there") : absl::OkStatus();
}

// The older ops list branches and leaves together, by the ids of their tree and of themselves. `prefix` is that of the
// attributes that hold the votes.
absl::StatusOr<Tallied> TallyListedTrees(const Ensemble& e, const std::string& prefix, const Forest& op, Expr x) {
  constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto modes = e.List<std::string>("nodes_modes");
  const std::vector<double> values = e.Reals("nodes_values"), weights = e.Reals(prefix + "_weights");
  ABSL_RETURN_IF_ERROR(e.CheckLengths(
      {"nodes_treeids", "nodes_nodeids", "nodes_featureids", "nodes_truenodeids", "nodes_falsenodeids"}, modes.size()));
  ABSL_RETURN_IF_ERROR(e.CheckLengths({prefix + "_treeids", prefix + "_nodeids", prefix + "_ids"}, weights.size()));
  if (values.size() != modes.size()) return Invalid("its attribute nodes_values must have ", modes.size(), " values");

  const auto trees = e.Ints("nodes_treeids"), ids = e.Ints("nodes_nodeids"), features = e.Ints("nodes_featureids");
  HashMap<std::pair<int64_t, int64_t>, int64_t> numbers;
  HashSet<int64_t> seen;
  Sizes roots;
  int64_t num_branches = 0, num_leaves = 0;
  for (size_t i = 0; i < modes.size(); ++i) {
    const int64_t number = modes[i] == "LEAF" ? TreeTables::LeafAt(num_leaves++) : num_branches++;
    if (!numbers.try_emplace({trees[i], ids[i]}, number).second)
      return Invalid("tree ", trees[i], " has two nodes ", ids[i]);
    if (seen.insert(trees[i]).second) roots.push_back(number);
  }
  const auto find = [&](int64_t tree, int64_t id) -> absl::StatusOr<int64_t> {
    const auto found = numbers.find({tree, id});
    if (found == numbers.end()) return Invalid("tree ", tree, " has no node ", id);
    return found->second;
  };

  TreeTables tables(TypeOfBounds(x), num_branches, num_leaves);
  const auto if_trues = e.Ints("nodes_truenodeids"), if_falses = e.Ints("nodes_falsenodeids");
  for (size_t i = 0, number = 0; i < modes.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* mode = std::ranges::find(kModes, modes[i]);
    if (mode == std::end(kModes)) return Invalid("a node cannot have the mode ", Quoted(modes[i]));
    ABSL_RETURN_IF_ERROR(CheckFeatureIds(features.subspan(i, 1)));
    ABSL_ASSIGN_OR_RETURN(const int64_t if_true, find(trees[i], if_trues[i]));
    ABSL_ASSIGN_OR_RETURN(const int64_t if_false, find(trees[i], if_falses[i]));
    tables.Set(static_cast<int64_t>(number++), {features[i],
                                                static_cast<TreeTables::Mode>(mode - std::begin(kModes)),
                                                {&values[i], 1},
                                                e.Flag("nodes_missing_value_tracks_true", i),
                                                if_true,
                                                if_false});
  }
  const auto voting_trees = e.Ints(prefix + "_treeids"), voters = e.Ints(prefix + "_nodeids");
  const auto targets = e.Ints(prefix + "_ids");
  std::vector<TreeTables::Vote> votes;
  for (size_t i = 0; i < weights.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const int64_t voter, find(voting_trees[i], voters[i]));
    // Old converters give branches weights too, which nothing reads.
    if (voter < 0) votes.push_back({TreeTables::LeafAt(voter), op.targets == 1 ? 0 : targets[i], weights[i]});
  }
  return Tallied{tables.Apply(op, x, roots, std::move(votes)), std::ssize(roots)};
}

Expr PlusBase(Expr scores, const std::vector<double>& base) {
  return base.empty() ? scores
                      : scores + ConstantLike(scores, Tensor::FromDoubles(scores.dtype(), {std::ssize(base)}, base));
}

absl::StatusOr<Exprs> BuildRegressor(const Attributes& attributes, const Call& call) {
  constexpr int kAverage = 3;
  const Ensemble e(attributes);
  ABSL_ASSIGN_OR_RETURN(const Expr x, FeatureRows(call));
  ABSL_ASSIGN_OR_RETURN(const PostTransform transform, e.Transform());
  ABSL_ASSIGN_OR_RETURN(const int aggregate, e.Choice("aggregate_function", {"SUM", "MIN", "MAX", "AVERAGE"}));
  const Forest op{e.One<int64_t>("n_targets", 1), static_cast<Forest::Tally>(aggregate % kAverage)};
  ABSL_ASSIGN_OR_RETURN(const Tallied tallied, TallyListedTrees(e, "target", op, x));
  ABSL_RETURN_IF_ERROR(call.builder->status());
  const Expr scores = aggregate == kAverage ? tallied.scores / static_cast<double>(tallied.num_trees) : tallied.scores;
  return Exprs{Transformed(PlusBase(scores, e.Reals("base_values")).CastTo(DType::kFloat32), transform)};
}

absl::StatusOr<Exprs> BuildClassifier(const Attributes& attributes, const Call& call) {
  const Ensemble e(attributes);
  ABSL_ASSIGN_OR_RETURN(const Expr x, FeatureRows(call));
  ABSL_ASSIGN_OR_RETURN(const PostTransform transform, e.Transform());
  const ClassLabels labels = e.Labels();
  std::vector<double> base = e.Reals("base_values");
  if (labels.size() == 2 && (base.size() > 1 || transform == PostTransform::kProbit))
    return Unsupported("runtimes differ on two classes with two base values, or with PROBIT");
  // Of two classes, converters mostly have all leaves vote under the id 0, and mean the second.
  const auto votes_only_for = [&](int64_t id) {
    return labels.size() == 2 && std::ranges::count(e.Ints("class_ids"), id) == std::ssize(e.Ints("class_ids"));
  };
  if (labels.size() == 2 && !votes_only_for(0) && !base.empty()) base = {votes_only_for(1) ? 0 : base[0], 0};
  ABSL_ASSIGN_OR_RETURN(const Tallied tallied,
                        TallyListedTrees(e, "class", {votes_only_for(0) ? 1 : labels.size()}, x));
  ABSL_RETURN_IF_ERROR(call.builder->status());
  const Expr scores = PlusBase(tallied.scores, base), narrow = scores.CastTo(DType::kFloat32);
  if (labels.size() != 2) return Exprs{labels.OfBest(scores), Transformed(narrow, transform)};
  const bool is_chance = std::ranges::all_of(e.Reals("class_weights"), [](double weight) { return weight >= 0; });
  const double bar = is_chance ? 0.5 : 0;
  if (votes_only_for(0)) return Exprs{labels.Of(scores > bar), ForBothClasses(narrow, is_chance, transform)};
  // These follow ONNX Runtime, which reads only the second score, and gives 0 or 1 for numbers if both have votes.
  const Expr second = scores.Apply(Gather{1}, Sizes{1});
  const ClassLabels named = votes_only_for(1) || !labels.texts.empty() ? labels : ClassLabels{{0, 1}};
  return Exprs{named.Of(second > (votes_only_for(1) ? bar : 0)), Transformed(narrow, transform)};
}

absl::StatusOr<Exprs> BuildEnsemble(const Attributes& attributes, const Call& call) {
  const Ensemble e(attributes);
  ABSL_ASSIGN_OR_RETURN(const Expr x, FeatureRows(call));
  const std::vector<double> modes = e.Reals("nodes_modes"), splits = e.Reals("nodes_splits");
  const std::vector<double> weights = e.Reals("leaf_weights"), members = e.Reals("membership_values");
  ABSL_RETURN_IF_ERROR(e.CheckLengths(
      {"nodes_featureids", "nodes_truenodeids", "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs"},
      modes.size()));
  ABSL_RETURN_IF_ERROR(e.CheckLengths({"leaf_targetids"}, weights.size()));
  const auto features = e.Ints("nodes_featureids"), roots = e.Ints("tree_roots");
  ABSL_RETURN_IF_ERROR(CheckFeatureIds(features));
  const auto aggregate = e.One<int64_t>("aggregate_function", 1), transform = e.One<int64_t>("post_transform", 0);
  const auto is_odd_mode = [](double mode) {
    return !(mode >= 0 && mode <= static_cast<int>(TreeTables::Mode::kMember));
  };
  if (splits.size() != modes.size() || std::ranges::any_of(modes, is_odd_mode) || aggregate < 0 || aggregate > 3 ||
      transform < 0 || transform > static_cast<int>(PostTransform::kProbit)) {
    return Invalid("its splits, modes, aggregate function or transform are out of range");
  }

  bool is_sound = std::ranges::all_of(roots, [&](int64_t root) { return root >= 0 && root < std::ssize(modes); });
  const auto child = [&](const std::string& side, size_t i) {
    const int64_t id = e.Ints("nodes_" + side + "nodeids")[i];
    const bool is_leaf = e.Flag("nodes_" + side + "leafs", i);
    is_sound &= id >= 0 && id < std::ssize(is_leaf ? weights : modes);
    return is_leaf ? TreeTables::LeafAt(id) : id;
  };
  TreeTables tables(TypeOfBounds(x), std::ssize(modes), std::ssize(weights));
  absl::Span<const double> sets = members;
  for (size_t i = 0; i < modes.size(); ++i) {
    const auto mode = static_cast<TreeTables::Mode>(static_cast<int>(modes[i]));
    absl::Span<const double> values(&splits[i], 1);
    if (mode == TreeTables::Mode::kMember) {
      // A NaN ends each set.
      values = sets.first(std::ranges::find_if(sets, [](double value) { return std::isnan(value); }) - sets.begin());
      sets.remove_prefix(std::min(values.size() + 1, sets.size()));
    }
    tables.Set(static_cast<int64_t>(i), {features[i], mode, values, e.Flag("nodes_missing_value_tracks_true", i),
                                         child("true", i), child("false", i)});
  }
  if (!is_sound) return Invalid("a tree refers to a node that is not there");
  std::vector<TreeTables::Vote> votes;
  for (const int64_t target : e.Ints("leaf_targetids"))
    votes.push_back({std::ssize(votes), target, weights[votes.size()]});
  const Forest op{e.One<int64_t>("n_targets", 1), static_cast<Forest::Tally>(std::max<int64_t>(aggregate - 1, 0))};
  const Expr sums = tables.Apply(op, x, {roots.begin(), roots.end()}, std::move(votes));
  ABSL_RETURN_IF_ERROR(call.builder->status());
  const Expr scores = aggregate == 0 ? sums / static_cast<double>(roots.size()) : sums;
  return Exprs{Transformed(scores, static_cast<PostTransform>(transform)).CastTo(x.dtype())};
}

Dim NumRows(const Type& x) { return !x.is_ranked() || x.rank() == 0 ? Dim::Unknown() : (x.rank() == 1 ? 1 : x.dim(0)); }

Type TargetsType(DType dtype, const Attributes& attributes, const Type& x) {
  return {dtype, Dims{NumRows(x), Ensemble(attributes).One<int64_t>("n_targets", 1)}};
}

}  // namespace

std::vector<ContribOp> EnsembleContribOps() {
  using Types = std::vector<Type>;
  const auto define = [](std::string_view name, int results, auto build, auto infer) {
    return ContribOp{name,  "r", results,          [](const Attributes& /*all*/) { return true; },
                     build, 0,   kClassicalDomain, infer};
  };
  return {
      define("TreeEnsembleRegressor", 1, BuildRegressor,
             [](const Attributes& all, const Type& x) { return Types{TargetsType(DType::kFloat32, all, x)}; }),
      define("TreeEnsemble", 1, BuildEnsemble,
             [](const Attributes& all, const Type& x) { return Types{TargetsType(x.dtype, all, x)}; }),
      define("TreeEnsembleClassifier", 2, BuildClassifier,
             [](const Attributes& all, const Type& x) {
               const ClassLabels labels = Ensemble(all).Labels();
               return Types{{labels.ToTensor().dtype(), Dims{NumRows(x)}},
                            {DType::kFloat32, Dims{NumRows(x), labels.size()}}};
             }),
  };
}

}  // namespace graphopt::ops
