#include "ir/onnx/local_functions.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "onnx/common/visitor.h"
#include "onnx/inliner/inliner.h"

namespace graphopt {
namespace {

// The domain, the name and the overload.
using FunctionName = std::tuple<std::string, std::string, std::string>;

// ONNX's inliner drops a reference to an attribute that the call does not give, even if the function has a default for
// it. So each call is pointed at a variant of its function in which those references are already resolved.
class DefaultResolver final : public onnx::internal::MutableVisitor {
 public:
  void Run(onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
    VisitGraph(model.mutable_graph());
    // A visit may add variants.
    for (size_t next = 0; next < variants_.size();) {
      current_ = &variants_[next++];
      VisitFunction(&current_->function);
    }
    model.clear_functions();
    for (Variant& variant : variants_) *model.add_functions() = std::move(variant.function);
  }

  bool ProcessNode(onnx::NodeProto* node) override {
    if (current_) ResolveReferences(*node);
    const auto callee = functions_.find({node->domain(), node->op_type(), node->overload()});
    if (callee == functions_.end()) return true;
    std::set<std::string> given;
    for (const onnx::AttributeProto& attribute : node->attribute()) given.insert(attribute.name());
    const auto [overload, is_new] = overloads_.try_emplace({callee->second, given}, std::to_string(variants_.size()));
    if (is_new) variants_.emplace_back(Variant{*callee->second, given}).function.set_overload(overload->second);
    node->set_overload(overload->second);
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

// How many nodes the calls stand for, which may be exponential in the size of the file.
class InlinedSize {
 public:
  explicit InlinedSize(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = {&function};
    }
  }

  // The nodes themselves count only within a function.
  double Of(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, bool is_in_function, int depth = 0) {
    // ONNX refuses such a chain of calls, and CheckNesting such bodies.
    constexpr int kDeepest = 1000;
    double size = 0;
    for (const onnx::NodeProto& node : nodes) {
      if (depth > kDeepest) break;
      size += is_in_function ? 1 : 0;
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) size += Of(attribute.g().node(), is_in_function, depth + 1);
        if (is_in_function) size += static_cast<double>(attribute.ByteSizeLong()) / 1024;
      }
      const auto callee = functions_.find({node.domain(), node.op_type(), node.overload()});
      if (callee == functions_.end()) continue;
      Function& function = callee->second;
      if (!std::exchange(function.is_seen, true)) function.size = Of(function.proto->node(), true, depth + 1);
      size += function.size;
    }
    return size;
  }

 private:
  struct Function {
    const onnx::FunctionProto* proto;
    bool is_seen = false;
    double size = 0;
  };

  std::map<FunctionName, Function> functions_;
};

}  // namespace

absl::Status InlineLocalFunctions(onnx::ModelProto& model, const ModelLimits& limits) {
  if (const double size = InlinedSize(model).Of(model.graph().node(), false);
      size > static_cast<double>(limits.max_inlined_nodes)) {
    return Invalid("its functions stand for ", size, " nodes, over the limit of ", limits.max_inlined_nodes,
                   "; raise --max-inlined-nodes");
  }
  if (std::ranges::any_of(model.functions(), [](const auto& one) { return one.attribute_proto_size() > 0; })) {
    DefaultResolver().Run(model);
  }
  onnx::inliner::InlineLocalFunctions(model);
  return absl::OkStatus();
}

}  // namespace graphopt
