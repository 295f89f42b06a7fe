#include "cli/input/csv.hpp"

#include <fmt/format.h>

#include "cli/console.hpp"
#include "host/files.hpp"
#include "report/typed_text.hpp"

namespace corral::cli {
namespace {

std::string_view bare_cell(std::string_view cell) {
  const auto is_plain = [](char letter) { return letter > '"'; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return cell;
  cell = report::trim(cell);
  const bool quoted = cell.size() >= 2 && cell.front() == '"' && cell.back() == '"';
  return quoted ? report::trim(cell.substr(1, cell.size() - 2)) : cell;
}

}  // namespace

std::optional<std::string_view> LineReader::next() {
  std::size_t end = text_.find('\n', start_);
  while (end == std::string::npos && text_.size() - start_ <= longest_line && read_block()) end = text_.find('\n');
  if (start_ == text_.size()) return std::nullopt;

  ++number_;
  unterminated_ = end == std::string::npos;
  const std::string_view line = std::string_view(text_).substr(start_, end - start_);
  if (line.size() > longest_line) {
    throw Unusable(fmt::format("is not a trace: line {} is longer than the limit of {} bytes", number_, longest_line));
  }
  start_ = unterminated_ ? text_.size() : end + 1;
  return line;
}

bool LineReader::read_block() {
  if (!stream_) return false;
  std::string block(64 * KiB, '\0');
  stream_.read(block.data(), static_cast<std::streamsize>(block.size()));
  if (stream_.bad()) throw Unusable("cannot be read: " + host::error_text(errno));
  block.resize(stream_.gcount());
  // A CRLF that two blocks shared would count as two line ends.
  if (block.ends_with('\r') && stream_.peek() == '\n' && utf16_mark_.empty()) stream_.ignore();

  text_.erase(0, std::exchange(start_, 0));
  text_ += report::plain_text(utf16_mark_ + block);
  if (number_ == 0 && (block.starts_with("\xFF\xFE") || block.starts_with("\xFE\xFF"))) utf16_mark_.assign(block, 0, 2);
  return !block.empty();
}

void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  bool quoted = false;
  std::size_t start = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '"') quoted = !quoted;
    if (line[at] != separator || quoted) continue;
    cells.push_back(bare_cell(line.substr(start, at - start)));
    start = at + 1;
  }
  cells.push_back(bare_cell(line.substr(start)));
}

}  // namespace corral::cli
