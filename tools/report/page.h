// A recording as one HTML file that needs no other.
#pragma once

#include <string>
#include <string_view>

#include "tools/report/recording.h"

namespace graphopt::report {

// page/page.html with its style and scripts in it, from a source file that the build writes.
std::string_view EmptyPage();

std::string ToPage(const Recording& recording);

}  // namespace graphopt::report
