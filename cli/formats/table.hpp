// Rows of text cells, and their layout in a terminal.
#pragma once

#include <string>
#include <vector>

namespace corral::cli {

struct Table {
  using Row = std::vector<std::string>;

  /// A heading that starts with '>' is that of a column of figures, set flush right.
  Row headings;
  std::vector<Row> rows;
  std::vector<std::string_view> colours;  ///< For a page: empty, or for each row the class of its mark.

  bool is_figure(std::size_t column) const { return headings[column].starts_with('>'); }
  std::string heading(std::size_t column) const { return headings[column].substr(is_figure(column) ? 1 : 0); }
};

/// On a terminal, where East Asian characters and emoji take two. Requires well-formed UTF-8.
std::size_t columns_of(std::string_view text);

/// Indented lines with every cell made safe for a terminal. Rows past `most` are only counted.
std::string to_text(const Table& table, std::size_t most = -1);

}  // namespace corral::cli
