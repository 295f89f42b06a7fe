// Reading text as people type it and editors save it.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace corral {

/// `encoding` is as iconv names it. What is not a character in it is left out.
std::string to_utf8(std::string_view bytes, const char* encoding);

/// A file's bytes as UTF-8 with \n line ends: any byte-order mark is dropped, and UTF-16 that has one is converted.
std::string plain_text(std::string_view bytes);

/// Without the spaces, tabs, line ends and no-break spaces around it.
std::string_view trim(std::string_view text);

/// No more than `most` bytes, and no part of a character.
std::string_view first_bytes(std::string_view text, std::size_t most);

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

}  // namespace corral
