#include "ir/onnx/import/local_functions.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "ir/onnx/function_headers.h"
#include "ir/onnx/import/node_order.h"
#include "onnx/common/visitor.h"
#include "onnx/inliner/inliner.h"

namespace graphopt {
namespace {

// ONNX's inliner drops a reference to an attribute that the call does not give, even if the function has a default for
// it. So each call is pointed at a variant of its function in which those references are already resolved.
class DefaultResolver final : public onnx::internal::MutableVisitor {
 public:
  void Run(onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
    VisitGraph(*model.mutable_graph());
    // A visit may add variants.
    for (size_t next = 0; next < variants_.size();) {
      current_ = &variants_[next++];
      VisitFunction(current_->function);
    }
    model.clear_functions();
    for (Variant& variant : variants_) *model.add_functions() = std::move(variant.function);
  }

  bool ProcessNode(onnx::NodeProto& node) override {
    if (current_) ResolveReferences(node);
    const auto callee = functions_.find({node.domain(), node.op_type(), node.overload()});
    if (callee == functions_.end()) return true;
    std::set<std::string> given;
    for (const onnx::AttributeProto& attribute : node.attribute()) given.insert(attribute.name());
    const auto [overload, is_new] = overloads_.try_emplace({callee->second, given}, std::to_string(variants_.size()));
    if (is_new) variants_.emplace_back(Variant{*callee->second, given}).function.set_overload(overload->second);
    node.set_overload(overload->second);
    return true;
  }

 private:
  struct Variant {
    onnx::FunctionProto function;
    // The attributes that its calls have.
    std::set<std::string> given;
  };

  void ResolveReferences(onnx::NodeProto& node) const {
    const auto& defaults = current_->function.attribute_proto();
    for (int i = node.attribute_size() - 1; i >= 0; --i) {
      const std::string name = node.attribute(i).name();
      const std::string reference = node.attribute(i).ref_attr_name();
      if (reference.empty() || current_->given.contains(reference)) continue;
      const auto found = std::ranges::find_if(defaults, [&](const auto& one) { return one.name() == reference; });
      if (found == defaults.end()) {
        node.mutable_attribute()->DeleteSubrange(i, 1);
      } else {
        (*node.mutable_attribute(i) = *found).set_name(name);
      }
    }
  }

  std::map<FunctionName, const onnx::FunctionProto*> functions_;
  std::map<std::pair<const onnx::FunctionProto*, std::set<std::string>>, std::string> overloads_;
  std::deque<Variant> variants_;
  Variant* current_ = nullptr;
};

// What a piece of a function becomes when its calls are inlined, which may be exponential in the size of the file.
struct Expansion {
  double nodes = 0;
  // Of bodies within bodies, at most.
  double depth = 0;
  // How often it holds each attribute of the function that it is in.
  std::map<std::string, double> references;

  void Add(const Expansion& other, double times = 1) {
    // Far beyond any limit, and short of infinity.
    constexpr double kMost = 1e100;
    nodes = std::min(nodes + times * other.nodes, kMost);
    for (const auto& [name, count] : other.references)
      references[name] = std::min(references[name] + times * count, kMost);
  }
};

// The length of the longest name of a value, which may be handed down to any node of any function.
struct LongestName final : onnx::internal::Visitor {
  size_t length = 0;

  bool ProcessNode(const onnx::NodeProto& node) override {
    for (const auto* names : {&node.input(), &node.output()}) {
      for (const std::string& name : *names) length = std::max(length, name.size());
    }
    return true;
  }
};

class ExpansionCounter {
 public:
  absl::StatusOr<Expansion> Count(const onnx::ModelProto& model) {
    LongestName longest;
    longest.VisitGraph(model.graph());
    for (const onnx::FunctionProto& function : model.functions()) {
      longest.VisitFunction(function);
      if (!functions_.try_emplace({function.domain(), function.name(), function.overload()}, &function).second) {
        return Invalid("the function ", Quoted(function.name()), " is defined twice");
      }
    }
    nodes_per_name_ = std::floor(static_cast<double>(longest.length) / kBytesPerNode);
    return OfNodes(model.graph().node(), false, 0);
  }

 private:
  static constexpr double kBytesPerNode = 1024;
  // Of calls and bodies together, for the sake of the stack.
  static constexpr int kDeepest = 1000;

  struct Function {
    explicit Function(const onnx::FunctionProto* function) : proto(function) {}

    const onnx::FunctionProto* proto;
    bool is_seen = false;
    std::optional<Expansion> expansion;
  };

  // The nodes themselves count only where inlining copies them.
  absl::StatusOr<Expansion> OfNodes(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, bool is_copied,
                                    int level) {
    Expansion all;
    for (const onnx::NodeProto& node : nodes) {
      const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
      Expansion callee;
      if (found != functions_.end()) {
        const onnx::FunctionProto& proto = *found->second.proto;
        if (node.input_size() > proto.input_size() || node.output_size() > proto.output_size()) {
          return Invalid(Describe(node), " has more operands or results than its function");
        }
        ABSL_ASSIGN_OR_RETURN(callee, OfFunction(found->second, level + 1));
      }
      all.nodes += callee.nodes + (is_copied ? 1 + nodes_per_name_ * (node.input_size() + node.output_size()) : 0);
      all.depth = std::max(all.depth, callee.depth);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        const bool is_argument = found != functions_.end();
        ABSL_ASSIGN_OR_RETURN(const Expansion value, OfAttribute(attribute, is_copied || is_argument, level + 1));
        all.Add(value, is_argument ? std::max(callee.references[attribute.name()], 1.0) : 1);
        all.depth = std::max(all.depth, callee.depth + value.depth);
      }
    }
    if (level > kDeepest || all.depth > kDeepest) return Invalid("its functions and subgraphs nest too deep");
    return all;
  }

  absl::StatusOr<Expansion> OfAttribute(const onnx::AttributeProto& attribute, bool is_copied, int level) {
    Expansion value;
    if (attribute.has_g()) {
      ABSL_ASSIGN_OR_RETURN(value, OfNodes(attribute.g().node(), is_copied, level));
      ++value.depth;
    }
    if (!attribute.graphs().empty()) return Unsupported("a list of subgraphs is not supported");
    if (!attribute.ref_attr_name().empty()) ++value.references[attribute.ref_attr_name()];
    if (is_copied) value.nodes += static_cast<double>(attribute.ByteSizeLong()) / kBytesPerNode;
    return value;
  }

  absl::StatusOr<Expansion> OfFunction(Function& function, int level) {
    if (function.expansion) return *function.expansion;
    const onnx::FunctionProto& proto = *function.proto;
    if (std::exchange(function.is_seen, true)) return Invalid("the function ", Quoted(proto.name()), " is recursive");
    if (level > kDeepest) return Invalid("its functions and subgraphs nest too deep");
    ABSL_ASSIGN_OR_RETURN(Expansion expansion, OfNodes(proto.node(), true, level));
    // Its names and annotations are copied too.
    size_t other_bytes = proto.ByteSizeLong();
    for (const onnx::NodeProto& node : proto.node()) {
      for (const onnx::AttributeProto& attribute : node.attribute()) other_bytes -= attribute.ByteSizeLong();
    }
    expansion.nodes += std::floor(static_cast<double>(other_bytes) / kBytesPerNode);
    for (const onnx::AttributeProto& attribute : proto.attribute_proto()) {
      ABSL_ASSIGN_OR_RETURN(const Expansion fallback, OfAttribute(attribute, true, level + 1));
      expansion.Add(fallback, expansion.references[attribute.name()]);
      expansion.depth += fallback.depth;
    }
    return function.expansion.emplace(std::move(expansion));
  }

  std::map<FunctionName, Function> functions_;
  double nodes_per_name_ = 0;
};

}  // namespace

absl::Status InlineLocalFunctions(onnx::ModelProto& model, const ModelLimits& limits) {
  ABSL_ASSIGN_OR_RETURN(const Expansion expansion, ExpansionCounter().Count(model));
  if (expansion.nodes > static_cast<double>(limits.max_inlined_nodes)) {
    return Invalid("its functions stand for ", expansion.nodes, " nodes, over the limit of ", limits.max_inlined_nodes,
                   "; raise --max-inlined-nodes");
  }
  const std::vector<onnx::FunctionProto*> staying = AdoptOpsets(model);
  const CallNotes call_notes = KeepNotes(model);
  if (std::ranges::any_of(model.functions(), [](const auto& one) { return one.attribute_proto_size() > 0; })) {
    DefaultResolver().Run(model);
  }
  onnx::inliner::InlineLocalFunctions(model);
  HandOn(call_notes, *model.mutable_graph());
  for (onnx::FunctionProto* function : staying) model.add_functions()->Swap(function);
  return absl::OkStatus();
}

}  // namespace graphopt
