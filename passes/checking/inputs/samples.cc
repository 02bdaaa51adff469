#include "passes/checking/inputs/samples.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "passes/checking/compare.h"

namespace graphopt {
namespace {

// The first few differ in all that a wrong rule might depend on. The rest are for models that take only some sizes.
constexpr size_t kUsualSamples = 3;
constexpr struct {
  int64_t batch_size, other_size, size_step, largest_integer;
} kSamples[] = {{1, 64, 0, 1}, {2, 32, 32, 9}, {3, 7, 2, 1}, {1, 224, 0, 1}, {1, 256, 0, 1}, {1, 16, 0, 1},
                {2, 2, 0, 1},  {3, 3, 0, 1},   {4, 4, 0, 1}, {1, 1, 0, 1},   {64, 64, 0, 1}, {1, 640, 0, 1}};

struct Axis {
  const Value* input;
  int index;

  const Dim& dim() const { return input->type().dim(index); }
};

// The dynamic axes whose sizes are made up, in the order of the inputs.
struct Label {
  std::string name;
  std::vector<Axis> axes;
};

std::vector<Label> FreeLabels(const Model& model, const SampleOptions& options) {
  std::vector<Label> labels;
  std::set<std::string> bound;
  for (const Value* input : model.graph->inputs()) {
    const bool is_given = options.sizes.contains(input->name()) || model.defaults.contains(input->name());
    for (int index = 0; input->type().is_ranked() && index < input->type().rank(); ++index) {
      const Axis axis{input, index};
      const std::string name = LabelOf(axis.dim(), index);
      if (is_given && axis.dim().is_named()) bound.insert(name);
      if (is_given || axis.dim().is_static()) continue;
      const auto found = std::ranges::find(labels, name, &Label::name);
      (found == labels.end() ? labels.emplace_back(Label{name}) : *found).axes.push_back(axis);
    }
  }
  std::erase_if(labels, [&](const Label& label) { return bound.contains(label.name); });
  return labels;
}

// A mask covers a cache and the new tokens, whether its length is called "total", "past + 1" or anything else. The
// first choice takes each name at its word.
std::vector<LabelChoices> Readings(const Model& model, const SampleOptions& options) {
  constexpr size_t kMostLabels = 8;
  constexpr size_t kMostReadings = 7;
  std::vector<Label> labels = FreeLabels(model, options);
  std::erase_if(labels, [](const Label& label) { return !label.axes[0].dim().is_named() || label.axes[0].index == 0; });
  std::ranges::stable_partition(labels, [](const Label& label) {
    return absl::StrContains(label.name, '+') || absl::StrContainsIgnoreCase(label.name, "total") ||
           absl::StrContainsIgnoreCase(label.axes[0].input->name(), "mask");
  });
  labels.resize(std::min(labels.size(), kMostLabels));
  std::vector<LabelChoices> readings(1);
  for (const Label& sum : labels) {
    for (const Label& a : labels) {
      for (const Label& b : labels) {
        if (&a >= &b || &a == &sum || &b == &sum || readings.size() == kMostReadings) continue;
        readings.push_back({.sums = {{sum.name, {a.name, b.name}}}});
      }
    }
  }
  return readings;
}

InputSizes SizesOf(const Model& model, const Sample& sample, absl::Span<const Label> labels, int64_t size) {
  LabelChoices choices = sample.choices;
  for (const Label& label : labels) choices.sizes[label.name] = size;
  return ChooseSizes(model, sample.options, choices);
}

// The labels whose sizes do not follow from those of other labels.
std::vector<Label> IndependentLabels(const Model& model, const Sample& sample) {
  std::vector<Label> labels = FreeLabels(model, sample.options);
  std::erase_if(labels, [&](const Label& label) {
    return sample.choices.sums.contains(label.name) || absl::StrContains(label.name, '+');
  });
  return labels;
}

// One axis of each symbol under the label.
std::vector<Axis> SymbolsUnder(const Label& label) {
  std::vector<Axis> axes;
  for (const Axis& axis : label.axes) {
    if (std::ranges::count(axes, axis.dim(), &Axis::dim) == 0) axes.push_back(axis);
  }
  return axes;
}

// `sizes` with `size` for the axes of the label that are the symbol `dim`, or for those that are not.
InputSizes Split(InputSizes sizes, const Label& label, const Dim& dim, bool is_that_symbol, int64_t size) {
  for (const Axis& axis : label.axes) {
    if ((axis.dim() == dim) == is_that_symbol) sizes.at(axis.input->name())[axis.index] = size;
  }
  return sizes;
}

}  // namespace

bool AreSame(const Inputs& a, const Inputs& b) {
  return std::ranges::equal(a, b, [](const Datum& x, const Datum& y) {
    const auto* tensor = std::get_if<Tensor>(&x);
    return tensor ? *tensor == std::get<Tensor>(y) : Compare(x, y, {.relative = 0, .absolute = 0}).mismatch.empty();
  });
}

absl::StatusOr<Inputs> MakeInputs(const Model& model, const Sample& sample, const InputSizes& sizes) {
  SampleOptions options = sample.options;
  options.sizes = sizes;
  return SampleInputs(model, options);
}

absl::Status TryUsualSamples(const Model& model, const SampleOptions& options, int wanted,
                             absl::FunctionRef<absl::Status(const Sample&, const Inputs&)> use) {
  std::vector<LabelChoices> readings = Readings(model, options);
  Sample sample{options};
  std::vector<Inputs> tried;
  absl::Status rejection;
  int accepted = 0;
  for (size_t i = 0; i < std::size(kSamples) && accepted < (i < kUsualSamples ? wanted : 1); ++i) {
    sample.options.batch_size = kSamples[i].batch_size;
    sample.options.other_size = kSamples[i].other_size;
    sample.options.size_step = kSamples[i].size_step;
    sample.options.largest_integer = kSamples[i].largest_integer;
    for (size_t k = 0; k < (i < kUsualSamples ? readings.size() : 1); ++k) {
      sample.choices = readings[k];
      const absl::StatusOr<Inputs> inputs = MakeInputs(model, sample, ChooseSizes(model, sample.options, readings[k]));
      if (!inputs.ok()) {
        rejection.Update(inputs.status());
        break;
      }
      if (std::ranges::any_of(tried, [&](const Inputs& other) { return AreSame(*inputs, other); })) continue;
      ABSL_RETURN_IF_ERROR(CheckInputTypes(model, *inputs));
      tried.push_back(*inputs);
      absl::Status status = use(sample, *inputs);
      if (status.ok()) {
        ++accepted;
        readings = {sample.choices};
        break;
      }
      if (!absl::IsInvalidArgument(status)) return status;
      rejection.Update(Invalid(status.message(), "; the inputs were made up, as ", DescribeInputs(model, *inputs),
                               "; give others with --input or --test-input-shape"));
    }
  }
  return accepted > 0 ? absl::OkStatus() : rejection;
}

std::vector<InputSizes> SizesWith(const Model& model, const Sample& sample, int64_t size) {
  const std::vector<Label> labels = IndependentLabels(model, sample);
  std::vector<InputSizes> all;
  all.reserve(labels.size() + 1);
  for (const Label& label : labels) all.push_back(SizesOf(model, sample, {&label, 1}, size));
  if (labels.size() > 1) all.push_back(SizesOf(model, sample, labels, size));
  return all;
}

std::vector<InputSizes> EdgeSizes(const Model& model, const Sample& sample) {
  constexpr size_t kMostSymbols = 16;
  const InputSizes usual = ChooseSizes(model, sample.options, sample.choices);
  std::vector<InputSizes> all;
  const auto add = [&](const InputSizes& sizes) {
    if (sizes != usual && std::ranges::count(all, sizes) == 0) all.push_back(sizes);
  };
  const std::vector<Label> independent = IndependentLabels(model, sample);
  const std::vector<Label> labels = FreeLabels(model, sample.options);
  add(SizesOf(model, sample, independent, 1));
  for (const Label& label : independent) add(SizesOf(model, sample, {&label, 1}, 0));
  // The first step of a decoder has empty caches, under the label of what they are going to hold.
  for (const Label& label : labels) {
    if (label.axes[0].index > 0) add(Split(usual, label, label.axes[0].dim(), false, 0));
  }
  for (const int64_t size : {1, 0}) std::ranges::for_each(SizesWith(model, sample, size), add);

  for (size_t turn = 0; turn < kMostSymbols; ++turn) {
    for (const Label& label : labels) {
      const std::vector<Axis> symbols = SymbolsUnder(label);
      if (turn >= symbols.size()) continue;
      const Axis& axis = symbols[turn];
      for (const int64_t size : {int64_t{1}, usual.at(axis.input->name())[axis.index] + 1, int64_t{0}}) {
        add(Split(usual, label, axis.dim(), true, size));
        if (turn == 0) add(Split(usual, label, axis.dim(), false, size));
      }
    }
  }
  return all;
}

absl::Status CheckInputTypes(const Model& model, const Inputs& inputs) {
  for (const Value* input : model.graph->inputs()) {
    Type declared = input->type();
    if (declared.container == Container::kOptionalTensor) declared.container = Container::kTensor;
    if (declared.container == Container::kOptionalSequence) declared.container = Container::kSequence;
    const Type given = TypeOf(inputs[input->index()]);
    if (!Contradict(declared, given)) continue;
    return Invalid("input ", Quoted(input->name()), " is ", input->type().ToString(), ", but was given ",
                   given.ToString());
  }
  return absl::OkStatus();
}

std::string DescribeInputs(const Model& model, const Inputs& inputs) {
  constexpr size_t kMostEntries = 6;
  struct Entry {
    std::string name;
    std::string type;
    int others = 0;
  };
  std::vector<Entry> entries;
  const bool are_many = inputs.size() > kMostEntries + model.defaults.size();
  int left_out = 0;
  for (const Value* input : model.graph->inputs()) {
    if (model.defaults.contains(input->name())) continue;
    std::string type = TypeOf(inputs[input->index()]).ToString();
    if (const auto found = std::ranges::find(entries, type, &Entry::type); are_many && found != entries.end()) {
      ++found->others;
    } else if (entries.size() < kMostEntries) {
      entries.push_back({input->name(), std::move(type)});
    } else {
      ++left_out;
    }
  }
  std::string text;
  for (const auto& [name, type, others] : entries) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", Quoted(name), others > 0 ? absl::StrCat(" +", others) : "", " ",
                    type);
  }
  if (left_out > 0) absl::StrAppend(&text, " and ", left_out, " more");
  return text.empty() ? "no inputs" : text;
}

}  // namespace graphopt
