#include "ir/onnx/export/value_notes.h"

#include <algorithm>

namespace graphopt {
namespace {

class Restorer {
 public:
  Restorer(const std::deque<WrittenGraph>& graphs, const ValueWriter& writer) : writer_(&writer) {
    for (const WrittenGraph& written : graphs) scopes_[written.graph].written = &written;
  }

  void Declare(const WrittenGraph& written) {
    if (written.notes.outline().value_info().empty()) return;
    HashMap<std::string, onnx::ValueInfoProto*> declared;
    for (onnx::ValueInfoProto& info : *written.proto->mutable_value_info()) declared[info.name()] = &info;
    HashMap<std::string_view, const onnx::ValueInfoProto*> interface;
    for (const auto* infos : {&written.proto->input(), &written.proto->output()}) {
      for (const onnx::ValueInfoProto& info : *infos) interface[info.name()] = &info;
    }
    for (const onnx::ValueInfoProto& note : written.notes.outline().value_info()) {
      const Value* value = Find(*written.graph, note.name());
      if (!value) continue;
      const std::string& name = writer_->names.at(value);
      onnx::ValueInfoProto*& info = declared[name];
      if (!info) {
        info = written.proto->add_value_info();
        info->set_name(name);
        if (const auto found = interface.find(name); found != interface.end() && found->second->has_type()) {
          *info->mutable_type() = found->second->type();
        } else if (value->constant()) {
          ToProto(value->constant()->type(), *info->mutable_type());
        }
      }
      CopyNotes(note, *info);
    }
  }

  void Annotate(const WrittenGraph& written) {
    for (onnx::TensorAnnotation annotation : written.notes.outline().quantization_annotation()) {
      const Value* value = nullptr;
      for (const Graph* at = written.graph; at && !value; at = Around(*at)) value = Find(*at, annotation.tensor_name());
      // A weight that a rewrite has computed has the name of the old one, but not its range.
      if (!value || (value->constant() && !value->producer()->origin().rule.empty())) continue;
      annotation.set_tensor_name(writer_->names.at(value));
      const bool is_whole = std::ranges::all_of(*annotation.mutable_quant_parameter_tensor_names(), [&](auto& entry) {
        entry.set_value(Parameter(*written.graph, std::string(entry.value())));
        return !entry.value().empty();
      });
      if (is_whole) *written.proto->add_quantization_annotation() = std::move(annotation);
    }
  }

 private:
  struct Scope {
    const WrittenGraph* written = nullptr;
    // By the names in the file, made when they are first asked for.
    std::optional<HashMap<std::string_view, const Value*>> values;
    HashMap<std::string, std::string> parameters;
  };

  static const Graph* Around(const Graph& graph) { return graph.parent() ? &graph.parent()->graph() : nullptr; }

  // The written value of the graph itself that stands for the one of that name in the file.
  const Value* Find(const Graph& graph, std::string_view name) {
    auto& values = scopes_.at(&graph).values;
    if (!values) {
      values.emplace();
      const auto add = [&](std::string_view label, const Value* value) {
        if (!label.empty() && !value->captured() && writer_->names.contains(value)) values->try_emplace(label, value);
      };
      for (size_t i = 0; i < graph.outputs().size(); ++i) add(graph.output_names()[i], graph.outputs()[i]);
      for (const Value* input : graph.inputs()) add(input->name(), input);
      for (const Node& node : graph.nodes()) {
        for (const Value* result : node.results()) add(result->name(), result);
      }
    }
    const auto found = values->find(name);
    return found == values->end() ? nullptr : found->second;
  }

  // What a scale or a zero point is called now; empty if it is gone for good.
  std::string Parameter(const Graph& graph, const std::string& name) {
    for (const Graph* at = &graph; at; at = Around(*at)) {
      Scope& scope = scopes_.at(at);
      const Value* value = Find(*at, name);
      const onnx::TensorProto* kept = scope.written->notes.Initializer(name);
      ExternalData none;
      const absl::StatusOr<Tensor> tensor = kept ? FromProto(*kept, none) : Invalid("");
      if (value && (!tensor.ok() || !value->constant() || *value->constant() == *tensor)) {
        return writer_->names.at(value);
      }
      if (!tensor.ok()) continue;
      if (!scope.parameters.contains(name)) scope.parameters[name] = writer_->add(*at, name, *tensor);
      return scope.parameters[name];
    }
    return "";
  }

  const ValueWriter* writer_;
  HashMap<const Graph*, Scope> scopes_;
};

}  // namespace

void RestoreValueNotes(const std::deque<WrittenGraph>& graphs, const ValueWriter& writer) {
  Restorer restorer(graphs, writer);
  for (const WrittenGraph& written : graphs) {
    restorer.Declare(written);
    restorer.Annotate(written);
  }
}

}  // namespace graphopt
