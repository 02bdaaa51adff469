// What a model hands from one run to the next, such as the keys and values of a conversation.
#pragma once

#include <string>
#include <vector>

#include "graphopt/lowering/executable.h"

namespace graphopt {

// It keeps some outputs of each run, and feeds them to inputs of the next. One thread at a time may use it. A copy goes
// on from the same point, on its own.
class State {
 public:
  struct Link {
    std::string input;
    std::string output;
  };

  // Fails on a name that the model lacks.
  static absl::StatusOr<State> Of(Executable executable, const std::vector<Link>& links);

  // Both go by the name of the input.
  absl::Status Set(std::string_view name, Tensor value);
  absl::StatusOr<Tensor> Get(std::string_view name) const;

  // As Executable::Run, where std::monostate stands for what is kept. An output that is empty leaves its state as it
  // is, which is how merged decoders pass over the encoder's cache. So does a run that fails.
  absl::StatusOr<std::vector<Datum>> Run(std::vector<Datum> inputs, Profile* profile = nullptr);

 private:
  struct Kept {
    size_t input;
    size_t output;
    Datum value;
  };

  explicit State(Executable executable) : executable_(std::move(executable)) {}
  absl::StatusOr<size_t> Find(std::string_view name) const;

  Executable executable_;
  std::vector<Kept> kept_;
};

}  // namespace graphopt
