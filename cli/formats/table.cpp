#include "cli/formats/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/text.hpp"

namespace corral::cli {

std::size_t characters_in(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string to_text(const Table& table, std::size_t most) {
  const std::size_t columns = table.headings.size();
  const std::size_t shown = std::min(most, table.rows.size());
  std::vector<Table::Row> lines(shown + 1);
  std::vector<std::size_t> widths(columns);
  for (std::size_t line = 0; line < lines.size(); ++line) {
    for (std::size_t column = 0; column < columns; ++column) {
      lines[line].push_back(report::printable(line == 0 ? table.heading(column) : table.rows[line - 1][column]));
      widths[column] = std::max(widths[column], characters_in(lines[line].back()));
    }
  }

  std::string text;
  for (const Table::Row& line : lines) {
    for (std::size_t column = 0; column < columns; ++column) {
      const std::string padding(widths[column] - characters_in(line[column]), ' ');
      text += "  " + (table.is_figure(column) ? padding + line[column] : line[column] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  if (shown < table.rows.size()) text += fmt::format("  and {} more; --all shows them\n", table.rows.size() - shown);
  return text;
}

}  // namespace corral::cli
