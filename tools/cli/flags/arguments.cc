#include "tools/cli/flags/arguments.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "tools/cli/exit_status.h"
#include "tools/cli/flags/lists.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::cli {
namespace {

std::optional<int64_t> ParseBytes(const std::string& text) {
  constexpr std::string_view kPrefixes = "KMGT";
  const std::string upper = absl::AsciiStrToUpper(text);
  std::string_view number = absl::StripSuffix(absl::StripSuffix(upper, "IB"), "B");
  const size_t prefix = number.empty() ? std::string_view::npos : kPrefixes.find(number.back());
  const int shift = prefix == std::string_view::npos ? 0 : 10 * static_cast<int>(prefix + 1);
  if (shift > 0) number.remove_suffix(1);
  double count = 0;
  if (!absl::SimpleAtod(number, &count) || !(count >= 0)) return std::nullopt;
  return static_cast<int64_t>(std::min(std::ldexp(count, shift), 0x1p60));
}

class Binder {
 public:
  Binder(CLI::App& app, const Flag& flag) : app_(&app), flag_(&flag) {}

  CLI::Option* operator()(bool* target) const { return app_->add_flag(flag_->names, *target, flag_->help); }
  CLI::Option* operator()(std::string* target) const { return Add(*target); }
  CLI::Option* operator()(std::vector<std::string>* target) const {
    return Add(*target)->allow_extra_args(!flag_->names.starts_with('-'));
  }
  CLI::Option* operator()(CommaSeparated target) const { return (*this)(target.items)->delimiter(','); }

  CLI::Option* operator()(Destination target) const {
    return Add(*target.path)->each([](const std::string& path) {
      if (IsStandardOutput(path)) ReserveStandardOutput();
    });
  }

  CLI::Option* operator()(std::optional<int64_t>* target) const {
    const auto set = [target, flag = flag_](const std::string& text) {
      int64_t number = flag->named_number.second;
      const bool is_named = !text.empty() && text == flag->named_number.first;
      if (!(is_named || absl::SimpleAtoi(text, &number)) || number < flag->least || number > flag->most) {
        const std::string range = flag->most == INT64_MAX ? absl::StrCat("of at least ", flag->least)
                                                          : absl::StrCat("from ", flag->least, " to ", flag->most);
        throw CLI::ValidationError(flag->names, absl::StrCat(Quoted(text), " is not a whole number ", range));
      }
      *target = number;
    };
    return app_->add_option_function<std::string>(flag_->names, set, flag_->help)->option_text(flag_->value);
  }

  CLI::Option* operator()(Bytes target) const {
    const auto set = [target, flag = flag_](const std::string& text) {
      *target.count = ParseBytes(text);
      if (!*target.count) throw CLI::ValidationError(flag->names, Quoted(text) + " is no size like 4096 or 64KB");
    };
    return app_->add_option_function<std::string>(flag_->names, set, flag_->help)->option_text(flag_->value);
  }

 private:
  template <typename T>
  CLI::Option* Add(T& target) const {
    return app_->add_option(flag_->names, target, flag_->help)->option_text(flag_->value.empty() ? " " : flag_->value);
  }

  CLI::App* app_;
  const Flag* flag_;
};

}  // namespace

absl::Status CommandLine::Parse(std::vector<FlagGroup> groups) const {
  groups.insert(groups.end(), shared.begin(), shared.end());
  CLI::App app(summary, name);
  app.set_help_flag("-h,--help", "Shows this help.")->group("Options");
  app.get_formatter()->label("POSITIONALS", "Arguments");
  app.get_formatter()->column_width(34);
  app.get_formatter()->right_column_width(84);
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) {
      std::visit(Binder(app, flag), flag.target)->group(group.title)->required(absl::ascii_isupper(flag.names.front()));
    }
  }
  const std::vector<std::string> words = SpellOutLists(arguments, groups);
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    std::fputs(absl::StrCat(absl::StripAsciiWhitespace(app.help()), "\n\n", footer).c_str(), stdout);
    return Finished();
  } catch (const CLI::ParseError& error) {
    return WrongUsage(error.what(), "; see ", name, " --help");
  }
  return absl::OkStatus();
}

}  // namespace graphopt::cli
