#include "ir/onnx/imports.h"

#include <algorithm>

#include "ir/onnx/envelope.h"

namespace graphopt {

void DropLackingImports(Model& model, const Target& target) {
  onnx::ModelProto outline;
  if (!model.envelope || target.versions.empty() || !outline.ParseFromString(model.envelope->outline)) return;
  auto& imports = *outline.mutable_opset_import();
  const auto is_lacking = [&](const onnx::OperatorSetIdProto& opset) {
    return !target.versions.contains(CanonicalDomain(opset.domain()));
  };
  imports.erase(std::remove_if(imports.begin(), imports.end(), is_lacking), imports.end());
  Envelope envelope = *model.envelope;
  envelope.outline = outline.SerializeAsString();
  model.envelope = std::make_shared<const Envelope>(std::move(envelope));
}

}  // namespace graphopt
