// JSON, behind a header that is quick to compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace graphopt::cli {

// Immutable. A byte that is not UTF-8 is written as U+FFFD, and a number that is not finite as null.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;

  Json(bool value);
  Json(int64_t value);
  Json(std::integral auto value) : Json(static_cast<int64_t>(value)) {}
  Json(double value);
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(const Array& items);
  Json(const Object& fields);

  // Ends in a newline.
  std::string ToString() const;

 private:
  struct Tree;
  std::shared_ptr<const Tree> tree_;
};

// The fields of a JSON object that are numbers. Nothing if `text` is no object.
std::optional<std::map<std::string, double>> ParseNumbers(std::string_view text);

}  // namespace graphopt::cli
