#include "cli/formats/formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "cli/formats/markup.hpp"
#include "cli/job/sentences.hpp"
#include "report/json_fields.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

constexpr double chart_width = 540;
constexpr double plot_left = 58;  ///< Labels stand to the left of this.
constexpr double plot_width = chart_width - plot_left - 2;

std::string svg(double height, std::string_view label, const std::string& body) {
  return fmt::format("<svg viewBox='0 0 {} {}' role=img aria-label='{}'>{}</svg>\n", chart_width, height, label, body);
}

std::string svg_text(double x, double y, const char* anchor, std::string_view text) {
  return fmt::format("<text x={:.1f} y={:.1f} text-anchor={}>{}</text>", x, y, anchor, escaped(text));
}

class TimePlot {
 public:
  static constexpr double top = 16, bottom = 156;

  /// The vertical axis is ruled at a power of two, so that its labels are round.
  TimePlot(Time duration, Bytes peak)
      : duration_(std::max(duration, Time(1))),
        rule_(std::bit_ceil(peak / 5 + 1)),
        ceiling_(std::max(round_up(std::min(peak, SIZE_MAX / 2), rule_), rule_)) {}

  std::string axes() const {
    std::string body;
    for (Bytes step = 0; step <= ceiling_ / rule_; ++step) {
      const double level = y(step * rule_);
      body += fmt::format("<path class=grid d='M{} {:.1f}h{}'/>", plot_left, level, plot_width);
      body += svg_text(plot_left - 6, level + 4, "end", report::format_bytes(step * rule_));
    }
    return body + svg_text(plot_left, bottom + 15, "start", "0") +
           svg_text(x(duration_ / 2), bottom + 15, "middle", report::format_time(duration_ / 2)) +
           svg_text(x(duration_), bottom + 15, "end", report::format_time(duration_));
  }

  /// Each interval stands at its level.
  std::string area(const char* css_class, std::span<const Time> times, std::span<const Bytes> levels) const {
    std::string path = fmt::format("M{:.1f} {}", x(times.front()), bottom);
    for (std::size_t index = 0; index < levels.size(); ++index)
      path += fmt::format("V{:.1f}H{:.1f}", y(levels[index]), x(times[index + 1]));
    return fmt::format("<path class={} d='{}V{}Z'/>", css_class, path, bottom);
  }

  std::string marker(const char* css_class, Time time, std::string_view name) {
    constexpr double letter_width = 6.5;
    const double end = x(time) + static_cast<double>(name.size()) * letter_width;
    const bool has_room = x(time) >= labelled_to_ && end < chart_width;
    if (has_room) labelled_to_ = end;
    return fmt::format("<path class={} d='M{:.1f} {}V{}'><title>{}</title></path>{}", css_class, x(time), top - 3,
                       bottom, escaped(name), has_room ? svg_text(x(time), top - 6, "start", name) : "");
  }

 private:
  double x(Time time) const {
    return plot_left + plot_width * std::clamp(seconds(time) / seconds(duration_), 0.0, 1.0);
  }
  double y(Bytes bytes) const { return bottom - (bottom - top) * std::min(share(bytes, ceiling_), 1.0); }

  Time duration_;
  Bytes rule_;
  Bytes ceiling_;
  double labelled_to_ = 0;
};

std::string block_title(const report::Report& report, const pool::BlockView& block, std::size_t count, Bytes size) {
  const std::string_view state = report::block_state_names[static_cast<std::size_t>(block.state)];
  const std::string what = fmt::format("{} {} at {:#x}", report::format_bytes(size), state, block.address);
  if (count > 1) return fmt::format("{}, in {} blocks", what, count);
  const report::Stack* stack = find_stack(report, block.tag.stack);
  return what + (block.tag.thread != 0 ? fmt::format(", thread {}", block.tag.thread) : "") +
         (stack != nullptr ? ", " + site_label(report::best_frame(stack->frames, stack->python_frames)) : "");
}

/// Neighbours in one state that are too thin to tell apart are drawn as one.
std::string chunk_bar(const report::Report& report, const pool::ChunkView& chunk, double top, Bytes full_width) {
  constexpr double thinnest_apart = 4;
  const auto width_of = [&](Bytes size) { return plot_width * share(size, full_width); };
  std::string body = svg_text(plot_left - 6, top + 10, "end", report::format_bytes(chunk.size));
  for (auto block = chunk.blocks.begin(); block != chunk.blocks.end();) {
    const auto first = block++;
    const bool apart = width_of(first->size) >= thinnest_apart;
    Bytes size = first->size;
    while (!apart && block != chunk.blocks.end() && block->state == first->state &&
           width_of(block->size) < thinnest_apart) {
      size += block++->size;
    }
    body += fmt::format("<rect class='{}{}' x={:.2f} y={} width={:.2f} height=13><title>{}</title></rect>",
                        report::block_state_names[static_cast<std::size_t>(first->state)], apart ? " apart" : "",
                        plot_left + width_of(first->address - chunk.address), top, width_of(size),
                        escaped(block_title(report, *first, block - first, size)));
  }
  return body;
}

}  // namespace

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

std::string history_chart(const report::Report& report, const report::Device& device) {
  const report::History& history = device.history;
  if (history.total.most.empty()) return "";
  std::vector<Bytes> live(history.total.most.size());
  for (const report::History::Series& row : history.rows) {
    if (!report::is_in_total(row.kind) || report::entry_kind_named(row.kind).group > report::Group::allocations)
      continue;
    for (std::size_t index = 0; index < row.most.size(); ++index) {
      Bytes& sum = live[row.first + index];
      sum = std::min(sum + row.most[index], history.total.most[row.first + index]);
    }
  }
  TimePlot plot(std::max(report.process.elapsed, history.times.back()),
                *std::max_element(history.total.most.begin(), history.total.most.end()));
  std::string body =
      plot.axes() + plot.area("reserved", history.times, history.total.most) + plot.area("live", history.times, live);
  for (const report::Phase& phase : report.phases) body += plot.marker("phase", phase.time, phase.name);
  for (const report::OutOfMemory& event : device.out_of_memory) body += plot.marker("oom", event.time, "out of memory");
  return svg(TimePlot::bottom + 20, "Memory over time", body);
}

std::string chunk_chart(const report::Report& report, const report::Device& device) {
  constexpr std::size_t most = 200, most_in_sight = 24;
  constexpr double row_height = 16;
  if (device.chunks.empty()) return "<p class=faint>The pool held no chunk at the end.</p>";
  std::multimap<Bytes, const pool::ChunkView*, std::greater<>> by_size;
  for (const pool::ChunkView& chunk : device.chunks) by_size.emplace(chunk.size, &chunk);

  std::string body;
  std::size_t rows = 0;
  for (auto entry = by_size.begin(); entry != by_size.end() && rows < most; ++entry) {
    body += chunk_bar(report, *entry->second, row_height * static_cast<double>(rows++), by_size.begin()->first);
  }
  const bool whole = rows == by_size.size() && report.omitted.chunks == 0 && report.omitted.blocks == 0;
  return scrolling(svg(row_height * static_cast<double>(rows), "Chunk map", body), rows > most_in_sight) +
         (whole ? "" : "<p class=faint>Some chunks or blocks are left out.</p>");
}

}  // namespace corral::cli
