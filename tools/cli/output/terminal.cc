#include "tools/cli/output/terminal.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tools/cli/output/console.h"

namespace graphopt::cli {
namespace {

bool IsTerminal(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (!kind || std::string_view(kind) != "dumb");
}

// The last line of the terminal, which a thread redraws. There is one terminal, so there is one of these.
class StatusLine {
 public:
  static StatusLine& Get() {
    static auto* const line = new StatusLine;
    return *line;
  }

  std::string Exchange(std::string activity) {
    const std::scoped_lock lock(mutex_);
    if (activity.empty()) Clear();
    return std::exchange(activity_, std::move(activity));
  }

  void Write(std::string_view text, std::FILE* stream) {
    const std::scoped_lock lock(mutex_);
    Clear();
    std::fwrite(text.data(), 1, text.size(), stream);
    std::fflush(stream);
    if (stream == text_stream_) has_output_ = true;
  }

  std::FILE* text_stream() const { return text_stream_; }
  void set_text_stream(std::FILE* stream) { text_stream_ = stream; }

  bool has_output() const { return has_output_; }

 private:
  StatusLine() {
    if (IsTerminal(stderr)) std::thread([this] { Redraw(); }).detach();
  }

  void Clear() {
    if (std::exchange(is_drawn_, false)) std::fputs("\r\033[K", stderr);
  }

  [[noreturn]] void Redraw() {
    for (int seconds = 1;; ++seconds) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      const std::scoped_lock lock(mutex_);
      if (activity_.empty()) continue;
      absl::FPrintF(stderr, "\r\033[K%4d s  %.70s", seconds, activity_);
      is_drawn_ = true;
    }
  }

  std::mutex mutex_;
  std::string activity_;
  bool is_drawn_ = false;
  bool has_output_ = false;
  std::FILE* text_stream_ = stdout;
};

std::string ExchangeActivity(std::string activity) {
  return Console::Innermost() ? "" : StatusLine::Get().Exchange(std::move(activity));
}

bool IsContinuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

// The bytes of the character that starts `text`, or 0 if it is a control character or is not UTF-8.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return absl::ascii_iscntrl(lead) ? 0 : 1;
  const size_t length = lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  if (!std::ranges::all_of(text.substr(1, length - 1), IsContinuation)) return 0;
  uint32_t code = lead & (0xFFU >> (length + 1));
  for (const char byte : text.substr(1, length - 1)) code = code << 6U | (static_cast<unsigned char>(byte) & 0x3FU);
  constexpr uint32_t kLeast[] = {0, 0, 0xA0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code < 0xE000;
  // A terminal would show the rest of the line backwards after such a character.
  const bool sets_direction = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code >= kLeast[length] && code <= 0x10FFFF && !is_surrogate && !sets_direction ? length : 0;
}

size_t Width(std::string_view text) { return text.size() - std::ranges::count_if(text, IsContinuation); }

std::string Scaled(double count, double base, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; count >= 1000 && unit + 1 != units.end(); ++unit) count /= base;
  const int decimals = unit == units.begin() || count >= 100 ? 0 : (count >= 10 ? 1 : 2);
  return absl::StrFormat("%.*f%s", decimals, count, *unit);
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) absl::StrAppendFormat(&printable, "\\x%02x", static_cast<unsigned char>(text[0]));
    printable += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return printable;
}

bool IsStandardOutput(const std::string& path) {
  struct stat file{};
  struct stat output{};
  return path != "/dev/null" && stat(path.c_str(), &file) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
         file.st_dev == output.st_dev && file.st_ino == output.st_ino;
}

void ReserveStandardOutput() {
  if (!Console::Innermost()) StatusLine::Get().set_text_stream(stderr);
}

void Print(std::string_view text, std::FILE* stream) {
  Console* const console = Console::Innermost();
  if (!console && stream == stdout) stream = StatusLine::Get().text_stream();
  const bool has_colour = !console && IsTerminal(stream) && !std::getenv("NO_COLOR");
  std::string lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (has_colour && (line.starts_with('+') || line.starts_with('-'))) {
      absl::StrAppend(&lines, line[0] == '+' ? "\033[32m" : "\033[31m", Printable(line), "\033[0m\n");
    } else {
      absl::StrAppend(&lines, Printable(line), "\n");
    }
  }
  console ? console->Write(lines) : StatusLine::Get().Write(lines, stream);
}

void Warn(std::string_view text) {
  if (Console* const console = Console::Innermost()) return console->Warn(Printable(text));
  Print(absl::StrCat("graph-opt: warning: ", text), stderr);
}

std::string FormatCount(int64_t count) {
  std::string text = absl::StrCat(count);
  for (int64_t at = std::ssize(text) - 3; at > (count < 0 ? 1 : 0); at -= 3) text.insert(at, ",");
  return text;
}

std::string FormatBytes(int64_t bytes) {
  return Scaled(static_cast<double>(bytes), 1024, {" B", " KiB", " MiB", " GiB", " TiB"});
}

std::string FormatLarge(double count) { return Scaled(count, 1000, {"", " k", " M", " G", " T"}); }

std::string FormatMilliseconds(double milliseconds) {
  return absl::StrFormat("%.*f", milliseconds >= 100 ? 1 : (milliseconds >= 1 ? 2 : 4), milliseconds);
}

Table::Table(std::vector<std::string> titles) {
  for (std::string& title : titles) {
    is_right_aligned_.push_back(title.starts_with('>'));
    if (is_right_aligned_.back()) title.erase(0, 1);
  }
  rows_.push_back(std::move(titles));
}

void Table::Add(std::vector<std::string> cells) {
  cells.resize(is_right_aligned_.size());
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

void Table::Print(std::FILE* stream) const {
  if (rows_.size() == 1) return;
  std::vector<size_t> widths(is_right_aligned_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text = Console::Innermost() || StatusLine::Get().has_output() ? "\n" : "";
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      absl::StrAppend(&line, is_right_aligned_[i] ? padding + row[i] : row[i] + padding, "  ");
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  cli::Print(text, stream);
}

Progress::Progress(std::string_view activity) : outer_(ExchangeActivity(Printable(activity))) {}

Progress::~Progress() { ExchangeActivity(std::move(outer_)); }

void Progress::Update(std::string_view activity) { ExchangeActivity(Printable(activity)); }

}  // namespace graphopt::cli
