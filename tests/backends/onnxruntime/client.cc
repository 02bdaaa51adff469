// server.py describes the messages.
#include "tests/backends/onnxruntime/client.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <stdexcept>

#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

void AppendNumber(std::string& message, int64_t number) {
  message.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void AppendText(std::string& message, std::string_view text) {
  AppendNumber(message, std::ssize(text));
  message.append(text);
}

void AppendTensor(std::string& message, const Tensor& tensor) {
  AppendNumber(message, static_cast<int64_t>(tensor.dtype()));
  AppendNumber(message, tensor.rank());
  for (const int64_t size : tensor.sizes()) AppendNumber(message, size);
  AppendText(message, tensor.bytes());
}

}  // namespace

void OnnxRuntime::Start() {
  int ends[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
  socket_ = ends[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const std::filesystem::path installed = SourceRoot() / "build/env/bin/python";
  std::string python = std::filesystem::exists(installed) ? installed.string() : "python3";
  std::string script = SourceRoot() / "tests/backends/onnxruntime/server.py";
  char* const arguments[] = {python.data(), script.data(), nullptr};
  const int error = posix_spawnp(&process_, python.c_str(), &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  REQUIRE(error == 0);
  version_ = Receive(ReceiveNumber());
}

void OnnxRuntime::Stop() {
  close(std::exchange(socket_, -1));
  waitpid(process_, nullptr, 0);
}

std::string OnnxRuntime::Receive(int64_t count) const {
  std::string bytes(count, '\0');
  if (count > 0 && recv(socket_, bytes.data(), bytes.size(), MSG_WAITALL) != count) {
    throw std::runtime_error("the process of ONNX Runtime ended");
  }
  return bytes;
}

int64_t OnnxRuntime::ReceiveNumber() const {
  int64_t number = 0;
  std::memcpy(&number, Receive(sizeof(number)).data(), sizeof(number));
  return number;
}

absl::StatusOr<OnnxRuntime::Data> OnnxRuntime::ReceiveOutputs() const {
  if (const std::string failure = Receive(ReceiveNumber()); !failure.empty()) return Invalid(failure);
  Data outputs(ReceiveNumber());
  for (Datum& output : outputs) {
    const auto dtype = static_cast<DType>(ReceiveNumber());
    Sizes sizes(ReceiveNumber());
    for (int64_t& size : sizes) size = ReceiveNumber();
    const auto bytes = std::make_shared<std::string>(Receive(ReceiveNumber()));
    output = Tensor::Borrow(dtype, sizes, bytes->data(), bytes);
  }
  return outputs;
}

std::vector<absl::StatusOr<OnnxRuntime::Data>> OnnxRuntime::Run(const std::string& model,
                                                                const std::vector<Data>& runs) {
  std::string request;
  AppendText(request, model);
  AppendNumber(request, std::ssize(runs));
  for (const Data& inputs : runs) {
    AppendNumber(request, std::ssize(inputs));
    for (const Datum& input : inputs) AppendTensor(request, std::get<Tensor>(input));
  }
  send(socket_, request.data(), request.size(), MSG_NOSIGNAL);
  std::vector<absl::StatusOr<Data>> answers;
  try {
    while (answers.size() < runs.size()) answers.push_back(ReceiveOutputs());
  } catch (const std::runtime_error& error) {
    Stop();
    Start();
    answers.resize(runs.size(), absl::AbortedError(error.what()));
  }
  return answers;
}

}  // namespace graphopt::testing
