// What Trainer runs on. One thread at a time uses it, which Python sees to.
#include "graphopt/lowering/trainer.h"

#include "tools/cli/flags/optimizer_options.h"
#include "tools/python/native/bindings.h"
#include "tools/python/native/feeder.h"
#include "tools/python/native/model.h"
#include "tools/python/native/request.h"

namespace graphopt::python {
namespace {

class Training {
 public:
  explicit Training(const nb::object& request) {
    const std::vector<std::string> words = Unpack(request, workspace_);
    cli::OptimizerOptions optimizer;
    TrainOptions options;
    std::optional<int64_t> seed;
    const cli::FlagGroup flags = {
        "", {{"--loss", &options.loss}, {"--wrt", cli::CommaSeparated{&options.trainable}}, {"--seed", &seed}}};
    const Model model = Unlocked([&] { return ReadToCompile(words, {optimizer.Flags(), flags}, workspace_); });
    workspace_.sources.clear();
    extensions_ = nb::make_tuple(request.attr("rules"), request.attr("passes"));
    options.optimizer = Checked(optimizer.Optimizer());
    options.learning_rate = learning_rate_ = Checked(optimizer.LearningRate()).value_or(options.learning_rate);
    options.seed = seed.value_or(0);
    feeder_.emplace(model);
    trainer_ = Unlocked([&] {
      auto trainer = Trainer::Create(model, workspace_.MakeBackend(), options, workspace_.MakeCompileOptions());
      workspace_.PrintObservations();
      return trainer;
    });
  }

  double Step(const nb::dict& feed) {
    std::vector<nb::object> held;
    const std::vector<Datum> inputs = feeder_->Read(feed, held);
    return Unlocked([&] { return trainer_->Step(inputs); });
  }

  float learning_rate() const { return learning_rate_; }
  void set_learning_rate(float rate) { trainer_->set_learning_rate(learning_rate_ = rate); }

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
    learning_rate_ = checkpoint.learning_rate;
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
  float learning_rate_;
};

}  // namespace

void BindTrainer(nb::module_& module) {
  nb::class_<Training>(module, "Trainer")
      .def(nb::init<const nb::object&>())
      .def("step", &Training::Step)
      .def("inputs", [](const Training& training) { return training.feeder().Inputs(); })
      .def_prop_rw("learning_rate", &Training::learning_rate, &Training::set_learning_rate)
      .def_prop_ro("steps", [](const Training& training) { return training.trainer().num_steps(); })
      .def_prop_ro("parameters", [](const Training& training) { return training.trainer().num_parameters(); })
      .def("save_checkpoint", &Training::SaveTo)
      .def("resume", &Training::ResumeFrom)
      .def("model", &Training::TrainedModel);
}

}  // namespace graphopt::python
