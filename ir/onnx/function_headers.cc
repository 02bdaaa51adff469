#include "ir/onnx/function_headers.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "ir/onnx/encoding/protos.h"
#include "ir/onnx/opsets/conformance.h"
#include "onnx/common/visitor.h"
#include "onnx/defs/schema.h"

namespace graphopt {
namespace {

using Functions = std::map<FunctionName, const onnx::FunctionProto*>;

FunctionName NameOf(const onnx::FunctionProto& one) { return {one.domain(), one.name(), one.overload()}; }
FunctionName CalleeOf(const onnx::NodeProto& node) { return {node.domain(), node.op_type(), node.overload()}; }

Functions FunctionsOf(const onnx::ModelProto& model) {
  Functions functions;
  for (const onnx::FunctionProto& function : model.functions()) functions[NameOf(function)] = &function;
  return functions;
}

// Collects the nodes of a graph and of its bodies.
struct AllNodes final : onnx::internal::Visitor {
  std::vector<const onnx::NodeProto*> nodes;

  bool ProcessNode(const onnx::NodeProto& node) override {
    nodes.push_back(&node);
    return true;
  }
};

std::vector<const onnx::NodeProto*> NodesOf(const onnx::FunctionProto& function) {
  AllNodes all;
  all.VisitFunction(function);
  return std::move(all.nodes);
}

bool MeansTheSame(const onnx::NodeProto& node, int64_t own_version, int64_t other_version) {
  const auto narrow = [](int64_t version) { return static_cast<int>(std::clamp<int64_t>(version, 0, INT32_MAX)); };
  const std::string domain = CanonicalDomain(node.domain());
  const onnx::OpSchema* own = FindSchema(domain, node.op_type(), narrow(own_version));
  const onnx::OpSchema* other = FindSchema(domain, node.op_type(), narrow(other_version));
  if (!own || !other || own == other) return own && own == other;
  if (other->deprecated() || ChangesUnseen(node.op_type(), narrow(own_version), narrow(other_version))) return false;
  if (node.input_size() > other->max_input() || node.output_size() > other->max_output()) return false;
  return std::ranges::all_of(node.attribute(),
                             [&](const auto& one) { return other->attributes().contains(one.name()); });
}

bool CanAdopt(const onnx::FunctionProto& function, const std::map<std::string, int64_t>& versions,
              const Functions& functions) {
  return std::ranges::all_of(function.opset_import(), [&](const onnx::OperatorSetIdProto& own) {
    const auto other = versions.find(CanonicalDomain(own.domain()));
    if (other == versions.end() || other->second == own.version()) return true;
    return std::ranges::all_of(NodesOf(function), [&](const onnx::NodeProto* node) {
      return CanonicalDomain(node->domain()) != other->first || functions.contains(CalleeOf(*node)) ||
             MeansTheSame(*node, own.version(), other->second);
    });
  });
}

template <typename Message>
void AddEntries(const std::string& prefix, const Message& from, onnx::GraphProto& graph) {
  const auto add = [&](std::string_view key, const std::string& value) {
    onnx::StringStringEntryProto& entry = *graph.add_metadata_props();
    entry.set_key(absl::StrCat(prefix, key));
    entry.set_value(value);
  };
  if (!from.doc_string().empty()) add("doc_string", from.doc_string());
  for (const onnx::StringStringEntryProto& entry : from.metadata_props()) add(entry.key(), entry.value());
}

struct Heirs final : onnx::internal::MutableVisitor {
  const CallNotes* notes = nullptr;

  bool ProcessNode(onnx::NodeProto& node) override {
    for (const std::string& name : node.output()) {
      const auto found = notes->find(name);
      if (found == notes->end()) continue;
      const onnx::NodeProto& call = found->second;
      if (!call.doc_string().empty()) {
        node.set_doc_string(absl::StrCat(call.doc_string(), node.doc_string().empty() ? "" : "\n", node.doc_string()));
      }
      for (const onnx::StringStringEntryProto& entry : call.metadata_props()) {
        const auto has_key = [&](const auto& own) { return own.key() == entry.key(); };
        if (std::ranges::none_of(node.metadata_props(), has_key)) *node.add_metadata_props() = entry;
      }
    }
    return true;
  }
};

}  // namespace

std::vector<onnx::FunctionProto*> AdoptOpsets(onnx::ModelProto& model) {
  const Functions functions = FunctionsOf(model);
  std::map<std::string, int64_t> versions;
  for (const auto& opset : model.opset_import()) versions[CanonicalDomain(opset.domain())] = opset.version();
  std::set<FunctionName> refused;
  for (const onnx::FunctionProto& function : model.functions()) {
    if (!CanAdopt(function, versions, functions)) refused.insert(NameOf(function));
    for (const onnx::OperatorSetIdProto& opset : function.opset_import()) {
      if (versions.emplace(CanonicalDomain(opset.domain()), opset.version()).second) *model.add_opset_import() = opset;
    }
  }

  std::vector<onnx::FunctionProto*> staying;
  std::set<FunctionName> seen;
  const auto keep = [&](const FunctionName& name) {
    if (!functions.contains(name) || !seen.insert(name).second) return;
    *staying.emplace_back(google::protobuf::Arena::Create<onnx::FunctionProto>(model.GetArena())) = *functions.at(name);
  };
  std::ranges::for_each(refused, keep);
  for (size_t next = 0; next < staying.size();) {
    for (const onnx::NodeProto* node : NodesOf(*staying[next++])) keep(CalleeOf(*node));
  }

  auto& all = *model.mutable_functions();
  const auto is_refused = [&](const onnx::FunctionProto& function) { return refused.contains(NameOf(function)); };
  all.erase(std::remove_if(all.begin(), all.end(), is_refused), all.end());
  for (onnx::FunctionProto& function : all) {
    for (auto& opset : *function.mutable_opset_import()) opset.set_version(versions[CanonicalDomain(opset.domain())]);
  }
  return staying;
}

CallNotes KeepNotes(onnx::ModelProto& model) {
  for (const onnx::FunctionProto& function : model.functions()) {
    const std::string prefix = absl::StrCat(function.domain(), ".", function.name(),
                                            function.overload().empty() ? "" : ":", function.overload(), "/");
    AddEntries(prefix, function, *model.mutable_graph());
    // The inliner brings along the declarations of all values but these.
    for (const onnx::ValueInfoProto& info : function.value_info()) {
      if (std::ranges::count(function.input(), info.name()) + std::ranges::count(function.output(), info.name()) > 0) {
        AddEntries(absl::StrCat(prefix, info.name(), "/"), info, *model.mutable_graph());
      }
    }
  }
  const Functions functions = FunctionsOf(model);
  AllNodes all;
  all.VisitGraph(model.graph());
  // Two bodies may each have a value of one name.
  std::map<std::string_view, int> producers;
  for (const onnx::NodeProto* node : all.nodes) {
    for (const std::string& name : node->output()) ++producers[name];
  }
  CallNotes notes;
  for (const onnx::NodeProto* node : all.nodes) {
    if (node->doc_string().empty() && node->metadata_props().empty()) continue;
    if (node->output().empty() || node->output(0).empty() || producers[node->output(0)] > 1) continue;
    if (!functions.contains(CalleeOf(*node))) continue;
    onnx::NodeProto& kept = notes[node->output(0)];
    kept.set_doc_string(node->doc_string());
    *kept.mutable_metadata_props() = node->metadata_props();
  }
  return notes;
}

void HandOn(const CallNotes& notes, onnx::GraphProto& graph) {
  Heirs heirs;
  heirs.notes = &notes;
  heirs.VisitGraph(graph);
}

}  // namespace graphopt
