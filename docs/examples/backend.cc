// A backend with one node of its own. Everything else falls back to the reference interpreter:
// graph-opt run MODEL --plugin libexample_backend.so --backend tiny
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/lowering/plugin.h"

namespace graphopt {
namespace {

// a * b + c, on floats of one shape.
struct MultiplyAdd {
  static constexpr OpInfo kInfo{.name = "MultiplyAdd", .required_operands = 3, .domain = "tiny"};
  // Worked out once, so that the kernel need not.
  int64_t count = 0;

  void Fields(FieldVisitor& f) { f("count", count); }
  absl::Status Infer(InferContext& c) const { return c.Yield(c.dtype(0), c.dims(0)); }

  // `count` repeats what the types say, so a later pass could make it stale.
  absl::Status Verify(const Node& node) const {
    const Dim elements = Product(node.result()->type().dims());
    if (elements == count) return absl::OkStatus();
    return Invalid("its count is ", count, ", but its result has ", elements.ToString(), " elements");
  }

  // Lets the reference interpreter run it.
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const {
    return Values{b.Add(ops::Add{}, b.Add(ops::Mul{}, node.operand(0), node.operand(1)), node.operand(2))};
  }
};

Rule SelectMultiplyAdd() {
  const Pattern x = Any(), y = Any(), z = Any(), sum = Op<ops::Add>(Op<ops::Mul>(x, y).UsedOnce(), z);
  return {"select-multiply-add", "A product and a sum are one loop.", sum, [=](const Match& m, Builder& b) -> Rewrite {
            const Type& type = m.type(sum);
            if (!type.is_static() || type.dtype != DType::kFloat32) return Refuse("it is no float of a known shape");
            for (const Pattern& operand : {x, y, z}) {
              if (m.type(operand).shape != type.shape) return Refuse("an operand is broadcast");
            }
            return b.Add(MultiplyAdd{Product(type.dims()).value()}, m[x], m[y], m[z]);
          }};
}

class TinyBackend final : public Backend {
 public:
  std::string name() const override { return "tiny"; }

  absl::Status Supports(const Node& node) const override {
    return node.Is<MultiplyAdd>() ? absl::OkStatus() : Unsupported("this backend only multiplies and adds");
  }

  Pipeline Passes(Stage stage) const override {
    if (stage != Stage::kSelection) return {};
    return {Phase{{RewritePass("tiny-select", "Makes the nodes of the tiny backend.", {SelectMultiplyAdd()})}}};
  }

  absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& /*weights*/) const override {
    const auto run = [count = node.As<MultiplyAdd>()->count](const Buffers& buffers) {
      for (int64_t i = 0; i < count; ++i) {
        buffers.result()[i] = buffers.operand(0)[i] * buffers.operand(1)[i] + buffers.operand(2)[i];
      }
      return absl::OkStatus();
    };
    return Kernel{.implementation = "tiny loop", .run = run, .may_overwrite = {0, 1, 2}};
  }
};

}  // namespace
}  // namespace graphopt

GRAPHOPT_PLUGIN(extensions) {
  extensions.backends["tiny"] = [](int /*threads*/) { return std::make_shared<graphopt::TinyBackend>(); };
}
