// Text for people: tables, quantities and progress.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace graphopt::cli {

// `text` with its control characters, and the bytes that are not UTF-8, spelled as escapes.
std::string Printable(std::string_view text);

// Writes the lines of `text`, each made Printable. On a terminal, the lines of a diff are coloured.
void Print(std::string_view text, std::FILE* stream = stdout);
void Warn(std::string_view text);

// Whether writing to `path` would mix with what is printed.
bool IsStandardOutput(const std::string& path);
// From now on, what is printed to standard output goes to standard error.
void ReserveStandardOutput();

// Such as "1,234", "97.5 MiB" and "4.09 G".
std::string FormatCount(int64_t count);
std::string FormatBytes(int64_t bytes);
std::string FormatLarge(double count);

inline double Milliseconds(std::chrono::duration<double> time) { return time.count() * 1e3; }

// A longer time gets fewer decimals.
std::string FormatMilliseconds(double milliseconds);

class Table {
 public:
  // A column whose title starts with '>' is aligned to the right.
  explicit Table(std::vector<std::string> titles);

  // Missing cells are empty.
  void Add(std::vector<std::string> cells);
  // With an empty line before it unless it is the first thing printed. Nothing for a table without rows.
  void Print(std::FILE* stream = stdout) const;

 private:
  std::vector<bool> is_right_aligned_;
  std::vector<std::vector<std::string>> rows_;
};

// While it lives, and once the command has run for a second, standard error says what is going on, if it is a terminal.
class Progress {
 public:
  explicit Progress(std::string_view activity);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // Replaces the activity of the innermost one.
  static void Update(std::string_view activity);

 private:
  std::string outer_;
};

}  // namespace graphopt::cli
