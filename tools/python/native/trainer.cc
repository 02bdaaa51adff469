// What Trainer runs on. One thread at a time uses it, which Python sees to.
#include "graphopt/lowering/trainer.h"

#include "tools/cli/flags/recipe_options.h"
#include "tools/python/native/arrays.h"
#include "tools/python/native/bindings.h"
#include "tools/python/native/feeder.h"
#include "tools/python/native/model.h"
#include "tools/python/native/request.h"
#include "tools/report/page.h"

namespace graphopt::python {
namespace {

class Training {
 public:
  explicit Training(const nb::object& request) {
    const std::vector<std::string> words = Unpack(request, workspace_);
    std::vector<std::string> watched;
    std::vector<cli::FlagGroup> flags = recipe_.Flags();
    flags.push_back({"", {{"--watch", &watched}}});
    const Model model = Unlocked([&] { return ReadToCompile(words, std::move(flags), workspace_); });
    workspace_.sources.clear();
    extensions_ = nb::make_tuple(request.attr("rules"), request.attr("passes"));
    TrainOptions options = Checked(recipe_.ToTrainOptions());
    options.watched = std::move(watched);
    trainer_ = Unlocked([&] {
      auto trainer = Trainer::Create(model, workspace_.MakeBackend(), options, workspace_.MakeCompileOptions());
      workspace_.PrintObservations();
      return trainer;
    });
    feeder_.emplace(trainer_->interface());
    EndAt(0);
  }

  // For a cosine schedule.
  void EndAt(int64_t last_step) { trainer_->set_schedule(schedule_ = recipe_.ScheduleUntil(last_step)); }

  double Step(const nb::list& feeds) {
    std::vector<nb::object> held;
    std::vector<std::vector<Datum>> batches;
    for (const nb::handle feed : feeds) batches.push_back(feeder_->Read(nb::cast<nb::dict>(feed), held));
    const double loss = Unlocked([&] { return trainer_->StepOver(batches); });
    const int64_t step = trainer_->num_steps();
    recording_.curves.steps.push_back({step, loss, trainer_->learning_rate() * schedule_.ShareAt(step)});
    return loss;
  }

  // Copies, since the next step overwrites them.
  nb::list Watched() const {
    nb::list arrays;
    for (const Datum& datum : trainer_->watched()) {
      const auto* tensor = std::get_if<Tensor>(&datum);
      arrays.append(tensor ? ViewOf(*tensor).attr("copy")() : ResultOf(datum));
    }
    return arrays;
  }

  // The loss, and the accuracy or None.
  nb::tuple Evaluate(const nb::iterable& feeds) {
    Score all;
    for (const nb::handle feed : feeds) {
      std::vector<nb::object> held;
      const std::vector<Datum> inputs = feeder_->Read(nb::cast<nb::dict>(feed), held);
      all += Unlocked([&] { return trainer_->Evaluate(inputs); });
    }
    if (all.count == 0) Raise(Invalid("there is nothing to evaluate on; an iterator is used up after one pass"));
    return nb::make_tuple(all.loss(), all.hits ? nb::cast(*all.accuracy()) : nb::none());
  }

  // With `validations` as Python has kept them.
  nb::object Page(const nb::iterable& validations) {
    recording_.curves.validations.clear();
    for (const nb::handle one : validations) {
      recording_.curves.validations.push_back(
          {nb::cast<int64_t>(one[0]), nb::cast<double>(one[1]),
           one[2].is_none() ? std::nullopt : std::optional(nb::cast<double>(one[2]))});
    }
    return ToStr(report::ToPage(recording_));
  }

  nb::list Losses() const {
    nb::list losses;
    for (const report::Curves::Step& step : recording_.curves.steps) losses.append(step.loss);
    return losses;
  }

  float learning_rate() const { return trainer_->learning_rate(); }
  void set_learning_rate(float rate) { trainer_->set_learning_rate(rate); }

  void SaveTo(nb::handle path) const {
    const std::string file = StringOf(path);
    const Checkpoint checkpoint = Unlocked([&] { return trainer_->TakeCheckpoint(); });
    Check(Call().Run([&] { return SaveCheckpoint(checkpoint, file); }));
  }

  void ResumeFrom(nb::handle path) {
    const std::string file = StringOf(path);
    Checkpoint checkpoint = Unlocked([&] { return LoadCheckpoint(file); });
    // The caller picks the batches here, so a checkpoint of the command is as good as one of ours.
    checkpoint.settings.erase("data");
    Check(WithContext(Quoted(file), Call().Run([&] { return trainer_->Resume(checkpoint); })));
    std::erase_if(recording_.curves.steps, [&](const auto& one) { return one.step > checkpoint.num_steps; });
  }

  HeldModel TrainedModel() const {
    return HeldModel(Unlocked([&] { return trainer_->TrainedModel(); }));
  }

  const Trainer& trainer() const { return *trainer_; }
  const Feeder& feeder() const { return *feeder_; }

 private:
  nb::object extensions_;
  cli::Workspace workspace_;
  std::optional<Feeder> feeder_;
  std::optional<Trainer> trainer_;
  cli::RecipeOptions recipe_;
  Schedule schedule_;
  // Only its curves.
  report::Recording recording_{.model = "Training"};
};

}  // namespace

void BindTrainer(nb::module_& module) {
  nb::class_<Training>(module, "Trainer")
      .def(nb::init<const nb::object&>())
      .def("end_at", &Training::EndAt)
      .def("step", &Training::Step)
      .def("watched", &Training::Watched)
      .def("evaluate", &Training::Evaluate)
      .def("losses", &Training::Losses)
      .def("page", &Training::Page)
      .def("inputs", [](const Training& training) { return training.feeder().Inputs(); })
      .def_prop_rw("learning_rate", &Training::learning_rate, &Training::set_learning_rate)
      .def_prop_ro("steps", [](const Training& training) { return training.trainer().num_steps(); })
      .def_prop_ro("parameters", [](const Training& training) { return training.trainer().num_parameters(); })
      .def("save_checkpoint", &Training::SaveTo)
      .def("resume", &Training::ResumeFrom)
      .def("model", &Training::TrainedModel);
}

}  // namespace graphopt::python
