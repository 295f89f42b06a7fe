// Lines and cells of a CSV file, however an editor or a spreadsheet saved it.
#pragma once

#include <istream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace corral::cli {

/// Reads a block at a time, so a file may be larger than memory.
class LineReader {
 public:
  static constexpr std::size_t longest_line = 4096;

  explicit LineReader(std::istream& stream) : stream_(stream) {}

  /// The next line as UTF-8, valid until the next call. Throws Unusable for one that is too long.
  std::optional<std::string_view> next();

  /// Of the latest line, from 1.
  std::size_t number() const { return number_; }

  /// Whether the file ended before the latest line did.
  bool unterminated() const { return unterminated_; }

 private:
  bool read_block();

  std::istream& stream_;
  std::string text_;
  std::size_t start_ = 0;
  std::size_t number_ = 0;
  std::string utf16_mark_;
  bool unterminated_ = false;
};

/// Replaces `cells` with those of `line`, less the quotes and spaces around each.
void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells);

}  // namespace corral::cli
