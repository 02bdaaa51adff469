// The module graphopt._native.
#include "ir/support/fork_gate.h"
#include "tools/cli/commands/commands.h"
#include "tools/python/native/arrays.h"
#include "tools/python/native/bindings.h"

namespace graphopt::python {
namespace {

// A thread that is compiling may need the interpreter lock, which os.fork holds, before it lets the fork through.
void AwaitCompilationsBeforeForks() {
  const auto close =
      nb::cpp_function([] { Call().Run([] { return CloseForkGate(), absl::OkStatus(); }).IgnoreError(); });
  const auto open = nb::cpp_function([] { OpenForkGate(); });
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("before") = close, nb::arg("after_in_parent") = open,
                                                      nb::arg("after_in_child") = open);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming,performance-unnecessary-value-param)
NB_MODULE(_native, module) {
  // What a program still holds when it ends is no leak.
  nb::set_leak_warnings(false);
  ImportNumPy();
  AwaitCompilationsBeforeForks();
  module.attr("version") = ToStr(cli::Version());
  for (const auto bind : {BindGraphs, BindModel, BindRules, BindCommands, BindSession, BindTrainer}) bind(module);
}

}  // namespace graphopt::python
