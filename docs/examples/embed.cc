// Loads a model, optimizes and compiles it, and runs it on a buffer of the caller's: embed MODEL
#include <iostream>

#include "graphopt/backends/onednn.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/lowering/executable.h"

namespace graphopt {

absl::Status RunOnGray(const char* path) {
  ABSL_ASSIGN_OR_RETURN(const Model model, LoadModel(path));
  ABSL_ASSIGN_OR_RETURN(const Executable executable, Executable::Compile(model, OnednnBackend()));
  const std::vector<float> pixels(3 * 256 * 256, 0.5F);
  const Tensor image = Tensor::Borrow(DType::kFloat32, {1, 3, 256, 256}, pixels.data());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> outputs, executable.Run({image}));
  const auto& result = std::get<Tensor>(outputs[0]);
  std::cout << result.type().ToString() << " starts with " << result.DoubleAt(0) << '\n';
  return absl::OkStatus();
}

}  // namespace graphopt

int main(int argc, char** argv) {
  const absl::Status status = argc == 2 ? graphopt::RunOnGray(argv[1]) : graphopt::Invalid("usage: embed MODEL");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
