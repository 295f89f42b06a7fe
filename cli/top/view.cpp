#include "cli/top/view.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/formats/table.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

void append(Lines& lines, const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); }

/// The head, and `count` rows from `first` on. The title says so if there are others.
Lines window_on(const Pane& pane, std::size_t first, std::size_t count) {
  Lines lines = pane.head;
  count = std::min(count, pane.rows.size() - first);
  if (count < pane.rows.size())
    lines.front().text.insert(0, fmt::format("[{}-{} of {}] ", first + 1, first + count, pane.rows.size()));
  for (std::size_t row = first; row < first + count; ++row) lines.push_back(pane.rows[row]);
  return lines;
}

/// Marks the selected row, and moves `first` no further than brings it into sight.
void select(Pane& pane, std::size_t selected, std::size_t& first, std::size_t count) {
  Line& line = pane.rows[selected];
  line.text.front() = '>';
  line.tone = Tone::selected;
  count = std::clamp<std::size_t>(count, 1, pane.rows.size());
  first = std::clamp(first, less(selected, count - 1), std::min(selected, pane.rows.size() - count));
}

/// How many rows each pane gets, or none if it is left out. The first in `priority` are the last to go.
std::vector<std::optional<std::size_t>> share_height(const std::vector<Pane>& panes,
                                                     const std::vector<std::size_t>& priority, std::size_t height) {
  std::vector<std::optional<std::size_t>> shares(panes.size());
  for (const std::size_t index : priority) {
    const std::size_t rows = std::min<std::size_t>(panes[index].rows.size(), 1);
    const std::size_t least = panes[index].head.size() + rows;
    if (least == 0 || least > height) continue;
    shares[index] = rows;
    height -= least;
  }
  for (std::size_t before = 0; std::exchange(before, height) != height;) {
    for (const std::size_t index : priority) {
      std::optional<std::size_t>& rows = shares[index];
      if (height == 0 || !rows || *rows == panes[index].rows.size()) continue;
      ++*rows;
      --height;
    }
  }
  return shares;
}

Lines waiting_lines(const JobWatch& watch) {
  Lines lines{
      {report::printable(fmt::format("Waiting for reports in {}", fmt::join(watch.paths(), ", "))), Tone::title},
      {"A program under corral saves its first one soon after it makes a CUDA context."},
      {}};
  append(lines, problems_pane(watch).rows);
  return lines;
}

}  // namespace

std::string whole_frame(const JobWatch& watch) {
  constexpr std::size_t width = 120;
  const std::vector<ProcessRow> process_rows = process_rows_of(watch, false);
  Lines lines = job_header(watch);
  for (const Pane& pane : {gpu_pane(watch), process_pane(watch, process_rows),
                           ledger_pane(watch, process_rows[largest_process(watch, process_rows)], true, false),
                           growth_pane(watch, true), findings_pane(watch, false, width)}) {
    lines.emplace_back();
    append(lines, window_on(pane, 0, pane.rows.size()));
  }
  std::string text;
  for (const Line& line : lines) text += line.text + '\n';
  return text;
}

Lines View::frame(Extent extent) {
  if (extent.height == 0) return {};
  const std::vector<ProcessRow> process_rows = process_rows_of(watch_, by_size_);
  Lines lines = process_rows.empty() ? waiting_lines(watch_) : job_header(watch_);
  if (page_ == problems && watch_.files().problems.empty()) page_ = overview;
  if (!process_rows.empty()) {
    const Extent rest{extent.width, less(extent.height, lines.size() + 1)};
    const std::size_t selected = find_selected(process_rows);
    append(lines,
           page_ == overview ? overview_lines(process_rows, selected, rest) : page_lines(process_rows, selected, rest));
  }
  lines.resize(extent.height - 1);
  lines.push_back(process_rows.empty() ? Line{"q quit", Tone::faint} : footer());

  std::size_t widest = 0;
  for (const Line& line : lines) widest = std::max(widest, columns_of(line.text));
  shift_ = std::min(shift_, less(widest, extent.width));
  return lines;
}

Lines View::overview_lines(const std::vector<ProcessRow>& process_rows, std::size_t selected, Extent extent) {
  std::vector<Pane> panes{{},
                          gpu_pane(watch_),
                          process_pane(watch_, process_rows),
                          ledger_pane(watch_, process_rows[selected], extent.is_wide(), false),
                          growth_pane(watch_, extent.is_wide()),
                          findings_pane(watch_, false, extent.width),
                          problems_pane(watch_)};
  constexpr std::size_t lowest_with_gaps = 32;
  const bool with_gaps = extent.height >= lowest_with_gaps;
  const auto gaps = std::count_if(panes.begin(), panes.end(), [](const Pane& pane) { return !pane.head.empty(); });
  const auto shares = share_height(panes, {processes, ledger, findings, problems, growth, gpus},
                                   extent.height - (with_gaps ? gaps : 0));
  rows_in_sight_ = shares[processes].value_or(1);
  select(panes[processes], selected, first_process_, rows_in_sight_);

  Lines lines;
  for (std::size_t page = 0; page < panes.size(); ++page) {
    const std::optional<std::size_t>& rows = shares[page];
    if (!rows) continue;
    if (with_gaps) lines.emplace_back();
    append(lines, window_on(panes[page], page == processes ? first_process_ : 0, *rows));
  }
  return lines;
}

Lines View::page_lines(const std::vector<ProcessRow>& process_rows, std::size_t selected, Extent extent) {
  Pane pane = page_ == gpus        ? gpu_pane(watch_)
              : page_ == processes ? process_pane(watch_, process_rows)
              : page_ == ledger    ? ledger_pane(watch_, process_rows[selected], extent.is_wide(), true)
              : page_ == growth    ? growth_pane(watch_, true)
              : page_ == findings  ? findings_pane(watch_, true, extent.width)
                                   : problems_pane(watch_);
  rows_in_sight_ = std::max(extent.height, pane.head.size() + 1) - pane.head.size();
  if (page_ == processes) select(pane, selected, first_process_, rows_in_sight_);
  first_row_ = std::min(first_row_, pane.rows.size() - std::min(pane.rows.size(), rows_in_sight_));
  return window_on(pane, page_ == processes ? first_process_ : first_row_, rows_in_sight_);
}

std::size_t View::find_selected(const std::vector<ProcessRow>& process_rows) {
  const auto found = std::find_if(process_rows.begin(), process_rows.end(),
                                  [&](const ProcessRow& process) { return process.key() == selected_; });
  const std::size_t index =
      found != process_rows.end() ? found - process_rows.begin() : largest_process(watch_, process_rows);
  selected_ = process_rows[index].key();
  return index;
}

Line View::footer() const {
  constexpr std::array names{"overview", "GPUs", "processes", "ledger", "growing", "findings", "not read"};
  const bool has_processes = page_ == overview || page_ == processes;
  return {fmt::format("q quit   Tab {}   arrows {}{}{}", names[page_after(1)], has_processes ? "select" : "scroll",
                      has_processes ? (by_size_ ? "   s sort by rank" : "   s sort by size") : "",
                      page_ == overview ? "" : "   Esc overview"),
          Tone::faint};
}

View::Page View::page_after(int step) const {
  const int count = watch_.files().problems.empty() ? problems : problems + 1;
  return static_cast<Page>((page_ + step + count) % count);
}

void View::show(Page page) {
  page_ = page;
  first_row_ = shift_ = 0;
}

void View::move(std::ptrdiff_t rows) {
  if (page_ != overview && page_ != processes) {
    first_row_ = std::max<std::ptrdiff_t>(static_cast<std::ptrdiff_t>(first_row_) + rows, 0);
    return;
  }
  const std::vector<ProcessRow> process_rows = process_rows_of(watch_, by_size_);
  if (process_rows.empty()) return;
  const auto from = static_cast<std::ptrdiff_t>(find_selected(process_rows));
  selected_ = process_rows[std::clamp<std::ptrdiff_t>(from + rows, 0, std::ssize(process_rows) - 1)].key();
}

void View::press(Key key) {
  constexpr std::ptrdiff_t all_the_way = INT32_MAX;
  constexpr std::size_t columns_at_a_time = 20;
  const auto page = static_cast<std::ptrdiff_t>(rows_in_sight_);
  switch (key) {
    case Key::up:
      return move(-1);
    case Key::down:
      return move(1);
    case Key::page_up:
      return move(-page);
    case Key::page_down:
      return move(page);
    case Key::home:
      return move(-all_the_way);
    case Key::end:
      return move(all_the_way);
    case Key::left:
      shift_ -= std::min(shift_, columns_at_a_time);
      return;
    case Key::right:
      shift_ += columns_at_a_time;
      return;
    case Key::next:
      return show(page_after(1));
    case Key::previous:
      return show(page_after(-1));
    case Key::back:
      return show(overview);
    case Key::sort:
      by_size_ = !by_size_;
      return;
    case Key::quit:
      return;
  }
}

}  // namespace corral::cli
