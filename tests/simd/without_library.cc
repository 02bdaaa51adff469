// The one function of the library that the kernels name. No check has an activation that needs it.
#include <cstdlib>

#include "backends/onednn/elementwise/epilogue.h"

#ifdef GRAPHOPT_WITHOUT_LIBRARY
void graphopt::onednn::Epilogue::Apply(float* /*data*/, int64_t /*stride*/, int64_t /*rows*/,
                                       int64_t /*columns*/) const {
  std::abort();
}
#endif
