// What Python asks of a workspace: the words of a command line, and the objects that no word can spell.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/workspace.h"
#include "tools/python/native/call.h"

namespace graphopt::python {

// Puts the objects of a _request.Request, which must outlive their use, into `workspace`, and returns its words.
std::vector<std::string> Unpack(nb::handle request, cli::Workspace& workspace);

// From within a Call: parses the words of a request whose model is to be compiled, and reads that model. `flags` come
// beside those of every such request.
absl::StatusOr<Model> ReadToCompile(std::vector<std::string> words, std::vector<cli::FlagGroup> flags,
                                    cli::Workspace& workspace);

}  // namespace graphopt::python
