#include "tools/cli/data/batches.h"

#include <numeric>
#include <random>

#include "ir/onnx/encoding/data_set.h"
#include "ir/types/conversion.h"
#include "tools/cli/data/array_files.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::cli {
namespace {

namespace fs = std::filesystem;

std::optional<int64_t> FixedFirstSize(const Value* input) {
  const Type& type = input->type();
  return type.is_ranked() && type.rank() > 0 && type.dim(0).is_static() ? std::optional(type.dim(0).value())
                                                                        : std::nullopt;
}

Tensor TakeSamples(const Tensor& all, absl::Span<const int64_t> samples) {
  Sizes sizes = all.sizes();
  sizes[0] = std::ssize(samples);
  Tensor batch(all.dtype(), std::move(sizes));
  const int64_t bytes = all.num_bytes() / all.size(0);
  char* to = static_cast<char*>(batch.mutable_data());
  for (const int64_t sample : samples) to += all.bytes().copy(to, bytes, sample * bytes);
  return batch;
}

}  // namespace

absl::StatusOr<Batches> Batches::Open(const Model& model, const BatchOptions& options) {
  const std::string folder = Quoted(options.folder.string());
  std::error_code error;
  const bool is_folder = fs::is_directory(options.folder, error);
  if (!is_folder && options.folder.extension() != ".npz") {
    return Invalid(folder,
                   " is no folder; name one with test_data_set_N folders or <input>.npy files, or an .npz file");
  }
  Batches batches(model, options);
  if (is_folder) batches.folders_ = FindDataSets(options.folder);
  if (batches.folders_.empty()) {
    ABSL_RETURN_IF_ERROR(WithContext(folder, batches.ReadArrays()));
    ABSL_RETURN_IF_ERROR(WithContext(folder, batches.CutIntoBatches()));
  } else if (options.batch_size) {
    return Invalid(folder, " holds test_data_set_N folders, each of which is a batch; leave out --batch-size");
  } else {
    batches.num_items_ = batches.per_epoch_ = std::ssize(batches.folders_);
  }
  return batches;
}

absl::StatusOr<Tensor> Batches::Fit(const Value& input, const Tensor& tensor) const {
  return options_.fit ? options_.fit(input.index(), tensor) : ConvertNumbers(tensor, input.type().dtype);
}

absl::Status Batches::ReadArrays() {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::optional<ArrayFile>> files, FindArrayFiles(*model_, options_.folder));
  for (const Value* input : model_->graph->inputs()) {
    const std::optional<ArrayFile>& file = files[input->index()];
    if (!file) continue;
    ABSL_ASSIGN_OR_RETURN(const Tensor read, file->Read());
    absl::StatusOr<Tensor> tensor = Fit(*input, read);
    if (!tensor.ok()) return WithContext(file->Describe(), tensor.status());
    Type any_batch = tensor->type();
    if (tensor->rank() > 0) any_batch.shape->front() = Dim::Unknown();
    if (Contradict(input->type(), any_batch)) {
      return Invalid(file->Describe(), " holds ", read.type().ToString(), ", but input ", Quoted(input->name()), " is ",
                     input->type().ToString(), "; convert it with reshape or transpose");
    }
    if (!options_.batch_size && arrays_.empty()) options_.batch_size = FixedFirstSize(input);
    arrays_.push_back({input->index(), file->Describe(), *std::move(tensor)});
  }
  return absl::OkStatus();
}

absl::Status Batches::CutIntoBatches() {
  if (!options_.batch_size) options_.batch_size = options_.usual_batch_size;
  if (!options_.batch_size || *options_.batch_size < 1) return Invalid("say how to cut its arrays, with --batch-size");
  batch_size_ = *options_.batch_size;
  const Array* first = nullptr;
  bool is_size_fixed = false;
  for (Array& array : arrays_) {
    const Value* input = model_->graph->inputs()[array.input];
    const std::optional<int64_t> fixed = FixedFirstSize(input);
    const bool takes_other_size = fixed && *fixed != batch_size_;
    array.has_samples = array.tensor.rank() > 0 && !(takes_other_size && *fixed == array.tensor.size(0));
    if (!array.has_samples) continue;
    if (takes_other_size) {
      return Invalid("input ", Quoted(input->name()), " is ", input->type().ToString(), ", so a batch cannot have ",
                     batch_size_, " samples; pass --batch-size ", *fixed, ", or change the model with --input-shape");
    }
    if (first && array.tensor.size(0) != num_items_) {
      return Invalid(array.source, " has ", array.tensor.size(0), " samples, but ", first->source, " has ", num_items_,
                     "; they must have one row for each sample");
    }
    if (!first) first = &array;
    num_items_ = array.tensor.size(0);
    is_size_fixed |= fixed.has_value();
  }
  if (!first) return Invalid("the model has no input that takes batches of ", batch_size_, "; see graph-opt inspect");
  per_epoch_ = num_items_ / batch_size_ + (!is_size_fixed && num_items_ % batch_size_ > 0 ? 1 : 0);
  if (per_epoch_ > 0) return absl::OkStatus();
  return Invalid("its ", num_items_, " samples do not fill one batch of ", batch_size_, "; give more");
}

std::string Batches::Describe() const {
  const std::string_view order = options_.shuffle_seed ? ", shuffled" : "";
  if (!folders_.empty()) return absl::StrCat(FormatCount(num_items_), num_items_ == 1 ? " batch" : " batches", order);
  const int64_t left_out = num_items_ - per_epoch_ * batch_size_;
  return absl::StrCat(FormatCount(num_items_), " samples in batches of ", batch_size_, order,
                      left_out > 0 ? absl::StrCat(", without the last ", left_out, " of each epoch") : "");
}

const Sizes& Batches::Order(int64_t step) {
  const int64_t epoch = options_.shuffle_seed ? step / per_epoch_ : 0;
  if (std::exchange(epoch_of_order_, epoch) == epoch) return order_;
  order_.resize(num_items_);
  std::iota(order_.begin(), order_.end(), 0);
  if (!options_.shuffle_seed) return order_;
  // The standard fixes the engine's numbers, but not what std::shuffle makes of them.
  std::seed_seq seeds{*options_.shuffle_seed, *options_.shuffle_seed / (int64_t{1} << 32U), epoch};
  std::mt19937_64 random(seeds);
  for (size_t left = order_.size(); left > 1; --left) std::swap(order_[left - 1], order_[random() % left]);
  return order_;
}

std::string Batches::SourceOf(int64_t step) {
  if (!folders_.empty()) return Quoted(folders_[Order(step)[step % per_epoch_]].string());
  return absl::StrCat("batch ", step % per_epoch_, " of ", Quoted(options_.folder.string()));
}

absl::StatusOr<Inputs> Batches::ForStep(int64_t step) {
  const auto items = absl::MakeConstSpan(Order(step)).subspan(step % per_epoch_ * batch_size_, batch_size_);
  Inputs inputs(model_->graph->inputs().size());
  for (const auto& [input, source, tensor, has_samples] : arrays_)
    inputs[input] = has_samples ? TakeSamples(tensor, items) : tensor;
  if (folders_.empty()) return inputs;

  ABSL_ASSIGN_OR_RETURN(auto given, ReadInputFiles(folders_[items.front()], *model_));
  for (const Value* input : model_->graph->inputs()) {
    if (!given.contains(input->name()) && !model_->defaults.contains(input->name()))
      return Invalid(SourceOf(step), " has no file for input ", Quoted(input->name()), "; add an input_K.pb");
    Datum& datum = inputs[input->index()] = std::move(given[input->name()]);
    if (!std::holds_alternative<Tensor>(datum)) continue;
    const absl::StatusOr<Tensor> fitting = Fit(*input, std::get<Tensor>(datum));
    if (!fitting.ok())
      return WithContext(absl::StrCat(SourceOf(step), ": input ", Quoted(input->name())), fitting.status());
    datum = *fitting;
  }
  return inputs;
}

}  // namespace graphopt::cli
