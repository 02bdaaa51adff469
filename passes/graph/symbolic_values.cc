// Value numbering for the small integer tensors whose elements inference knows as expressions: shapes, and what is
// computed from them. Each is computed once, and from the values at hand where that takes fewer nodes.
#include <algorithm>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/support/hash_map.h"
#include "passes/graph/builtin.h"
#include "passes/rewrite/savings.h"

namespace graphopt {
namespace {

constexpr std::string_view kSymbolicValuesName = "share-shapes";
// Bounds the search among the values that hold one expression.
constexpr size_t kMaxHolders = 16;

bool IsSymbolic(const Type& type) {
  return type.contents && !ToSizes(*type.contents) && std::ranges::none_of(*type.contents, &Dim::is_unknown);
}

const Dims& ContentsOf(const Value* value) { return *value->type().contents; }

struct DimHash {
  size_t operator()(const Dim& dim) const { return dim.Hash(); }
};

struct SameContents {
  size_t operator()(const Type& type) const {
    size_t hash = absl::HashOf(type.dtype, type.rank());
    for (const Dim& element : *type.contents) hash = absl::HashOf(hash, element.Hash());
    return hash;
  }
  bool operator()(const Type& a, const Type& b) const { return a.IsSpelledLike(b); }
};

// The values before the node at hand, by what they hold. Every answer lists the earliest first.
class Available {
 public:
  void Add(Value* value) {
    const Type& type = value->type();
    const Entry entry{value, value->producer() ? value->producer()->id() : 0};
    if (type.is_ranked()) List(entry, type.dims(), tensors_);
    if (!IsSymbolic(type)) return;
    if (!Twin(type)) twins_.insert_or_assign(type, entry);
    if (type.dtype == DType::kInt64 && type.rank() == 1) List(entry, *type.contents, vectors_);
  }
  void Forget(const std::vector<uint64_t>& ids) { erased_.insert(ids.begin(), ids.end()); }

  // Null if there is none.
  Value* Twin(const Type& type) const {
    const auto found = twins_.find(type);
    return found == twins_.end() || erased_.contains(found->second.producer) ? nullptr : found->second.value;
  }
  Values VectorsHolding(const Dim& element) const { return Find(vectors_, element); }
  Values TensorsWithDim(const Dim& dim) const { return Find(tensors_, dim); }

 private:
  struct Entry {
    Value* value;
    // The id tells whether the value is still there.
    uint64_t producer;
  };
  using Index = HashMap<Dim, std::vector<Entry>, DimHash>;

  void List(const Entry& entry, const Dims& dims, Index& index) {
    for (const Dim& dim : dims) {
      if (dim.is_static()) continue;
      std::vector<Entry>& holders = index[dim];
      std::erase_if(holders, [&](const Entry& holder) { return erased_.contains(holder.producer); });
      if (holders.size() < kMaxHolders) holders.push_back(entry);
    }
  }
  Values Find(const Index& index, const Dim& dim) const {
    Values values;
    if (const auto found = index.find(dim); found != index.end()) {
      for (const Entry& holder : found->second) {
        if (!erased_.contains(holder.producer)) values.push_back(holder.value);
      }
    }
    return values;
  }

  HashMap<Type, Entry, SameContents, SameContents> twins_;
  Index vectors_;
  Index tensors_;
  HashSet<uint64_t> erased_;
};

// Each of these builds an int64 scalar or vector with the contents of `type` in one way, or gives null.

Value* AsPartOfShape(const Type& type, const Available& available, Builder& b) {
  if (type.rank() != 1) return nullptr;
  for (Value* tensor : available.TensorsWithDim(*std::ranges::find_if_not(*type.contents, &Dim::is_static))) {
    const Dims& dims = tensor->type().dims();
    const auto part = std::ranges::search(dims, *type.contents);
    if (part.empty()) continue;
    const std::optional<int64_t> end =
        part.end() == dims.end() ? std::nullopt : std::optional(part.end() - dims.begin());
    return b.Add(ops::Shape{part.begin() - dims.begin(), end}, tensor);
  }
  return nullptr;
}

Value* AsConcat(const Type& type, const Available& available, Builder& b) {
  if (type.rank() != 1) return nullptr;
  Values parts;
  for (auto next = type.contents->begin(), end = type.contents->end(); next != end;) {
    Value* longest = nullptr;
    if (next->is_static())
      longest = b.Ints(*ToSizes({next, std::find_if_not(next, end, std::mem_fn(&Dim::is_static))}));
    for (Value* vector : available.VectorsHolding(*next)) {
      const Dims& held = ContentsOf(vector);
      const bool fits = std::ssize(held) <= end - next && std::equal(held.begin(), held.end(), next);
      if (fits && (!longest || held.size() > ContentsOf(longest).size())) longest = vector;
    }
    if (!longest) return nullptr;
    next += std::ssize(ContentsOf(parts.emplace_back(longest)));
  }
  return b.Add(ops::Concat{}, parts);
}

// A vector that holds the first of `wanted`, and as many of the others as can be.
Value* BestSource(const Dims& wanted, const Available& available, Builder& b) {
  const auto count_in = [&](const Dims& held) {
    return std::ranges::count_if(wanted, [&](const Dim& dim) { return std::ranges::count(held, dim) > 0; });
  };
  if (const Values vectors = available.VectorsHolding(wanted.front()); !vectors.empty()) {
    return std::ranges::max(vectors, {}, [&](const Value* vector) { return count_in(ContentsOf(vector)); });
  }
  const Values tensors = available.TensorsWithDim(wanted.front());
  if (tensors.empty()) return nullptr;
  return b.Add(ops::Shape{},
               std::ranges::max(tensors, {}, [&](const Value* tensor) { return count_in(tensor->type().dims()); }));
}

Value* AsGather(const Type& type, const Available& available, Builder& b) {
  Dims wanted = *type.contents;
  std::ranges::stable_partition(wanted, std::not_fn(&Dim::is_static));
  Values sources;
  Dims pool;
  while (!wanted.empty()) {
    Value* source = wanted.front().is_static() ? b.Ints(*ToSizes(wanted)) : BestSource(wanted, available, b);
    if (!source || !source->type().contents) return nullptr;
    std::ranges::copy(ContentsOf(sources.emplace_back(source)), std::back_inserter(pool));
    std::erase_if(wanted, [&](const Dim& dim) { return std::ranges::count(pool, dim) > 0; });
  }
  if (pool.size() > Type::kMaxContents) return nullptr;
  Sizes indices;
  for (const Dim& element : *type.contents) indices.push_back(std::ranges::find(pool, element) - pool.begin());
  Value* joined = sources.size() == 1 ? sources.front() : b.Add(ops::Concat{}, sources);
  return b.Add(ops::Gather{}, joined, b.Constant(Tensor::FromInts(DType::kInt64, type.sizes(), indices)));
}

// Returns whether `value` is replaced.
absl::StatusOr<bool> Share(Value* value, Available& available, Graph& graph, PassManager& manager) {
  const auto commit = [&](Edit& edit, Value* replacement) -> absl::StatusOr<bool> {
    ABSL_ASSIGN_OR_RETURN(const bool applied, edit.Commit({{value, replacement}}));
    available.Forget(edit.erased());
    for (const Node* node : edit.added()) available.Add(node->result());
    return applied;
  };
  if (Value* twin = available.Twin(value->type())) {
    Edit edit(manager, graph, value->producer(), kSymbolicValuesName);
    return commit(edit, twin);
  }
  if (value->type().dtype != DType::kInt64 || value->type().rank() > 1) return false;
  for (const auto build : {AsPartOfShape, AsConcat, AsGather}) {
    Edit edit(manager, graph, value->producer(), kSymbolicValuesName);
    Value* rebuilt = build(value->type(), available, edit.builder());
    if (!rebuilt) continue;
    // When all Gathers read from the best source, the other sources go with their last readers.
    const bool changes_source = value->ProducedBy<ops::Gather>() && rebuilt->ProducedBy<ops::Gather>() &&
                                edit.builder().added().size() == 2 &&
                                rebuilt->producer()->operand(0) != value->producer()->operand(0);
    if (SavingsOf(edit.builder(), {{value, rebuilt}}).nodes < (changes_source ? 0 : 1)) continue;
    ABSL_ASSIGN_OR_RETURN(const bool applied, commit(edit, rebuilt));
    if (applied) return true;
  }
  return false;
}

absl::StatusOr<bool> ShareShapes(Graph& graph, PassManager& manager) {
  Available available;
  for (Value* input : graph.inputs()) available.Add(input);
  bool changed = false;
  for (Node& node : graph.nodes()) {
    if (changed) ABSL_RETURN_IF_ERROR(graph.Reinfer(node).status());
    if (node.num_results() == 1 && node.is_used() && IsSymbolic(node.result()->type())) {
      ABSL_ASSIGN_OR_RETURN(const bool replaced, Share(node.result(), available, graph, manager));
      changed |= replaced;
      if (replaced) continue;
    }
    for (Value* result : node.results()) available.Add(result);
  }
  return changed;
}

}  // namespace

Pass ShareShapesPass() {
  return {std::string(kSymbolicValuesName), "Computes each symbolic size or shape once, in the fewest nodes.",
          ShareShapes};
}

}  // namespace graphopt
