// The border between Python and the library: the interpreter lock, signals, exceptions, output and text.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/ir/status.h"
#include "ir/support/interruption.h"
#include "tools/cli/output/console.h"

namespace graphopt::python {

namespace nb = nanobind;

// Names in a file need not be UTF-8. Such bytes make the round trip as they do in Python's file names.
nb::str ToStr(std::string_view text);
// Of a str or of bytes.
std::string StringOf(nb::handle text);
std::vector<std::string> StringsOf(nb::handle texts);

// A name in one of the package's private modules.
nb::object FromPackage(const char* module, const char* name);

// Raises the package's exception for a failure.
[[noreturn]] void Raise(const absl::Status& status);
// Raises the package's exception of this name.
[[noreturn]] void Raise(const char* type, std::string_view message);
inline void Check(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}
template <typename T>
T Checked(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// One call from Python into the library. It lives on the stack, and is made and destroyed with the interpreter lock.
class Call final : Interruption, cli::Console {
 public:
  struct Reported {
    std::string json;
    std::string text;
  };

  // Another thread may set `stop` to end the work.
  explicit Call(const std::atomic<bool>* stop = nullptr) : stop_(stop) {}

  // Runs `work` without the lock. An exception of Python's meanwhile, such as that of Ctrl-C, is raised as it was.
  absl::Status Run(absl::FunctionRef<absl::Status()> work);
  // From within Run: runs `action` with the lock. If it raises, the work is interrupted, and no later action runs.
  static absl::Status BackInPython(absl::FunctionRef<void()> action);

  const std::optional<Reported>& reported() const { return reported_; }

 private:
  bool IsWanted() override;
  void Write(std::string_view lines) override;
  void Warn(std::string_view text) override;
  void Report(const cli::Json& json, const std::string& text) override;

  const std::atomic<bool>* stop_;
  bool is_stopped_ = false;
  // Null while this thread has the lock.
  PyThreadState* thread_ = nullptr;
  std::exception_ptr raised_;
  // In milliseconds; 0 before the first look at the clock.
  int64_t next_look_ = 0;
  std::optional<Reported> reported_;
};

// The value that `work` gives when it is run by a Call.
template <typename Work>
auto Unlocked(const Work& work) {
  std::optional<std::invoke_result_t<Work>> result;
  Check(Call().Run([&] { return result.emplace(work()).status(); }));
  return **std::move(result);
}

}  // namespace graphopt::python
