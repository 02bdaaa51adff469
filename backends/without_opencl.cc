// What stands for the OpenCL backend in a build with GRAPHOPT_OPENCL off.
#include "graphopt/backends/opencl.h"

#ifdef GRAPHOPT_WITHOUT_OPENCL

namespace graphopt {
namespace {

absl::Status Absent() { return Unsupported("this build has no OpenCL; use another backend, or set GRAPHOPT_OPENCL"); }

class AbsentOpenCl final : public Backend {
 public:
  std::string name() const override { return "opencl"; }
  absl::Status Supports(const Node& /*node*/) const override { return Absent(); }
  Pipeline Passes(Stage stage) const override {
    if (stage != Stage::kSymbolic) return {};
    return {{{Required({"refuse-opencl", "Fails, since this build has no OpenCL.",
                        [](Graph&, PassManager&) -> absl::StatusOr<bool> { return Absent(); }})}}};
  }
  absl::StatusOr<Kernel> Compile(const Node& /*node*/, WeightCache& /*weights*/) const override { return Absent(); }
};

}  // namespace

absl::StatusOr<std::vector<OpenClDevice>> OpenClDevices() { return Absent(); }
absl::StatusOr<OpenClDevice> FindOpenClDevice(std::string_view /*device*/) { return Absent(); }

std::shared_ptr<const Backend> OpenClBackend(const OpenClOptions& /*options*/) {
  return std::make_shared<AbsentOpenCl>();
}

}  // namespace graphopt

#endif
