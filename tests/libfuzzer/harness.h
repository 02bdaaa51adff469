// What every libFuzzer harness shares. Linking it also limits each allocation, so that a large one fails as it would on
// a full machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "graphopt/ir/status.h"

namespace graphopt::fuzz {

// Each harness defines this. It aborts on a finding.
void TryInput(std::string_view bytes);

// Whether `status` is OK. It aborts on kInternal and kUnknown, which mean a bug of ours and a stray exception.
bool Passes(const absl::Status& status);

// A folder that is this process's own.
const std::filesystem::path& ScratchFolder();
// Writes a file in it.
std::filesystem::path ScratchFile(const std::filesystem::path& name, std::string_view bytes);

}  // namespace graphopt::fuzz
