// Python's pickle format, as far as dictionaries, lists, strings and numbers that are not negative.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace corral::cli {

/// Keeps to the few opcodes that PyTorch's viewer in a browser knows as well.
class Pickle {
 public:
  /// `fill` adds each key and then its value.
  void dictionary(auto fill) {
    bytes_ += "}(";
    fill();
    bytes_ += 'u';
  }

  void list(auto fill) {
    bytes_ += "](";
    fill();
    bytes_ += 'e';
  }

  /// Requires UTF-8.
  void value(std::string_view text) {
    bytes_ += 'X';
    add_little_endian(text.size(), 4);
    bytes_ += text;
  }

  void value(std::uint64_t number) {
    if (number <= INT32_MAX) {
      bytes_ += 'J';
      return add_little_endian(number, 4);
    }
    const int length = number <= INT64_MAX ? 8 : 9;  // The top bit is a sign.
    bytes_ += {'\x8a', static_cast<char>(length)};
    add_little_endian(number, length);
  }

  void item(std::string_view key, const auto& content) {
    value(key);
    value(content);
  }

  void list_item(std::string_view key, auto fill) {
    value(key);
    list(fill);
  }

  std::string finish() && { return std::move(bytes_) + '.'; }

 private:
  void add_little_endian(std::uint64_t number, int length) {
    for (; length > 0; --length, number >>= 8) bytes_ += static_cast<char>(number & 0xFF);
  }

  std::string bytes_ = "\x80\x04";
};

}  // namespace corral::cli
