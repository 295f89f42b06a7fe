// What top shows of a job in a window of some size, and what the keys do to that.
#pragma once

#include "cli/top/panes.hpp"

namespace corral::cli {

enum class Key : std::uint8_t {
  up,
  down,
  page_up,
  page_down,
  home,
  end,
  left,
  right,
  next,
  previous,
  back,
  sort,
  quit
};

struct Extent {
  std::size_t width = 0;
  std::size_t height = 0;

  bool is_wide() const { return width >= 100; }
};

/// Every pane at its full length, with the ledger of the largest process. Requires a job with a report.
std::string whole_frame(const JobWatch& watch);

class View {
 public:
  explicit View(const JobWatch& watch) : watch_(watch) {}

  /// No more lines than fit, though they may be too wide.
  Lines frame(Extent extent);

  /// How many columns are scrolled off to the left.
  std::size_t shift() const { return shift_; }

  void press(Key key);

 private:
  enum Page : std::uint8_t { overview, gpus, processes, ledger, growth, findings, problems };

  Lines overview_lines(const std::vector<ProcessRow>& process_rows, std::size_t selected, Extent extent);
  Lines page_lines(const std::vector<ProcessRow>& process_rows, std::size_t selected, Extent extent);
  std::size_t find_selected(const std::vector<ProcessRow>& process_rows);
  Line footer() const;
  Page page_after(int step) const;
  void show(Page page);
  void move(std::ptrdiff_t rows);

  const JobWatch& watch_;
  Page page_ = overview;
  bool by_size_ = false;
  std::optional<ProcessRow::Key> selected_;
  std::size_t first_process_ = 0;  // The topmost in sight.
  std::size_t first_row_ = 0;      // The same on a page without process_rows.
  std::size_t rows_in_sight_ = 1;
  std::size_t shift_ = 0;
};

}  // namespace corral::cli
