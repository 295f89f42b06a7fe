#include "cli/page/markup.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"
#include "cli/page/assets.hpp"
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

std::string card(std::string_view title, const std::string& body) {
  return body.empty() ? "" : fmt::format("<section class=card><h3>{}</h3>\n{}</section>\n", title, body);
}

std::string folded(std::string_view css_class, std::string_view summary, const std::string& body, bool is_open) {
  return body.empty() ? ""
                      : fmt::format("<details class='{}'{}><summary>{}</summary>{}</details>\n", css_class,
                                    is_open ? " open" : "", summary, body);
}

std::string glossary(const std::vector<std::pair<std::string_view, std::string_view>>& words) {
  std::string list;
  for (const auto& [word, meaning] : words) list += fmt::format("<dt>{}<dd>{}", escaped(word), escaped(meaning));
  return list.empty() ? "" : folded("words", "What the words mean", "<dl>" + list + "</dl>");
}

std::string ledger_bar(std::string_view label, const report::Ledger& ledger, report::Moment moment, Bytes full) {
  const report::GroupSums sums = report::sum_by_group(ledger, moment);
  std::string parts;
  for (std::size_t group = 0; group < sums.size(); ++group) {
    if (sums[group] == 0) continue;
    parts += fmt::format("<i class={0} style='width:{1:.2f}%' title='{0}: {2}'></i>", report::group_names[group],
                         100 * std::min(share(sums[group], full), 1.0), report::format_bytes(sums[group]));
  }
  return fmt::format(
      "<div class=ledger><span>{}</span><span class=bar role=img aria-label='{}'>{}</span><b>{}</b></div>\n", label,
      escaped(report::describe_groups(ledger, moment)), parts,
      report::format_bytes(moment == report::Moment::peak ? ledger.peak_total_bytes : ledger.total_bytes));
}

std::string whole_page(std::string_view title, const std::string& body, const std::string& stacks) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang=en>
<meta charset=utf-8>
<meta name=viewport content="width=device-width, initial-scale=1">
<title>corral: {0}</title>
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-corral'">
<style>{1}</style>
<h1>{0}</h1>
<main>{2}</main>
<p class=faint>Made by corral {3}</p>
{4}<script type=module nonce=corral>{5}</script>
</html>
)",
                     escaped(title), page_style, body, CORRAL_VERSION, stacks, page_script);
}

}  // namespace corral::cli
