#include "tools/cli/flops.h"

#include <algorithm>

#include "graphopt/ir/ops/linear.h"

namespace graphopt::cli {
namespace {

// The product of the dims from `first` up to `last`, which count from the end if negative.
Dim Volume(const Value* value, int first = 0, std::optional<int> last = {}) {
  if (!value || !value->type().is_ranked()) return Dim::Unknown();
  const Dims& dims = value->type().dims();
  const int rank = value->type().rank();
  const int begin = first < 0 ? first + rank : first;
  const int end = last.value_or(rank) < 0 ? *last + rank : last.value_or(rank);
  if (begin < 0 || begin > end || end > rank) return Dim::Unknown();
  return Product({dims.begin() + begin, dims.begin() + end});
}

Dim MultiplyAdds(const Node& node) {
  const auto is = [&](std::initializer_list<std::string_view> names) {
    return node.op().domain().empty() && node.num_results() > 0 && std::ranges::count(names, node.op().name()) > 0;
  };
  const Value* x = node.operand(0);
  if (const auto* gemm = node.As<ops::Gemm>()) {
    return Volume(node.result()) * (gemm->trans_a ? Volume(x, 0, 1) : Volume(x, -1));
  }
  if (is({"MatMul", "MatMulInteger", "QLinearMatMul"})) return Volume(node.result()) * Volume(x, -1);
  if (is({"Conv", "ConvInteger"})) return Volume(node.result()) * Volume(node.operand(1), 1);
  if (is({"QLinearConv"})) return Volume(node.result()) * Volume(node.operand(3), 1);
  if (is({"ConvTranspose"})) return Volume(x) * Volume(node.operand(1), 1);
  if (is({"RNN", "GRU", "LSTM"})) return Volume(x, 0, -1) * (Volume(node.operand(1)) + Volume(node.operand(2)));
  if (is({"Attention"})) {
    // Each element of the queries, and of the result, meets every key once.
    const Dim past = node.operand(4) ? Volume(node.operand(4), -2, -1) : 0;
    return (Volume(x) + Volume(node.result())) * (Volume(node.operand(1), -2, -1) + past);
  }
  return 0;
}

}  // namespace

Dim Flops(const Node& node) { return MultiplyAdds(node) * 2; }

}  // namespace graphopt::cli
