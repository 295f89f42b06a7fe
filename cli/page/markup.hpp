// Text and tables as HTML. Whatever comes from a report goes through `escaped`.
#pragma once

#include <string>
#include <string_view>

#include "cli/formats/table.hpp"
#include "report/ledger.hpp"

namespace corral::cli {

/// Safe between tags and in a quoted attribute. Line breaks are kept, and other control characters spelt out.
std::string escaped(std::string_view text);

/// Empty for a table without rows.
std::string to_html(const Table& table);

/// A paragraph for each.
std::string paragraphs(const std::vector<std::string>& sentences, std::string_view css_class);

/// A box of limited size. One that `is_long` can be scrolled from the keyboard in any browser.
std::string scrolling(const std::string& html, bool is_long);

/// Both arguments are markup already, here and in the next. Nothing for an empty body.
std::string card(std::string_view title, const std::string& body);
std::string folded(std::string_view css_class, std::string_view summary, const std::string& body, bool is_open = false);

/// Words and their meanings, folded away.
std::string glossary(const std::vector<std::pair<std::string_view, std::string_view>>& words);

/// A labelled bar, divided by group, that `full` would make as wide as the page. `label` is markup.
std::string ledger_bar(std::string_view label, const report::Ledger& ledger, report::Moment moment, Bytes full);

/// `stacks` is what `Drawings` has gathered for `body`.
std::string whole_page(std::string_view title, const std::string& body, const std::string& stacks);

}  // namespace corral::cli
