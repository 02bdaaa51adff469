// The command line of one command, described as data so that only one file includes the parser.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"

namespace graphopt::cli {

// A list that also takes "A,B".
struct CommaSeparated {
  std::vector<std::string>* items;
};

// A file to write. If that is standard output, what the command prints goes to standard error.
struct Destination {
  std::string* path;
};

// Reads "4096", "64KB" or "1.5GiB", all in powers of 1024.
struct Bytes {
  std::optional<int64_t>* count;
};

struct Flag {
  // Such as "-o,--output". A name without a hyphen is a positional argument.
  std::string names;
  // A list collects repeats of the flag, and the words after it up to the next flag or the name of a model file.
  std::variant<bool*, std::string*, std::optional<int64_t>*, std::vector<std::string>*, CommaSeparated, Destination,
               Bytes>
      target;
  // What the help calls its value.
  std::string value;
  std::string help;
  // The range of a number.
  int64_t least = 0;
  int64_t most = INT64_MAX;
  // A word that may stand for a number.
  std::pair<std::string, int64_t> named_number;
  // If this is not empty, the flag may go without a value, and then has this one.
  std::string implied;
};

inline Flag ModelFlag(std::string& path) {
  return {"MODEL", &path, "", "An .onnx file, or one of its text forms, such as .onnxtxt or .json."};
}

struct FlagGroup {
  // The help leaves out a group that has no title.
  std::string title;
  std::vector<Flag> flags;
};

struct CommandLine {
  // Such as "graph-opt run".
  std::string name;
  // What the help says above and below the flags.
  std::string summary;
  std::string footer;
  std::vector<std::string> arguments;
  // Flags that every command has.
  std::vector<FlagGroup> shared;

  // Fills the targets of the flags. A positional argument in capitals must be given. Fails with WrongUsage, or prints
  // the help and returns Finished.
  absl::Status Parse(std::vector<FlagGroup> groups) const;
};

}  // namespace graphopt::cli
