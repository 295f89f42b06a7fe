#include "cli/input/csv.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"
#include "cli/console.hpp"
#include "host/files.hpp"

namespace corral::cli {
namespace {

std::string_view bare_cell(std::string_view cell) {
  const auto is_plain = [](char letter) { return letter > '"'; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return cell;
  cell = trim(cell);
  const bool quoted = cell.size() >= 2 && cell.front() == '"' && cell.back() == '"';
  return quoted ? trim(cell.substr(1, cell.size() - 2)) : cell;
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
  constexpr std::size_t block_size = 64 * KiB;
  text_.erase(0, std::exchange(start_, 0));
  const std::size_t kept = text_.size();
  text_.resize(kept + block_size);
  stream_.read(&text_[kept], block_size);
  if (stream_.bad()) throw Unusable("cannot be read: " + host::error_text(errno));
  text_.resize(kept + stream_.gcount());
  const std::string_view block = std::string_view(text_).substr(kept);
  if (block.empty()) return false;
  if (number_ > 0 && utf16_mark_.empty() && block.find('\r') == std::string_view::npos) return true;

  // A CRLF that two blocks shared would count as two line ends.
  if (block.ends_with('\r') && stream_.peek() == '\n' && utf16_mark_.empty()) stream_.ignore();
  const std::string plain = plain_text(std::string(utf16_mark_).append(block));
  if (number_ == 0 && (block.starts_with("\xFF\xFE") || block.starts_with("\xFE\xFF")))
    utf16_mark_ = block.substr(0, 2);
  text_.replace(kept, block.size(), plain);
  return true;
}

void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  const bool has_quotes = line.find('"') != std::string_view::npos;
  std::size_t start = 0;
  for (std::size_t at = 0; (at = line.find(separator, at)) != std::string_view::npos; ++at) {
    const std::string_view cell = line.substr(start, at - start);
    if (has_quotes && std::count(cell.begin(), cell.end(), '"') % 2 != 0) continue;
    cells.push_back(bare_cell(cell));
    start = at + 1;
  }
  cells.push_back(bare_cell(line.substr(start)));
}

}  // namespace corral::cli
