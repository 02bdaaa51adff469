// ONNX Runtime, in a Python process of its own, so that a crash of it ends only one request.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "graphopt/ir/status.h"
#include "graphopt/ir/tensor.h"

namespace graphopt::testing {

class OnnxRuntime {
 public:
  using Data = std::vector<Datum>;

  OnnxRuntime() { Start(); }
  ~OnnxRuntime() { Stop(); }
  OnnxRuntime(const OnnxRuntime&) = delete;
  OnnxRuntime& operator=(const OnnxRuntime&) = delete;

  const std::string& version() const { return version_; }
  // The outputs of the serialized `model` for each list of input tensors.
  std::vector<absl::StatusOr<Data>> Run(const std::string& model, const std::vector<Data>& runs);

 private:
  void Start();
  void Stop();
  // These throw if the process is gone.
  std::string Receive(int64_t count) const;
  int64_t ReceiveNumber() const;
  absl::StatusOr<Data> ReceiveOutputs() const;

  int socket_ = -1;
  pid_t process_ = 0;
  std::string version_;
};

}  // namespace graphopt::testing
