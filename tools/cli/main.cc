// Runs the command line, and turns its failure into a last line and an exit status.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "tools/cli/commands/commands.h"

namespace graphopt::cli {
namespace {

// A file that took the place of a closed stream would get what is printed. Printing to this one fails instead.
void HoldStandardStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

}  // namespace
}  // namespace graphopt::cli

int main(int argc, char** argv) {
  using namespace graphopt::cli;  // NOLINT(google-build-using-namespace)
  HoldStandardStreams();
  // A limit on the size of files is then a failed write, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  Workspace workspace;
  absl::Status status = Dispatch({argv + 1, argv + argc}, workspace);
  if (ExitStatus(status) == 0 && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
    status = graphopt::Invalid("cannot write to standard output");
  }
  if (ExitStatus(status) != 0) Print("graph-opt: " + Printable(status.message()), stderr);
  // The system frees the models at once, where their destructors would visit every node.
  std::fflush(nullptr);
  std::_Exit(ExitStatus(status));
}
