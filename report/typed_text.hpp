// Reading text as people type it and editors save it.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace corral::report {

void append_utf8(std::string& text, std::uint32_t code);

/// A file's bytes as UTF-8 with \n line ends: any byte-order mark is dropped, and UTF-16 that has one is converted.
std::string plain_text(std::string_view bytes);

/// Without the spaces, tabs, line ends and no-break spaces around it.
std::string_view trim(std::string_view text);

/// Of the ASCII letters, whatever the locale.
std::string lower_case(std::string_view text);

/// Empty pieces are kept, so there is always one more than there are separators.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The integer that is the whole of `text`.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace corral::report
