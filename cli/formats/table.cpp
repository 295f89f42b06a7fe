#include "cli/formats/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/text.hpp"

namespace corral::cli {

std::size_t columns_of(std::string_view text) {
  // fmt knows which characters are wide, whatever the locale, but tells only by how it pads. None is wider than long.
  return text.size() - (fmt::formatted_size("{:{}}", text, text.size() + 1) - text.size() - 1);
}

std::string to_text(const Table& table, std::size_t most) {
  const std::size_t columns = table.headings.size();
  const std::size_t shown = std::min(most, table.rows.size());
  std::vector<Table::Row> lines(shown + 1);
  std::vector<std::size_t> widths(columns);
  for (std::size_t line = 0; line < lines.size(); ++line) {
    for (std::size_t column = 0; column < columns; ++column) {
      lines[line].push_back(report::printable(line == 0 ? table.heading(column) : table.rows[line - 1][column]));
      widths[column] = std::max(widths[column], columns_of(lines[line].back()));
    }
  }

  std::string text;
  for (const Table::Row& line : lines) {
    for (std::size_t column = 0; column < columns; ++column) {
      const std::string padding(widths[column] - columns_of(line[column]), ' ');
      text += "  " + (table.is_figure(column) ? padding + line[column] : line[column] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  if (shown < table.rows.size()) text += fmt::format("  and {} more; --all shows them\n", table.rows.size() - shown);
  return text;
}

}  // namespace corral::cli
