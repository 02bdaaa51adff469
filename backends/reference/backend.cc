#include "graphopt/backends/reference.h"
#include "graphopt/ir/interpreter.h"
#include "lowering/interpreter_kernel.h"

namespace graphopt {
namespace {

class Reference final : public Backend {
 public:
  std::string name() const override { return "reference"; }

  absl::Status Supports(const Node& node) const override {
    return CanEvaluate(node) ? absl::OkStatus() : Unsupported("it has no reference kernel");
  }

  absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& /*weights*/) const override {
    return InterpreterKernel(node);
  }
};

}  // namespace

std::shared_ptr<const Backend> ReferenceBackend() { return std::make_shared<Reference>(); }

}  // namespace graphopt
