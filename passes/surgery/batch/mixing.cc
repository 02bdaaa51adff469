#include "passes/surgery/batch/mixing.h"

#include <algorithm>

#include "graphopt/ir/ops/shape.h"
#include "ir/support/hash_map.h"
#include "ir/types/symbols.h"
#include "passes/algebra/reshaping.h"

namespace graphopt {
namespace {

// Where the samples are in a tensor: along `axis`, each has runs of `run` positions.
struct Place {
  int64_t axis;
  Dim run = 1;
};

Dim ProductAfter(const Dims& dims, int64_t axis) { return Product({dims.begin() + axis + 1, dims.end()}); }

class BatchFollower {
 public:
  BatchFollower(Dim batch, int64_t old_size) : batch_(std::move(batch)), old_size_(old_size) {}

  void Start(const Value* input) { places_[input] = {0}; }

  absl::Status Follow(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      for (int i = 0; i < node.num_bodies(); ++i) {
        for (const Value* input : node.body(i).inputs()) {
          if (places_.contains(input->captured())) places_[input] = Place(places_.at(input->captured()));
        }
        ABSL_RETURN_IF_ERROR(Follow(node.body(i)));
      }
      if (node.Is<ops::Shape, ops::Size>() || KeepsApart(node)) continue;
      return Invalid("the batch cannot be made dynamic, since its samples would mix in ", node.Describe(),
                     "; export the model with a dynamic axis");
    }
    return absl::OkStatus();
  }

  // Whether the samples can be told apart in an output.
  bool IsPlain(const Value* output) const {
    const auto found = places_.find(output);
    return found == places_.end() || found->second.axis == 0 || output->type().dim(found->second.axis) == batch_;
  }

 private:
  bool KeepsApart(const Node& node) {
    const auto operands = node.operands_and_captures();
    const auto source = std::ranges::find_if(operands, [&](const Value* value) { return places_.contains(value); });
    if (std::ranges::any_of(operands, [&](const Value* value) { return sums_.contains(value); })) {
      for (const Value* result : node.results()) sums_.insert(result);
      return source == operands.end();
    }
    if (source == operands.end()) return true;
    const Place from = places_.at(*source);
    if (node.op().Has(kReshapes) && source == operands.begin()) return FollowReshape(node, from);
    // What works along an axis of several elements mixed them before, so that axis is no batch.
    if (source == operands.begin() && WorksAlong(node, from.axis)) return old_size_ > 1;
    return std::ranges::all_of(node.results(), [&](const Value* result) {
      return result->num_uses() == 0 || FollowInto(result, from) || old_size_ > 1;
    });
  }

  bool FollowInto(const Value* result, const Place& from) {
    if (!IsKnown(result)) return true;
    const Dims& dims = result->type().dims();
    if (dims.empty()) return sums_.insert(result).second;
    const auto holds_batch = [&](const Dim& dim) { return std::ranges::count(SymbolsOf(dim), batch_) > 0; };
    const auto dim = std::ranges::find_if(dims, holds_batch);
    if (std::ranges::count_if(dims, holds_batch) != 1 || !DivideExactly(*dim, batch_)) return false;
    places_[result] = {dim - dims.begin(), DivideExactly(*dim, batch_ * from.run) ? from.run : 1};
    return true;
  }

  bool FollowReshape(const Node& node, const Place& from) {
    if (!IsKnown(node.result())) return true;
    const Dim stride = from.run * ProductAfter(node.operand(0)->type().dims(), from.axis);
    const auto place_in = [&](const Dims& dims, const Dim& batch) -> std::optional<Place> {
      for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
        const std::optional<Dim> run = DivideExactly(stride, ProductAfter(dims, axis));
        if (run && DivideExactly(dims[axis], batch * *run)) return Place{axis, *run};
      }
      return std::nullopt;
    };
    Dims dims = node.result()->type().dims();
    if (const std::optional<Place> place = place_in(dims, batch_)) return places_.emplace(node.result(), *place).second;
    // The samples are torn apart. If they were at the old size too, the axis is no batch.
    for (Dim& dim : dims) {
      dim = Substitute(dim,
                       [&](const Dim& part) { return part == batch_ ? std::optional<Dim>(old_size_) : std::nullopt; });
    }
    return old_size_ > 1 && !place_in(dims, old_size_);
  }

  // The trail ends at a size that depends on the data.
  static bool IsKnown(const Value* value) {
    return value->type().is_ranked() && std::ranges::all_of(value->type().dims(), &Dim::is_named);
  }

  Dim batch_;
  int64_t old_size_;
  HashMap<const Value*, Place> places_;
  // What is computed from all samples together.
  HashSet<const Value*> sums_;
};

}  // namespace

bool WorksAlong(const Node& node, int64_t axis) {
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, node.op().name()) > 0;
  };
  const int64_t rank = node.operand(0)->type().rank();
  const Attributes attributes = node.op().attributes();
  const auto* given = std::get_if<int64_t>(FindAttribute(attributes, "axis"));
  const int64_t own = given ? (*given + rank) % rank : rank - 1;
  if (is_among({"Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "LogCumSumExp"})) return axis == own;
  if (is_among({"LayerNormalization", "RMSNormalization"})) return axis >= own;
  if (is_among({"CumSum", "CumProd"})) return KnownAxes(node.operand(1), rank).value_or(Sizes{axis}) == Sizes{axis};
  if (is_among({"MeanVarianceNormalization"})) {
    const auto* axes = std::get_if<Sizes>(FindAttribute(attributes, "axes"));
    return !axes || std::ranges::any_of(*axes, [&](int64_t one) { return (one + rank) % rank == axis; });
  }
  if (is_among({"LSTM", "GRU", "RNN"})) {
    const auto* layout = std::get_if<int64_t>(FindAttribute(attributes, "layout"));
    return axis != (layout && *layout == 1 ? 0 : 1);
  }
  return axis != 0 && is_among({"Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool", "LRN", "Attention",
                                "InstanceNormalization", "GroupNormalization"});
}

absl::Status CheckSamplesStayApart(const Graph& graph, const std::vector<int>& inputs, int64_t old_size) {
  // Sizes are easier to follow if they have names, those of one name are equal, and none is 0.
  const std::unique_ptr<Graph> trial = graph.Clone();
  const Dim batch = AsPositive(InputSymbol("batch", inputs.front(), 0));
  BatchFollower follower(batch, old_size);
  for (const Value* input : trial->inputs()) {
    if (!input->type().is_ranked()) continue;
    Dims dims = input->type().dims();
    for (int axis = 0; Dim& dim : dims) {
      if (!dim.is_static())
        dim = AsPositive(dim.is_named() ? Dim::Symbol(dim.ToString()) : InputSymbol("size", input->index(), axis));
      ++axis;
    }
    if (std::ranges::count(inputs, input->index()) > 0) {
      dims[0] = batch;
      follower.Start(input);
    }
    trial->SetInputType(input->index(), {input->type().dtype, std::move(dims)});
  }
  ABSL_RETURN_IF_ERROR(trial->ReinferAll().status());
  ABSL_RETURN_IF_ERROR(follower.Follow(*trial));
  for (size_t i = 0; i < trial->outputs().size(); ++i) {
    if (follower.IsPlain(trial->outputs()[i])) continue;
    return Invalid("the batch cannot be made dynamic, since its samples would run together in output ",
                   Quoted(trial->output_names()[i]), "; export the model with a dynamic axis");
  }
  return absl::OkStatus();
}

}  // namespace graphopt
