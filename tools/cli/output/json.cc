#include "tools/cli/output/json.h"

#include <nlohmann/json.hpp>

namespace graphopt::cli {

struct Json::Tree {
  nlohmann::ordered_json value;
};

Json::Json(bool value) : tree_(std::make_shared<Tree>(value)) {}
Json::Json(int64_t value) : tree_(std::make_shared<Tree>(value)) {}
Json::Json(double value) : tree_(std::make_shared<Tree>(value)) {}
Json::Json(std::string_view text) : tree_(std::make_shared<Tree>(text)) {}

Json::Json(const Array& items) {
  auto array = nlohmann::ordered_json::array();
  for (const Json& item : items) array.push_back(item.tree_->value);
  tree_ = std::make_shared<Tree>(std::move(array));
}

Json::Json(const Object& fields) {
  auto object = nlohmann::ordered_json::object();
  for (const auto& [key, field] : fields) object[key] = field.tree_->value;
  tree_ = std::make_shared<Tree>(std::move(object));
}

std::string Json::ToString() const {
  return tree_->value.dump(/*indent=*/2, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) + "\n";
}

std::optional<std::map<std::string, double>> ParseNumbers(std::string_view text) {
  const auto object = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) return std::nullopt;
  std::map<std::string, double> numbers;
  for (const auto& [key, value] : object.items()) {
    if (value.is_number()) numbers[key] = value.get<double>();
  }
  return numbers;
}

}  // namespace graphopt::cli
