#include "tools/python/native/call.h"

#include <cxxabi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <utility>

#include "ir/support/guard.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::python {
namespace {

constexpr int64_t kMillisecondsBetweenLooks = 100;

thread_local Call* running_call = nullptr;

// Reading this clock takes a few nanoseconds, which the shortest step can afford.
int64_t CoarseMilliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

// Python ends a daemon thread that asks for the lock during its shutdown. Unwinding from here would free Python's
// objects without the lock, so the thread waits for the process to end.
void TakeLock(PyThreadState* thread) try { PyEval_RestoreThread(thread); } catch (const abi::__forced_unwind&) {
  for (;;) pause();
}

}  // namespace

nb::str ToStr(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (!decoded) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string StringOf(nb::handle text) {
  const auto bytes = nb::isinstance<nb::bytes>(text)
                         ? nb::borrow<nb::bytes>(text)
                         : nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> StringsOf(nb::handle texts) {
  std::vector<std::string> strings;
  for (const nb::handle text : texts) strings.push_back(StringOf(text));
  return strings;
}

nb::object FromPackage(const char* module, const char* name) {
  return nb::module_::import_(absl::StrCat("graphopt.", module).c_str()).attr(name);
}

void Raise(const absl::Status& status) {
  const nb::object error = FromPackage("_errors", "error_for")(ToStr(absl::StatusCodeToString(status.code())),
                                                               ToStr(cli::Printable(status.message())));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

void Raise(const char* type, std::string_view message) {
  PyErr_SetObject(FromPackage("_errors", type).ptr(), ToStr(message).ptr());
  throw nb::python_error();
}

absl::Status Call::Run(absl::FunctionRef<absl::Status()> work) {
  Call* const outer = std::exchange(running_call, this);
  thread_ = PyEval_SaveThread();
  absl::Status status = Guarded("go on", work);
  TakeLock(std::exchange(thread_, nullptr));
  running_call = outer;
  if (raised_) std::rethrow_exception(raised_);
  return status;
}

absl::Status Call::BackInPython(absl::FunctionRef<void()> action) {
  Call& call = *running_call;
  if (!call.raised_) {
    // An edit that Python makes has the lock already, and bisection runs the pipeline again from within one.
    PyThreadState* const released = std::exchange(call.thread_, nullptr);
    if (released) TakeLock(released);
    try {
      action();
    } catch (const abi::__forced_unwind&) {
      for (;;) pause();
    } catch (...) {
      call.raised_ = std::current_exception();
    }
    if (released) call.thread_ = PyEval_SaveThread();
  }
  return call.raised_ ? absl::CancelledError("Python raised an exception") : absl::OkStatus();
}

bool Call::IsWanted() {
  is_stopped_ |= stop_ && stop_->load(std::memory_order_relaxed);
  if (is_stopped_ || raised_) return true;
  const int64_t now = CoarseMilliseconds();
  if (now < next_look_ || !thread_) return false;
  const bool is_first = std::exchange(next_look_, now + kMillisecondsBetweenLooks) == 0;
  // Python handles signals on the main thread alone.
  if (is_first || syscall(SYS_gettid) != getpid()) return false;
  return !BackInPython([] {
            if (PyErr_CheckSignals() < 0) throw nb::python_error();
          }).ok();
}

void Call::Write(std::string_view lines) {
  BackInPython([&] { nb::print(ToStr(lines), nb::str("")); }).IgnoreError();
}

void Call::Warn(std::string_view text) {
  BackInPython([&] { FromPackage("_errors", "warn")(ToStr(text)); }).IgnoreError();
}

void Call::Report(const cli::Json& json, const std::string& text) { reported_ = {json.ToString(), text}; }

}  // namespace graphopt::python
