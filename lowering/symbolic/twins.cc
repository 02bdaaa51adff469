#include "lowering/symbolic/twins.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "ir/support/hash_map.h"
#include "lowering/layout/caches.h"

namespace graphopt {
namespace {

bool HaveOneType(const Value* a, const Value* b) { return a->type().IsSpelledLike(b->type()); }

bool IsDense(const Value* value) { return !value->strided_layout() && !value->ProducedBy<Append>(); }

bool AreSameClusters(const Graph& a, const Graph& b) {
  HashMap<const Value*, const Value*> counterparts = {{nullptr, nullptr}};
  const auto correspond = [&](const Value* x, const Value* y) { return counterparts.at(x) == y; };
  for (const Value* input : a.inputs()) counterparts[input] = b.inputs()[input->index()];
  const auto are_same = [&](const Node& x, const Node& y) {
    counterparts[x.result()] = y.result();
    return x.op() == y.op() && std::ranges::equal(x.operands(), y.operands(), correspond);
  };
  return std::ranges::equal(a.nodes(), b.nodes(), are_same) && std::ranges::equal(a.outputs(), b.outputs(), correspond);
}

}  // namespace

size_t TwinHash(const Node& node) {
  size_t hash = node.op().Hash();
  for (const Dim& dim : node.result()->type().dims()) hash = absl::HashOf(hash, dim.Hash());
  return absl::HashOf(hash, node.num_bodies() > 0 ? node.body(0).num_nodes() : 0);
}

// Inference may read the elements of small operands, but where it does those of floats, they show in the results' dims.
bool AreTwins(const Node& a, const Node& b) {
  const auto is_alike = [](const Value* x, const Value* y) {
    if (!x || !y) return x == y;
    const Type& type = x->type();
    const bool is_spelled_out = type.contents && std::ranges::none_of(*type.contents, &Dim::is_unknown);
    return HaveOneType(x, y) && (x == y || is_spelled_out || IsFloat(type.dtype));
  };
  return a.op() == b.op() && std::ranges::equal(a.operands(), b.operands(), is_alike) &&
         std::ranges::equal(a.results(), b.results(), HaveOneType) &&
         (a.num_bodies() == 0 || AreSameClusters(a.body(0), b.body(0)));
}

bool MayShareKernel(const Node& a, const Node& b) {
  const auto lie_alike = [](const Value* x, const Value* y) {
    if (!x || x == y) return true;
    const auto is_number = [](const Value* value) {
      return value->constant() && value->constant()->num_elements() == 1;
    };
    if ((is_number(x) || is_number(y)) && !(is_number(x) && is_number(y) && *x->constant() == *y->constant()))
      return false;
    return x->layout() == y->layout() && IsDense(x) && IsDense(y);
  };
  // A kernel may read an operand that comes twice only once.
  const auto repeats = [](const Node& node) {
    Values operands = node.CopyOperands();
    std::erase(operands, nullptr);
    return HashSet<const Value*>(operands.begin(), operands.end()).size() < operands.size();
  };
  if (repeats(a)) return false;
  return std::ranges::equal(a.operands(), b.operands(), lie_alike) &&
         std::ranges::equal(a.results(), b.results(), lie_alike);
}

}  // namespace graphopt
