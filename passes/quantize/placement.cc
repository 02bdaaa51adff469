// In the static form, the ends of convolutions are codes for all their readers, and so are those of the joints between
// them. A runtime then keeps codes from layer to layer. Any other input of a layer becomes codes for that layer alone.
#include "passes/quantize/placement.h"

#include <algorithm>

#include "graphopt/ir/ops/pooling.h"
#include "graphopt/passes/edit.h"
#include "passes/graph/builtin.h"

namespace graphopt::quantize {
namespace {

constexpr std::string_view kQuantize = "quantize";

bool IsOutput(const Value* value) {
  return std::ranges::any_of(value->uses(), [](const Use& use) { return use.user().is_return(); });
}

// `result` stands for that of `node`.
Expr UpToEnd(Expr result, const Node& node, const Value* end) {
  if (end == node.result()) return result;
  Values operands = {result.value()};
  for (const Value* bound : end->producer()->operands().subspan(1))
    operands.push_back(bound ? result.builder().Constant(*bound->constant()) : nullptr);
  return {result.builder(), result.builder().Add(end->producer()->op(), operands)};
}

class Placer {
 public:
  Placer(Model& model, const std::vector<Form>& forms, LayerWriter& writer)
      : anatomy_(*model.graph), forms_(&forms), writer_(&writer) {
    // The values are about to be replaced, so all is looked up first.
    HashMap<const Value*, Coding> coded;
    for (const Layer& layer : anatomy_.layers) {
      if (forms[layer.unit] == Form::kFloat) continue;
      Step& step = steps_[layer.node] = {&layer, layer.end};
      if (forms[layer.unit] != Form::kStatic || layer.is_table()) continue;
      step.input = writer.CodingOf(anatomy_, layer.input());
      if (layer.is_conv() && !IsOutput(layer.end)) step.result = writer.CodingOf(anatomy_, layer.end);
      if (step.result) coded[layer.end] = *step.result;
    }
    for (const auto& [node, end] : anatomy_.joints) {
      if (IsOutput(end) || !std::ranges::all_of(node->operands(), [&](const Value* x) { return coded.contains(x); }))
        continue;
      const std::optional<Coding> coding =
          node->Is<ops::MaxPool>() ? coded.at(node->operand(0)) : writer.CodingOf(anatomy_, end);
      if (coding) steps_[node] = {nullptr, end, std::nullopt, coded[end] = *coding};
    }
    for (const Layer& layer : anatomy_.layers) {
      if (!steps_.contains(layer.node)) continue;
      Step& step = steps_.at(layer.node);
      step.has_codes = step.input && coded.contains(layer.input());
      if (step.has_codes) step.input = coded.at(layer.input());
      writer.Prepare(anatomy_, layer.unit, forms[layer.unit]);
    }
  }

  absl::StatusOr<bool> Run(Graph& graph, PassManager& manager) {
    std::vector<Node*> nodes;
    for (Node& node : graph.nodes()) {
      if (steps_.contains(&node)) nodes.push_back(&node);
    }
    for (Node* node : nodes) {
      // A new node may get its address.
      const Step step = steps_.at(node);
      steps_.erase(node);
      Edit edit(manager, graph, step.end->producer(), kQuantize);
      Expr end = UpToEnd(Rebuild(*node, step, edit.builder()), *node, step.end);
      if (step.result) end = LayerWriter::ThroughCodes(end, *step.result);
      ABSL_ASSIGN_OR_RETURN(const bool is_done, edit.Commit({{step.end, end.value()}}));
      if (!is_done) return Unsupported(node->Describe(), ": ", edit.refusal());
    }
    return !nodes.empty();
  }

 private:
  struct Step {
    // Null for a joint.
    const Layer* layer;
    Value* end;
    std::optional<Coding> input;
    std::optional<Coding> result;
    // Whether the input comes from codes already.
    bool has_codes = false;
  };

  Expr Rebuild(const Node& node, const Step& step, Builder& b) const {
    if (!step.layer) return {b, b.Add(node.op(), node.CopyOperands())};
    Expr input(b, step.layer->input());
    if (step.input && !step.has_codes) input = LayerWriter::ThroughCodes(input, *step.input);
    return writer_->Write(anatomy_, *step.layer, (*forms_)[step.layer->unit],
                          {input, Expr(b, node.operand(2)), step.input});
  }

  Anatomy anatomy_;
  const std::vector<Form>* forms_;
  LayerWriter* writer_;
  HashMap<const Node*, Step> steps_;
};

}  // namespace

absl::Status ApplyForms(Model& model, const std::vector<Form>& forms, LayerWriter& writer, PassOptions options) {
  Placer placer(model, forms, writer);
  const Pass pass{std::string(kQuantize), "Replaces layers with quantized ones.",
                  [&](Graph& graph, PassManager& manager) { return placer.Run(graph, manager); }};
  // Shared weights go only with their last reader.
  options.max_growth = INT64_MAX / 2;
  options.max_rewrites = INT64_MAX;
  return PassManager(model, std::move(options)).Run(Pipeline{{{pass, DeadCodePass(), CsePass()}}});
}

absl::StatusOr<Model> IsolateLayer(const Anatomy& anatomy, const Layer& layer, Form form, LayerWriter& writer,
                                   const std::vector<Datum>& operands) {
  Model model;
  Builder b(*model.graph);
  const bool is_static = form == Form::kStatic && !layer.is_table();
  const auto next_input = [&](const char* name) {
    const Tensor& given = std::get<Tensor>(operands[model.graph->inputs().size()]);
    return Expr(b, model.graph->AddInput(name, {given.dtype(), given.type().shape}));
  };
  LayerWriter::Operands own{
      next_input("input"), {}, is_static ? writer.CodingOf(anatomy, layer.input()) : std::nullopt};
  if (own.coding) own.input = LayerWriter::ThroughCodes(own.input, *own.coding);
  if (const Value* addend = layer.node->operand(2))
    own.addend = addend->constant() ? Expr(b, b.Constant(*addend->constant())) : next_input("addend");
  writer.Prepare(anatomy, layer.unit, form);
  Expr end = UpToEnd(writer.Write(anatomy, layer, form, own), *layer.node, layer.end);
  const std::optional<Coding>& coding = writer.CodingOf(anatomy, layer.end);
  if (is_static && layer.is_conv() && coding && !IsOutput(layer.end)) end = LayerWriter::ThroughCodes(end, *coding);
  ABSL_RETURN_IF_ERROR(b.status());
  model.graph->SetOutputs({end.value()}, {"end"});
  return model;
}

}  // namespace graphopt::quantize
