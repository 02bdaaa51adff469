// What InferenceSession runs on.
#include "ir/ops/contrib/contrib.h"
#include "tools/python/native/arrays.h"
#include "tools/python/native/bindings.h"
#include "tools/python/native/feeder.h"
#include "tools/python/native/request.h"

namespace graphopt::python {
namespace {

struct StopFlag {
  std::atomic<bool> is_set = false;
};

// The labels of a ZipMap's result, or None for any other value.
nb::object KeysOfMaps(const Value* value) {
  while (value->ProducedBy<ops::Identity>()) value = value->producer()->operand(0);
  const auto* op = value->ProducedBy<ops::Opaque>();
  if (!op || op->domain != ops::kClassicalDomain || op->name != "ZipMap") return nb::none();
  nb::list keys;
  for (const Attribute& labels : op->attributes) {
    if (const auto* numbers = std::get_if<Sizes>(&labels.value)) {
      for (const int64_t number : *numbers) keys.append(number);
    } else if (const auto* texts = std::get_if<std::vector<std::string>>(&labels.value)) {
      for (const std::string& text : *texts) keys.append(ToStr(text));
    }
  }
  return keys;
}

nb::list AsMaps(const Tensor& rows, const nb::object& keys) {
  nb::list maps;
  for (int64_t row = 0, at = 0; row < rows.size(0); ++row) {
    const nb::dict map;
    for (const nb::handle key : keys) map[key] = rows.DoubleAt(at++);
    maps.append(map);
  }
  return maps;
}

class Session {
 public:
  explicit Session(const nb::object& request) {
    const std::vector<std::string> words = Unpack(request, workspace_);
    const Model model =
        Unlocked([&] { return ReadToCompile(words, {{"", {workspace_.PrecisionFlag()}}}, workspace_); });
    // The model's own bytes may go now, but its rules and passes run again for each new shape.
    workspace_.sources.clear();
    extensions_ = nb::make_tuple(request.attr("rules"), request.attr("passes"));
    feeder_.emplace(model);
    outputs_.emplace("output", feeder_->description().outputs);
    for (const Value* output : model.graph->outputs()) map_keys_.push_back(KeysOfMaps(output));
    executable_ = Unlocked([&] {
      auto executable = Executable::Compile(model, workspace_.MakeBackend(), workspace_.MakeCompileOptions());
      workspace_.PrintObservations();
      return executable;
    });
  }

  // `steps`, unless it is None, is a list that gets the profile.
  nb::list Run(nb::handle names, const nb::dict& feed, const StopFlag* stop, nb::handle steps) const {
    std::vector<size_t> wanted;
    if (!names.is_none()) {
      for (const nb::handle name : names) wanted.push_back(outputs_->Find(name));
    }
    std::vector<nb::object> held;
    const std::vector<Datum> inputs = feeder_->Read(feed, held);
    std::vector<Datum> outputs;
    Profile profile;
    Profile* const profile_or_null = steps.is_none() ? nullptr : &profile;
    Check(Call(stop ? &stop->is_set : nullptr).Run([&] {
      return executable_->RunInto(inputs, outputs, profile_or_null);
    }));
    for (const auto& [step, start, duration] : profile) {
      using std::chrono::nanoseconds;
      steps.attr("append")(nb::make_tuple(ToStr(step->op), ToStr(step->node), ToStr(step->implementation),
                                          ToStr(step->fallback), nanoseconds(start.time_since_epoch()).count(),
                                          nanoseconds(duration).count()));
    }
    nb::list results;
    const auto append = [&](size_t position, Datum output) {
      const nb::object& keys = map_keys_[position];
      keys.is_none() ? results.append(ResultOf(std::move(output)))
                     : results.append(AsMaps(std::get<Tensor>(output), keys));
    };
    for (const size_t position : wanted) append(position, outputs[position]);
    for (size_t i = 0; wanted.empty() && i < outputs.size(); ++i) append(i, std::move(outputs[i]));
    return results;
  }

  const Feeder& feeder() const { return *feeder_; }

  nb::dict Metadata() const {
    const ModelDescription& model = feeder_->description();
    nb::dict custom;
    for (const auto& [key, value] : model.metadata) custom[ToStr(key)] = ToStr(value);
    nb::dict fields;
    fields["producer_name"] = ToStr(model.producer_name);
    fields["graph_name"] = ToStr(model.graph_name);
    fields["domain"] = ToStr(model.domain);
    fields["description"] = ToStr(model.doc);
    fields["graph_description"] = ToStr(model.graph_doc);
    fields["version"] = model.version;
    fields["custom_metadata_map"] = custom;
    return fields;
  }

 private:
  nb::object extensions_;
  // For each output, as KeysOfMaps gives them.
  std::vector<nb::object> map_keys_;
  cli::Workspace workspace_;
  std::optional<Feeder> feeder_;
  std::optional<PortIndex> outputs_;
  std::optional<Executable> executable_;
};

}  // namespace

void BindSession(nb::module_& module) {
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const StopFlag& flag) { return flag.is_set.load(); },
          [](StopFlag& flag, bool is_set) { flag.is_set = is_set; });
  nb::class_<Session>(module, "Session")
      .def(nb::init<const nb::object&>())
      .def("run", &Session::Run, nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("inputs", [](const Session& session) { return session.feeder().Inputs(); })
      .def("outputs", [](const Session& session) { return session.feeder().Outputs(); })
      .def("metadata", &Session::Metadata);
}

}  // namespace graphopt::python
