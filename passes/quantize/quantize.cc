// The quantizer's steps: calibrate, measure each layer, choose the forms, and write them.
#include "graphopt/passes/quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/linear.h"
#include "ir/ops/common/along_axis.h"
#include "ir/support/guard.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/probe.h"
#include "passes/quantize/widening.h"

namespace graphopt::quantize {
namespace {

using Mode = QuantizeOptions::Mode;

// Each layer takes a run of the first batch, and of further ones while all that stays within so many multiplications.
constexpr double kProbedMultiplications = 3e11;
constexpr int64_t kMostProbedBatches = 4;

bool GoesBy(const Node& node, const std::string& name) {
  return node.op().name() == name || node.origin().name == name || std::ranges::count(node.origin().sources, name) > 0;
}

bool HoldsNan(const Datum& input) {
  const auto* tensor = std::get_if<Tensor>(&input);
  return tensor && IsFloat(tensor->dtype()) &&
         std::ranges::any_of(tensor->ToDoubles(), [](double value) { return std::isnan(value); });
}

absl::Status CheckOptions(const Model& model, const QuantizeOptions& options, const CalibrationData& data) {
  constexpr int64_t kShortestBlock = 16, kLongestBlock = 256;
  if (model.opset < kLeastQuantizedOpset) return Invalid("quantizing needs opset ", kLeastQuantizedOpset, " or later");
  if (options.block_size < kShortestBlock || options.block_size > kLongestBlock ||
      !std::has_single_bit(static_cast<uint64_t>(options.block_size))) {
    return Invalid("a block has 16, 32, 64, 128 or 256 weights, not ", options.block_size);
  }
  if (!(options.percentile > 50 && options.percentile <= 100))
    return Invalid("the percentile must be over 50, and at most 100");
  return data.num_batches > 0 ? absl::OkStatus() : Invalid("there is no calibration data");
}

class Quantizer {
 public:
  Quantizer(Model& model, const QuantizeOptions& options, const CalibrationData& data, const ModelCompiler& compile)
      : model_(&model),
        options_(&options),
        data_(&data),
        compile_(&compile),
        anatomy_(*model.graph),
        meter_(*model.graph),
        findings_{std::vector<std::optional<Coding>>(anatomy_.watched.size()),
                  std::vector<std::vector<double>>(anatomy_.units.size())},
        writer_(findings_, options.block_size) {}

  absl::StatusOr<QuantizeReport> Run() {
    ABSL_RETURN_IF_ERROR(FindCandidates());
    Say("Compiling");
    ABSL_ASSIGN_OR_RETURN(probe_, Probe::Compile(*model_, *compile_));
    ABSL_RETURN_IF_ERROR(Calibrate());
    for (int unit = 0; unit < std::ssize(candidates_); ++unit) {
      Say(absl::StrCat("Measuring layer ", unit + 1, " of ", candidates_.size()));
      if (candidates_[unit].forms.size() > 1) ABSL_RETURN_IF_ERROR(MeasureEffect(unit));
    }
    // Wider blocks cost bytes. Floats as a layer's input cost none, only time.
    const WideningOrder order = OrderWidening(candidates_, options_->mode == Mode::kInt4 ? 0.05 : 0.25);
    ABSL_ASSIGN_OR_RETURN(const auto found, Search(order));
    const std::vector<Form> forms = FormsAfter(candidates_, absl::MakeConstSpan(order.steps).first(found.first));
    QuantizeReport report = ReportOf(forms, found.second);
    Model result = model_->Clone();
    ABSL_RETURN_IF_ERROR(ApplyForms(result, forms, writer_, options_->passes));
    *model_ = std::move(result);
    return report;
  }

 private:
  void Say(const std::string& activity) const {
    if (options_->on_progress) options_->on_progress(activity);
  }

  std::vector<Form> FormsOf(const Unit& unit) const {
    const auto any_layer = [&](const auto& holds) {
      return std::ranges::any_of(unit.layers, [&](int layer) { return holds(anatomy_.layers[layer]); });
    };
    for (const std::string& name : options_->keep_float32) {
      if (any_layer([&](const Layer& layer) { return GoesBy(*layer.node, name); })) return {Form::kFloat};
    }
    const bool is_looked_up = any_layer(std::mem_fn(&Layer::is_table));
    const bool is_multiplied = any_layer(std::not_fn(&Layer::is_table));
    if (options_->mode != Mode::kInt4) {
      if (!is_multiplied) return {Form::kEightBitWeights, Form::kFloat};
      return {options_->mode == Mode::kStatic ? Form::kStatic : Form::kDynamic, Form::kEightBitWeights, Form::kFloat};
    }
    if (any_layer(std::mem_fn(&Layer::is_conv))) return {Form::kFloat};
    // A tied table also decides each logit.
    if (is_looked_up && is_multiplied) return {Form::kEightBitBlocks, Form::kFloat};
    return {Form::kFourBitBlocks, Form::kEightBitBlocks, Form::kFloat};
  }

  absl::Status FindCandidates() {
    for (const std::string& name : options_->keep_float32) {
      if (std::ranges::none_of(anatomy_.layers, [&](const Layer& layer) { return GoesBy(*layer.node, name); }))
        return Invalid("no layer with weights is of the op or the name ", Quoted(name));
    }
    for (const Unit& unit : anatomy_.units) {
      const bool saves_bytes = options_->mode == Mode::kInt4;
      candidates_.push_back(
          {.forms = FormsOf(unit), .saving = saves_bytes ? static_cast<double>(unit.weights.num_elements()) : 0});
    }
    if (std::ranges::any_of(candidates_, [](const Candidate& one) { return one.forms.size() > 1; }))
      return absl::OkStatus();
    return Invalid("it has nothing to quantize: no ", options_->mode == Mode::kInt4 ? "" : "Conv, ",
                   "MatMul, Gemm or Gather with constant float32 weights",
                   model_->defaults.empty() ? "" : "; weights that are inputs need --freeze-defaults");
  }

  absl::StatusOr<std::vector<Datum>> RunBatch(int64_t batch, const ModelRunner& run) const {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> inputs, data_->read(batch));
    const auto faulty = std::ranges::find_if(inputs, HoldsNan);
    const size_t index = faulty - inputs.begin();
    absl::StatusOr<std::vector<Datum>> outputs =
        index >= std::min(inputs.size(), model_->graph->inputs().size())
            ? run(inputs)
            : Invalid("input ", Quoted(model_->graph->inputs()[index]->name()), " holds NaN");
    if (outputs.ok()) return meter_.Counted(*std::move(outputs));
    return WithContext(data_->describe ? data_->describe(batch) : absl::StrCat("batch ", batch), outputs.status());
  }

  absl::StatusOr<std::vector<Datum>> RunProbe(int64_t batch, const Probe::Visitor& visitor = nullptr) const {
    return RunBatch(batch, [&](const std::vector<Datum>& inputs) { return probe_.Run(inputs, visitor); });
  }

  // Notes what a tensor says about the layers that read or give it.
  void NoteLayers(const Value* value, const Tensor& tensor) {
    for (const Layer& layer : anatomy_.layers) {
      if (layer.is_table()) continue;
      const int64_t depth = anatomy_.units[layer.unit].depth();
      const double products = layer.end == value ? static_cast<double>(tensor.num_elements() * depth) : 0;
      multiplications_ += products;
      if (options_->mode != Mode::kInt4) candidates_[layer.unit].saving += products;
      const auto* gemm = layer.node->As<ops::Gemm>();
      if (options_->mode != Mode::kInt4 || layer.input() != value || layer.is_conv() || (gemm && gemm->trans_a))
        continue;
      std::vector<double>& squares = findings_.importance[layer.unit];
      squares.resize(depth);
      for (int64_t i = 0; const double element : tensor.values<float>()) squares[i++ % depth] += element * element;
    }
  }

  absl::Status Calibrate() {
    const bool is_static = options_->mode == Mode::kStatic;
    const int rounds = is_static && options_->ranges != QuantizeOptions::Ranges::kMinMax ? 2 : 1;
    std::vector<Histogram> histograms(anatomy_.watched.size());
    for (int64_t run = 0; run < rounds * data_->num_batches; ++run) {
      Say(absl::StrCat("Calibrating, run ", run + 1, " of ", rounds * data_->num_batches));
      const bool is_first = run < data_->num_batches;
      const auto note = [&](int number, const Tensor& tensor) {
        if (tensor.dtype() != DType::kFloat32) return tensor;
        if (is_first) NoteLayers(anatomy_.watched[number], tensor);
        if (is_static)
          (histograms[number].*(is_first ? &Histogram::Extend : &Histogram::Count))(tensor.values<float>());
        return tensor;
      };
      ABSL_ASSIGN_OR_RETURN(std::vector<Datum> outputs, RunProbe(run % data_->num_batches, note));
      const bool is_cheap = multiplications_ * static_cast<double>(candidates_.size()) <= kProbedMultiplications;
      if (run == 0 || (is_first && run < kMostProbedBatches && is_cheap)) expected_.push_back(std::move(outputs));
    }
    for (size_t i = 0; i < histograms.size(); ++i) {
      if (!histograms[i].is_empty()) findings_.codings[i] = histograms[i].Choose(*options_);
    }
    return absl::OkStatus();
  }

  // The run is that of the original, but the ends of the unit's layers are those of their narrowest form.
  absl::Status MeasureEffect(int unit) {
    HashMap<const Value*, Tensor> operands;
    std::map<std::pair<int, Sizes>, ModelRunner> isolated;
    const auto replace = [&](int number, const Tensor& given) -> absl::StatusOr<Tensor> {
      const Value* value = anatomy_.watched[number];
      Tensor tensor = given;
      for (const int index : anatomy_.units[unit].layers) {
        const Layer& layer = anatomy_.layers[index];
        if (layer.end != value) continue;
        std::vector<Datum> own = {operands.at(layer.input())};
        if (operands.contains(layer.node->operand(2))) own.emplace_back(operands.at(layer.node->operand(2)));
        Sizes sizes;
        for (const Datum& operand : own)
          std::ranges::copy(std::get<Tensor>(operand).sizes(), std::back_inserter(sizes));
        ModelRunner& run = isolated[{index, sizes}];
        if (!run) {
          ABSL_ASSIGN_OR_RETURN(const Model alone,
                                IsolateLayer(anatomy_, layer, candidates_[unit].forms[0], writer_, own));
          ABSL_ASSIGN_OR_RETURN(run, (*compile_)(alone));
        }
        ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> results, run(own));
        tensor = std::get<Tensor>(results[0]);
      }
      for (const int index : anatomy_.units[unit].layers) {
        const Layer& layer = anatomy_.layers[index];
        if (layer.input() == value || layer.node->operand(2) == value) operands[value] = Duplicate(tensor);
      }
      return tensor;
    };
    ErrorMeter meter = meter_;
    for (int64_t batch = 0; batch < std::ssize(expected_); ++batch) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> outputs, RunProbe(batch, replace));
      meter.Add(outputs, expected_[batch]);
    }
    candidates_[unit].effect = meter.error();
    return absl::OkStatus();
  }

  absl::StatusOr<double> MeasureError(absl::Span<const int> steps) {
    Say(absl::StrCat("Measuring the error with ", steps.size(), " layers widened"));
    Model trial = model_->Clone();
    ABSL_RETURN_IF_ERROR(ApplyForms(trial, FormsAfter(candidates_, steps), writer_, {}));
    ABSL_ASSIGN_OR_RETURN(const ModelRunner run, (*compile_)(trial));
    ErrorMeter meter = meter_;
    for (int64_t batch = 0; batch < data_->num_batches; ++batch) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> expected, RunProbe(batch));
      ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> outputs, RunBatch(batch, run));
      meter.Add(outputs, expected);
    }
    return meter.error();
  }

  // The number of steps to take, and the error after them.
  absl::StatusOr<std::pair<size_t, double>> Search(const WideningOrder& order) {
    const auto steps = absl::MakeConstSpan(order.steps);
    size_t too_few = order.worthwhile, enough = steps.size();
    ABSL_ASSIGN_OR_RETURN(double least, MeasureError(steps.first(too_few)));
    if (!options_->max_error || least <= *options_->max_error) return std::pair(too_few, least);
    double error = 0;
    while (too_few + 1 < enough) {
      const size_t middle = (too_few + enough) / 2;
      ABSL_ASSIGN_OR_RETURN(const double found, MeasureError(steps.first(middle)));
      if (found <= *options_->max_error) error = found;
      (found <= *options_->max_error ? enough : too_few) = middle;
      least = std::min(least, found);
    }
    if (enough < steps.size()) return std::pair(enough, error);
    return Invalid("no layer can be quantized within an error of ", *options_->max_error, "; the least found is ",
                   least);
  }

  QuantizeReport ReportOf(const std::vector<Form>& forms, double error) const {
    QuantizeReport report{error};
    for (size_t index = 0; index < forms.size(); ++index) {
      const Unit& unit = anatomy_.units[index];
      std::vector<std::string_view> ops;
      for (const int layer : unit.layers) {
        const std::string_view op = anatomy_.layers[layer].node->op().name();
        if (std::ranges::count(ops, op) == 0) ops.push_back(op);
      }
      const Node& first = *anatomy_.layers[unit.layers.front()].node;
      report.layers.push_back({first.origin().name.empty() ? first.result()->name() : first.origin().name,
                               absl::StrJoin(ops, "+"), unit.weights.num_elements(), candidates_[index].effect,
                               std::string(NameOf(forms[index])), forms[index] != candidates_[index].forms[0]});
    }
    std::ranges::stable_sort(report.layers, std::greater(), &QuantizeReport::Layer::effect);
    return report;
  }

  Model* model_;
  const QuantizeOptions* options_;
  const CalibrationData* data_;
  const ModelCompiler* compile_;
  Anatomy anatomy_;
  // It stays empty, and its copies measure.
  ErrorMeter meter_;
  Findings findings_;
  LayerWriter writer_;
  Probe probe_;
  std::vector<Candidate> candidates_;
  // Of the batches so far.
  double multiplications_ = 0;
  // For the batches that layers are measured on.
  std::vector<std::vector<Datum>> expected_;
};

}  // namespace
}  // namespace graphopt::quantize

namespace graphopt {

absl::StatusOr<QuantizeReport> Quantize(Model& model, const QuantizeOptions& options, const CalibrationData& data,
                                        const ModelCompiler& compile) try {
  ABSL_RETURN_IF_ERROR(quantize::CheckOptions(model, options, data));
  return quantize::Quantizer(model, options, data, compile).Run();
} catch (...) {
  return Caught("quantize the model");
}

}  // namespace graphopt
