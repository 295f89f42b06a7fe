// Text and tables as HTML. Whatever comes from a report goes through `escaped`.
#pragma once

#include <string>
#include <string_view>

#include "cli/formats/table.hpp"

namespace corral::cli {

/// Safe between tags and in a quoted attribute. Line breaks are kept, and other control characters spelt out.
std::string escaped(std::string_view text);

/// Empty for a table without rows.
std::string to_html(const Table& table);

/// A paragraph for each.
std::string paragraphs(const std::vector<std::string>& sentences, std::string_view css_class);

/// A box of limited size. One that `is_long` can be scrolled from the keyboard in any browser.
std::string scrolling(const std::string& html, bool is_long);

}  // namespace corral::cli
