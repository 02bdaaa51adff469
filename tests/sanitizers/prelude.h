// Goes ahead of every source of a sanitized build.
#pragma once

#include "absl/base/options.h"

// Spans and other views check their bounds.
#undef ABSL_OPTION_HARDENED
#define ABSL_OPTION_HARDENED 1  // NOLINT(cppcoreguidelines-macro-usage)

#include "absl/base/config.h"

// Abseil and Protobuf lay out their containers differently when they see a sanitizer, and their libraries were built
// without one.
#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_LEAK_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
