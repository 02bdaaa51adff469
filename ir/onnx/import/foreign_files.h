// Recognizes the files that people take for a model or its data by mistake.
#pragma once

#include <optional>
#include <string_view>

namespace graphopt {

// The start of a file that is looked at.
inline constexpr int kTellingBytes = 1024;

// What the bytes seem to be and what to do about it, such as "a Git LFS pointer; run `git lfs pull`".
std::optional<std::string_view> RecognizeForeign(std::string_view bytes);

}  // namespace graphopt
