// JSON as the command writes it.
#pragma once

#include <nlohmann/json.hpp>

namespace corral::cli {

using Json = nlohmann::ordered_json;

/// Ends in a newline. Only ASCII is written, so that no terminal acts on it; bytes that are not UTF-8 become U+FFFD.
inline std::string to_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace corral::cli
