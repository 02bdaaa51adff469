// The commands. Each parses its own flags, and is in the file of its name.
#pragma once

#include "tools/cli/exit_status.h"
#include "tools/cli/flags/arguments.h"
#include "tools/cli/output/terminal.h"
#include "tools/cli/workspace.h"

namespace graphopt::cli {

// Such as "0.1.0".
std::string_view Version();

// Finds the command that `arguments` name, and runs it.
absl::Status Dispatch(std::vector<std::string> arguments, Workspace& workspace);

absl::Status OptimizeCommand(const CommandLine& line, Workspace& workspace);
absl::Status QuantizeCommand(const CommandLine& line, Workspace& workspace);
absl::Status RunCommand(const CommandLine& line, Workspace& workspace);
absl::Status BenchCommand(const CommandLine& line, Workspace& workspace);
absl::Status TestCommand(const CommandLine& line, Workspace& workspace);
absl::Status CheckDeviceCommand(const CommandLine& line, Workspace& workspace);
absl::Status InspectCommand(const CommandLine& line, Workspace& workspace);
absl::Status DiffCommand(const CommandLine& line, Workspace& workspace);
absl::Status BisectCommand(const CommandLine& line, Workspace& workspace);
absl::Status GradCommand(const CommandLine& line, Workspace& workspace);
absl::Status TrainCommand(const CommandLine& line, Workspace& workspace);
absl::Status ListCommand(const CommandLine& line, Workspace& workspace);

}  // namespace graphopt::cli
