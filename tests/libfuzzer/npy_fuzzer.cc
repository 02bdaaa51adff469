// An array for `--input`.
#include "absl/log/absl_check.h"
#include "ir/types/numeric.h"
#include "tests/libfuzzer/harness.h"
#include "tools/cli/data/npy.h"

void graphopt::fuzz::TryInput(std::string_view bytes) {
  const absl::StatusOr<Tensor> tensor = cli::ReadNpy(ScratchFile("input.npy", bytes));
  if (!Passes(tensor.status())) return;
  ABSL_CHECK_LT(tensor->num_bytes(), std::ssize(bytes));
  if (IsNumeric(tensor->dtype())) ABSL_CHECK_EQ(std::ssize(tensor->ToDoubles()), tensor->num_elements());
}
