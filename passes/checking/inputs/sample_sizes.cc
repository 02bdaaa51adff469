#include "passes/checking/inputs/sample_sizes.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"

namespace graphopt {
namespace {

using SizeOfName = absl::FunctionRef<std::optional<int64_t>(const std::string&)>;

// Nothing unless `label` joins numbers and names that have a size with +, -, * and /.
std::optional<int64_t> EvaluateFormula(const std::string& label, SizeOfName size_of) {
  constexpr std::string_view kSigns = "+-*/";
  // Neither a sum nor a product of two of these overflows.
  constexpr int64_t kMost = INT32_MAX;
  if (label.find_first_of(kSigns) == std::string::npos) return std::nullopt;
  const std::string text = "+" + absl::StrReplaceAll(label, {{"//", "/"}});
  int64_t sum = 0;
  int64_t term = 0;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = std::min(text.find_first_of(kSigns, at + 1), text.size());
    const std::string word(absl::StripAsciiWhitespace(text.substr(at + 1, end - at - 1)));
    int64_t number = 0;
    if (!absl::SimpleAtoi(word, &number)) number = size_of(word).value_or(-1);
    if (number < 0 || number > kMost || (text[at] == '/' && number == 0)) return std::nullopt;
    if (text[at] == '*' || text[at] == '/') {
      term = text[at] == '*' ? term * number : term / number;
    } else {
      sum += std::exchange(term, text[at] == '+' ? number : -number);
    }
    if (std::abs(term) > kMost) return std::nullopt;
  }
  return std::max<int64_t>(sum + term, 0);
}

class SizeChooser {
 public:
  SizeChooser(const SampleOptions& options, const LabelChoices& choices)
      : options_(&options), choices_(&choices), next_size_(options.other_size) {}

  // Gives the names in `type` the sizes that the caller chose.
  void Bind(const Type& type, const Sizes& sizes) {
    for (int axis = 0; type.shape && axis < std::min<int64_t>(type.rank(), std::ssize(sizes)); ++axis) {
      if (!type.dim(axis).is_named()) continue;
      sizes_[type.dim(axis).ToString()] = sizes[axis];
      fixed_.insert(type.dim(axis).ToString());
    }
  }

  int64_t Choose(const Dim& dim, int axis) {
    if (dim.is_static()) return dim.value();
    const std::string label = LabelOf(dim, axis);
    if (const auto found = sizes_.find(label); found != sizes_.end()) return found->second;
    int64_t size = axis == 0 ? options_->batch_size : std::exchange(next_size_, next_size_ + options_->size_step);
    if (const auto found = choices_->sizes.find(label); found != choices_->sizes.end()) {
      size = found->second;
      fixed_.insert(label);
    }
    if (dim.is_named()) sizes_[label] = size;
    return size;
  }

  // The size of a dim that follows from others, once all are chosen.
  std::optional<int64_t> Derive(const Dim& dim) const {
    const std::string label = dim.ToString();
    if (dim.is_static() || !dim.is_named() || fixed_.contains(label)) return std::nullopt;
    const auto size_of = [&](const std::string& name) {
      return sizes_.contains(name) ? std::optional(sizes_.at(name)) : std::nullopt;
    };
    const auto sum = choices_->sums.find(label);
    if (sum == choices_->sums.end()) return EvaluateFormula(label, size_of);
    return size_of(sum->second.first).value_or(0) + size_of(sum->second.second).value_or(0);
  }

 private:
  const SampleOptions* options_;
  const LabelChoices* choices_;
  std::map<std::string, int64_t> sizes_;
  std::set<std::string> fixed_;
  int64_t next_size_;
};

}  // namespace

std::string LabelOf(const Dim& dim, int axis) { return dim.is_named() ? dim.ToString() : absl::StrCat("?", axis); }

InputSizes ChooseSizes(const Model& model, const SampleOptions& options, const LabelChoices& choices) {
  SizeChooser chooser(options, choices);
  Values open;
  for (Value* input : model.graph->inputs()) {
    if (const auto given = options.sizes.find(input->name()); given != options.sizes.end()) {
      chooser.Bind(input->type(), given->second);
    } else if (const auto found = model.defaults.find(input->name()); found != model.defaults.end()) {
      chooser.Bind(input->type(), found->second.sizes());
    } else if (input->type().is_ranked()) {
      open.push_back(input);
    }
  }
  InputSizes all = options.sizes;
  for (const Value* input : open) {
    Sizes& sizes = all[input->name()];
    for (int axis = 0; axis < input->type().rank(); ++axis)
      sizes.push_back(chooser.Choose(input->type().dim(axis), axis));
  }
  for (const Value* input : open) {
    Sizes& sizes = all[input->name()];
    for (int axis = 0; axis < input->type().rank(); ++axis) {
      sizes[axis] = chooser.Derive(input->type().dim(axis)).value_or(sizes[axis]);
    }
  }
  return all;
}

}  // namespace graphopt
