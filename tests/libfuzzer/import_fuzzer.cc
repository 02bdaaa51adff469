// A model, binary or text, and all that is then done with it.
#include "graphopt/ir/onnx.h"
#include "tests/libfuzzer/harness.h"
#include "tests/libfuzzer/pipeline.h"

void graphopt::fuzz::TryInput(std::string_view bytes) {
  const absl::StatusOr<Model> model =
      bytes.starts_with('<') ? ModelFromText(bytes) : ModelFromBytes(std::string(bytes));
  if (Passes(model.status())) RunPipeline(*model, bytes.size());
}
