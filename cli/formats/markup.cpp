#include "cli/formats/markup.hpp"

#include <fmt/format.h>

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

std::string to_html(const Table& table) {
  if (table.rows.empty()) return "";
  const auto row_of = [&](const char* tag, auto text_at) {
    std::string row = "<tr>";
    for (std::size_t column = 0; column < table.headings.size(); ++column) {
      row += fmt::format("<{0}{1}>{2}</{0}>", tag, table.is_figure(column) ? " class=figure" : "",
                         escaped(text_at(column)));
    }
    return row + "</tr>\n";
  };
  std::string html = row_of("th", [&](std::size_t column) { return table.heading(column); });
  for (const Table::Row& row : table.rows) html += row_of("td", [&](std::size_t column) { return row[column]; });
  return "<div class=scroll><table>" + html + "</table></div>\n";
}

std::string paragraphs(const std::vector<std::string>& sentences, std::string_view css_class) {
  std::string html;
  for (const std::string& sentence : sentences)
    html += fmt::format("<p class={}>{}</p>\n", css_class, escaped(sentence));
  return html;
}

}  // namespace corral::cli
