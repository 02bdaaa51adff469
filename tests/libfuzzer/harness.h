// What every libFuzzer harness shares. Linking it also limits each allocation, so that a large one fails as it would on
// a full machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "graphopt/ir/status.h"
#include "tests/libfuzzer/finding.h"

namespace graphopt::fuzz {

// Each harness defines this. It aborts on a finding.
void TryInput(std::string_view bytes);

// A folder that is this process's own.
const std::filesystem::path& ScratchFolder();
// Writes a file in it.
std::filesystem::path ScratchFile(const std::filesystem::path& name, std::string_view bytes);

}  // namespace graphopt::fuzz
