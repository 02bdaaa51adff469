// Rules about the shortest way to write a matrix product.
#include "graphopt/ir/ops/linear.h"

#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/rule.h"
#include "passes/rules/arithmetic.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::Gemm;
using ops::MatMul;
using ops::Mul;
using ops::Transpose;

// Runtimes know a quantized product by the ops around it.
Pattern Unquantized(const Pattern& x) {
  return x.Where([](const Value& value) { return !value.producer() || !value.producer()->op().Has(kQuantizes); },
                 "not be dequantized");
}

// Runtimes have no Gemm of integers.
Pattern Matrix() {
  return Unquantized(Floats()).Where([](const Value& value) { return value.type().rank() == 2; }, "be a matrix");
}

Gemm AsGemm(const Node& product) { return product.Is<Gemm>() ? *product.As<Gemm>() : Gemm{}; }

Rule FoldAddIntoGemm() {
  const Pattern left = Matrix(), right = Matrix(), addend = Any(), product = Op<MatMul, Gemm>(left, right);
  return {"fold-add-into-gemm", "A product of two matrices plus an addend is a Gemm.",
          Op<Add>(product.UsedOnce(), addend), [=](const Match& m, Builder& b) -> Rewrite {
            if (m.node(product).operand(2)) return Refuse("the Gemm has an addend");
            if (!BroadcastsTo(m.type(addend), m.type(product))) return Refuse("the addend may enlarge the product");
            Gemm gemm = AsGemm(m.node(product));
            gemm.beta = 1;
            return b.Add(gemm, m[left], m[right], m[addend]);
          }};
}

Rule FoldTransposeIntoGemm() {
  const auto swaps = [](const Value& value) { return value.ProducedBy<Transpose>()->perm == Sizes{1, 0}; };
  const Pattern x = Matrix(), transposed = Op<Transpose>(x).Where(swaps, "swap the two axes");
  return {"fold-transpose-into-gemm", "Gemm transposes its own operands.",
          OneOf({Op<Gemm, MatMul>(transposed, Matrix()), Op<Gemm, MatMul>(Matrix(), transposed)}),
          [=](const Match& m, Builder& b) -> Rewrite {
            const int index = m.root().operand(0) == m[transposed] ? 0 : 1;
            Gemm gemm = AsGemm(m.root());
            (index == 0 ? gemm.trans_a : gemm.trans_b) ^= true;
            Values operands = m.root().CopyOperands();
            operands[index] = m[x];
            return b.Add(gemm, operands);
          }};
}

Rule MergeProductScales() {
  const auto scalar = [] {
    return Uniform().Where([](const Value& value) { return value.constant()->num_elements() == 1; }, "be one element");
  };
  const Pattern left = Floats(), right = Any(), first = scalar(), second = scalar();
  return {"merge-product-scales", "(a * s) @ (b * t) is (a * (s * t)) @ b.",
          Op<MatMul>(Op<Mul>(left, first).UsedOnce(), Op<Mul>(right, second).UsedOnce()),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (!BroadcastsTo(m.type(first), m.type(left)) || !BroadcastsTo(m.type(second), m.type(left)) ||
                !BroadcastsTo(m.type(second), m.type(right))) {
              return Refuse("a scale may raise the rank");
            }
            if (!IsModerateFactor(m.constant(first)) || !IsModerateFactor(m.constant(second))) {
              return Refuse("the product of the scales may be out of range");
            }
            return b.Add(MatMul{}, b.Add(Mul{}, m[left], b.Add(Mul{}, m[first], m[second])), m[right]);
          }};
}

}  // namespace

Rules LinearRules() { return {FoldAddIntoGemm(), FoldTransposeIntoGemm(), MergeProductScales()}; }

}  // namespace graphopt
