// What a local function and its calls have besides nodes, and inlining would lose: opset imports and notes.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "onnx/onnx_pb.h"

namespace graphopt {

// The domain, the name and the overload.
using FunctionName = std::tuple<std::string, std::string, std::string>;

// Puts the functions under the model's opsets, and gives the model the domains that only they import. A function whose
// meaning that would change is taken out, since ONNX reads it by its own imports and ONNX Runtime by the model's.
// Returns those, with copies of all that they call, in the model's arena.
std::vector<onnx::FunctionProto*> AdoptOpsets(onnx::ModelProto& model);

// The doc strings and metadata of calls, by the name of their first result.
using CallNotes = std::map<std::string, onnx::NodeProto>;

// Copies the notes of the functions to the metadata of the graph that they are about to become a part of.
CallNotes KeepNotes(onnx::ModelProto& model);

// Adds the notes of each call to the node that now gives its first result.
void HandOn(const CallNotes& notes, onnx::GraphProto& graph);

}  // namespace graphopt
