// Python's pickle format, as far as dictionaries, lists, strings and numbers that are not negative.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <unordered_map>

namespace corral::cli {

/// Keeps to the few opcodes that PyTorch's viewer in a browser knows as well.
class Pickle {
 public:
  explicit Pickle(std::ostream& out) : out_(out) {}

  /// `fill` adds each key and then its value.
  void dictionary(auto fill) {
    bytes_ += "}(";
    fill();
    bytes_ += 'u';
    if (bytes_.size() > 1 << 16) flush();
  }

  void list(auto fill) {
    bytes_ += "](";
    fill();
    bytes_ += 'e';
  }

  /// Requires UTF-8, and text that outlives this. It is remembered at its second use, and then only referred to.
  void value(std::string_view text) {
    const auto [known, is_new] = memo_.try_emplace(text, once);
    if (known->second != once) {
      const bool is_short = known->second < 256;
      bytes_ += is_short ? 'h' : 'j';
      return add_little_endian(known->second, is_short ? 1 : 4);
    }
    bytes_ += 'X';
    add_little_endian(text.size(), 4);
    bytes_ += text;
    if (is_new) return;
    bytes_ += '\x94';
    known->second = remembered_++;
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

  void finish() {
    bytes_ += '.';
    flush();
  }

 private:
  static constexpr std::uint32_t once = UINT32_MAX;

  void flush() {
    out_ << bytes_;
    bytes_.clear();
  }

  void add_little_endian(std::uint64_t number, int length) {
    for (; length > 0; --length, number >>= 8) bytes_ += static_cast<char>(number & 0xFF);
  }

  std::ostream& out_;
  std::unordered_map<std::string_view, std::uint32_t> memo_;
  std::uint32_t remembered_ = 0;
  std::string bytes_ = "\x80\x04";
};

}  // namespace corral::cli
