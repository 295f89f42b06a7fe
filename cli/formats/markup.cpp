#include "cli/formats/markup.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"
#include "report/text.hpp"

namespace corral::cli {

std::string escaped(std::string_view text) {
  std::string html;
  for (const std::string_view line : split(text, '\n')) {
    for (const char letter : report::printable(line)) {
      const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
      html += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
    }
    html += '\n';
  }
  html.pop_back();
  return html;
}

std::string scrolling(const std::string& html, bool is_long) {
  return fmt::format("<div class=scroll{}>{}</div>\n", is_long ? " tabindex=0" : "", html);
}

std::string to_html(const Table& table) {
  constexpr std::size_t most_in_sight = 12;
  if (table.rows.empty()) return "";
  const auto is_blank = [&](std::size_t column) {
    return table.heading(column).empty() && std::all_of(table.rows.begin(), table.rows.end(),
                                                        [&](const Table::Row& row) { return row[column].empty(); });
  };
  std::string head;
  std::vector<std::string> rows(table.rows.size());
  for (std::size_t column = 0; column < table.headings.size(); ++column) {
    if (is_blank(column)) continue;
    const char* attributes = table.is_figure(column) ? " class=figure" : "";
    head += fmt::format("<th{}>{}</th>", attributes, escaped(table.heading(column)));
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const bool is_marked = column == 0 && !table.colours.empty();
      rows[row] +=
          fmt::format("<td{}>{}</td>", is_marked ? fmt::format(" class='mark {}'", table.colours[row]) : attributes,
                      escaped(table.rows[row][column]));
    }
  }
  return scrolling(fmt::format("<table><tr>{}</tr>\n<tr>{}</tr></table>", head, fmt::join(rows, "</tr>\n<tr>")),
                   rows.size() > most_in_sight);
}

std::string paragraphs(const std::vector<std::string>& sentences, std::string_view css_class) {
  std::string html;
  for (const std::string& sentence : sentences)
    html += fmt::format("<p class={}>{}</p>\n", css_class, escaped(sentence));
  return html;
}

}  // namespace corral::cli
