// Puts the quantized layers into a model.
#pragma once

#include "passes/quantize/writer.h"

namespace graphopt::quantize {

// Gives each unit of the model its form, by the pass `quantize`.
absl::Status ApplyForms(Model& model, const std::vector<Form>& forms, LayerWriter& writer, PassOptions options);

// A model of one layer in `form`, from its computed operands to its end. They have the types of `operands`.
absl::StatusOr<Model> IsolateLayer(const Anatomy& anatomy, const Layer& layer, Form form, LayerWriter& writer,
                                   const std::vector<Datum>& operands);

}  // namespace graphopt::quantize
