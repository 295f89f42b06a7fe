// The one table of settings. It drives parsing, help, the docs' table and the report's `config`.
#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string_view>

#include "settings/settings.hpp"

namespace corral::settings {

/// Says what is wrong with a value, if there is more to say than that it is not allowed.
struct BadValue : std::runtime_error {
  explicit BadValue(const std::string& cause = "") : std::runtime_error(cause) {}
};

struct Setting {
  std::string_view name;
  std::string_view meaning;
  std::string allowed;
  std::vector<std::string_view> words;  ///< The values that are words, for suggestions and completion.

  /// Takes trimmed text that is not empty. Throws BadValue, having changed nothing.
  std::function<void(Settings&, std::string_view, const Surroundings&)> parse;

  /// Gives text that `parse` reads back to the same value.
  std::function<std::string(const Settings&)> show;
};

std::span<const Setting> table();

/// Sets one value, or returns the sentence that says why not.
std::optional<std::string> apply(const Setting& setting, std::string_view text, Settings& settings,
                                 const Surroundings& surroundings);

/// Every setting's name and value.
std::vector<std::pair<std::string, std::string>> show(const Settings& settings);

/// The table of docs/settings.md.
std::string markdown_table();

}  // namespace corral::settings
