#include "cli/top/panes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/typed_text.hpp"
#include "cli/formats/formats.hpp"
#include "cli/job/holders.hpp"
#include "cli/job/sentences.hpp"
#include "cli/top/growth.hpp"
#include "host/startup.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

using report::format_bytes;
using report::printable;

constexpr std::size_t gauge_width = 10;

Tone tone_of(report::Severity severity) {
  constexpr std::array tones{Tone::plain, Tone::warning, Tone::error};
  return tones[static_cast<std::size_t>(severity)];
}

Pane table_pane(const std::string& title, const Table& table) {
  Pane pane{{{printable(title), Tone::title}}};
  const std::string text = to_text(table);
  const std::vector<std::string_view> lines = split(text, '\n');
  if (!table.rows.empty()) pane.head.push_back({std::string(lines.front()), Tone::faint});
  for (std::size_t row = 1; row <= table.rows.size(); ++row) pane.rows.push_back({std::string(lines[row])});
  return pane;
}

/// Breaks at spaces, and indents what follows a break.
void add_folded(Lines& lines, std::string text, Tone tone, std::size_t width) {
  constexpr std::size_t narrowest = 30;
  width = std::max(width, narrowest);
  const std::size_t indent = std::min(text.find_first_not_of(' '), narrowest / 2) + 2;
  while (text.size() > width) {
    const std::size_t space = text.rfind(' ', width);
    if (space == std::string::npos || space <= indent) break;
    lines.push_back({text.substr(0, space), tone});
    text.replace(0, space + 1, indent, ' ');
  }
  lines.push_back({std::move(text), tone});
}

bool is_exact(const ProcessRow& process) { return process.device != nullptr && process.device->ledger.measured; }

std::string figure(Bytes bytes, bool exact) { return (exact ? "" : "~") + format_bytes(bytes); }

/// What it holds now, and then what it once held.
std::pair<Bytes, Bytes> weight_of(const JobWatch& watch, const ProcessRow& process) {
  if (process.device == nullptr) return {};
  return {has_ended(watch.state(*process.report)) ? 0 : process.device->ledger.total_bytes,
          process.device->ledger.peak_total_bytes};
}

std::string age_of(const ReportFile& report) {
  constexpr double minute = 60, hour = 60 * minute, day = 24 * hour;
  const double age = std::max(seconds(read_clock(CLOCK_REALTIME)) - saved_at(report), 0.0);
  if (age < 2 * minute) return fmt::format("{:.0f} s", age);
  if (age < 2 * hour) return fmt::format("{:.0f} min", age / minute);
  return age < 2 * day ? fmt::format("{:.0f} h", age / hour) : fmt::format("{:.0f} d", age / day);
}

std::string full_in(const Growth& growth) {
  constexpr double a_year = 365 * 24 * 3600;
  if (growth.seconds_left >= a_year) return "";
  return report::format_time(std::chrono::duration_cast<Time>(std::chrono::duration<double>(growth.seconds_left)));
}

/// The gravest on this process's GPU, or on one that has no process.
const report::Finding* worst_finding(const ProcessRow& process) {
  const report::Finding* worst = nullptr;
  for (const report::Finding& finding : process.report->findings) {
    const auto is_its_device = [&](const report::Device& device) { return device.ordinal == finding.device; };
    const bool is_elsewhere =
        std::any_of(process.report->devices.begin(), process.report->devices.end(), is_its_device) &&
        !is_its_device(*process.device);
    if (finding.suppressed || is_elsewhere || (finding.severity == report::Severity::note && !finding.trend)) continue;
    if (worst == nullptr || finding.severity > worst->severity) worst = &finding;
  }
  return worst;
}

}  // namespace

std::vector<ProcessRow> process_rows_of(const JobWatch& watch, bool by_size) {
  std::vector<ProcessRow> process_rows;
  for (const ReportFile& report : watch.job().reports) {
    if (report.devices.empty()) process_rows.push_back({&report, nullptr});
    for (const report::Device& device : report.devices) process_rows.push_back({&report, &device});
  }
  if (by_size) {
    std::stable_sort(process_rows.begin(), process_rows.end(), [&](const ProcessRow& one, const ProcessRow& other) {
      return weight_of(watch, one) > weight_of(watch, other);
    });
  }
  return process_rows;
}

std::size_t largest_process(const JobWatch& watch, const std::vector<ProcessRow>& process_rows) {
  const auto is_less = [&](const ProcessRow& one, const ProcessRow& other) {
    return weight_of(watch, one) < weight_of(watch, other);
  };
  return std::max_element(process_rows.begin(), process_rows.end(), is_less) - process_rows.begin();
}

Lines job_header(const JobWatch& watch) {
  const Job& job = watch.job();
  std::map<State, Processes> by_state;
  for (const ReportFile& report : job.reports) by_state[watch.state(report)].push_back(&report);
  std::vector<std::string> counts;
  for (const auto& [state, processes] : by_state) {
    const bool is_named = (state == State::gone || state == State::stopped) && job.reports.size() > 1;
    counts.push_back(
        fmt::format("{} {}{}", processes.size(), name_of(state), is_named ? " (" + process_list(processes) + ')' : ""));
  }
  std::string status = fmt::format("{}. {}.", fmt::join(counts, ", "), tally(job));
  if (watch.left_out() > 0)
    status += fmt::format(" {} left out; see --all.", report::counted(watch.left_out(), "older report"));
  return {{printable(headline(job)), Tone::title},
          {printable(status), by_state.contains(State::gone) ? Tone::error : Tone::plain}};
}

Pane gpu_pane(const JobWatch& watch) {
  std::map<GpuKey, Bytes> in_use;
  std::set<GpuKey> estimated;
  for (const ProcessRow& process : process_rows_of(watch, false)) {
    if (process.device == nullptr || has_ended(watch.state(*process.report))) continue;
    const GpuKey key = gpu_key(*process.report, process.device->ordinal, process.device->uuid);
    in_use[key] += process.device->ledger.on_device();
    if (!is_exact(process)) estimated.insert(key);
  }
  Table table{{"GPU", ">This job", ">Of", "", "Held by", "Name"}};
  for (const auto& [key, gpu] : watch.job().gpus) {
    Processes holders = gpu.holders;
    std::erase_if(holders, [&](const ReportFile* report) { return has_ended(watch.state(*report)); });
    table.rows.push_back(
        {gpu_label(key), figure(in_use[key], !estimated.contains(key)), format_bytes(gpu.device->total_bytes),
         text_bar(in_use[key], gpu.device->total_bytes, gauge_width), process_list(holders), gpu.device->name});
  }
  return table_pane("GPUs", table);
}

Pane process_pane(const JobWatch& watch, const std::vector<ProcessRow>& process_rows) {
  Table table{{"Process", ">Pid", "State", ">Age", ">GPU", ">Now", ">Highest", "Finding", "Phase"}};
  std::vector<Tone> tones;
  for (const ProcessRow& process : process_rows) {
    const ReportFile& report = *process.report;
    const State state = watch.state(report);
    const report::Finding* finding = worst_finding(process);
    table.rows.push_back(
        {process_label(report.process), std::to_string(report.process.pid), std::string(name_of(state)), age_of(report),
         process.device != nullptr ? std::to_string(process.device->ordinal) : "-",
         process.device != nullptr && !has_ended(state) ? figure(process.device->ledger.total_bytes, is_exact(process))
                                                        : "-",
         process.device != nullptr ? figure(process.device->ledger.peak_total_bytes, is_exact(process)) : "-",
         finding != nullptr ? finding->kind : "", report.phases.empty() ? "" : report.phases.back().name});
    tones.push_back(state == State::gone ? Tone::error : finding != nullptr ? tone_of(finding->severity) : Tone::plain);
  }
  Pane pane = table_pane("Processes", table);
  for (std::size_t row = 0; row < tones.size(); ++row) pane.rows[row].tone = tones[row];
  return pane;
}

Pane ledger_pane(const JobWatch& watch, const ProcessRow& process, bool bars, bool whole) {
  const std::string whose = "Ledger of " + process_label(process.report->process);
  if (process.device == nullptr) return table_pane(whose + ": it has used no GPU", {});
  const DeviceLedger one{process.report, process.device, watch.state(*process.report) == State::gone};
  Pane pane = table_pane(fmt::format("{}, GPU {}: {}", whose, process.device->ordinal, ledger_headline(one)),
                         ledger_table(one, bars, false));
  if (!whole) return pane;
  for (const std::string& note : ledger_notes(one)) pane.rows.push_back({"  " + printable(note), Tone::faint});
  const Pane sites = table_pane("Where it was allocated", holder_table(one, false, 10));
  if (sites.rows.empty()) return pane;
  pane.rows.emplace_back();
  for (const Lines* lines : {&sites.head, &sites.rows}) pane.rows.insert(pane.rows.end(), lines->begin(), lines->end());
  return pane;
}

Pane growth_pane(const JobWatch& watch, bool wide) {
  const std::vector<Growth> growths = growths_of(watch);
  Table table{{"Process", "What", ">Full in", ">Holds", ">A minute", "Verdict", "From"}};
  for (const Growth& growth : growths) {
    table.rows.push_back({process_list(growth.processes), growth.what, full_in(growth), growth.holds, growth.rate,
                          growth.severity == report::Severity::note ? "may leak" : "leaks",
                          growth.place.empty() ? "not recorded" : growth.place});
  }
  if (!wide) {
    const auto narrow = [](Table::Row& row) { row.erase(row.begin() + 1, row.begin() + 3); };
    narrow(table.headings);
    std::for_each(table.rows.begin(), table.rows.end(), narrow);
  }
  const auto is_joined = [](const Growth& growth) { return growth.processes.size() > 1; };
  const bool joins = std::any_of(growths.begin(), growths.end(), is_joined);
  Pane pane = table_pane(growths.empty() ? "Growing: nothing"
                         : joins         ? "Growing, in the worst process of each row"
                                         : "Growing",
                         table);
  for (std::size_t row = 0; row < growths.size(); ++row) pane.rows[row].tone = tone_of(growths[row].severity);
  return pane;
}

Pane findings_pane(const JobWatch& watch, bool whole, std::size_t width) {
  const Job& job = watch.job();
  Pane pane{{{job.causes.empty() ? "Findings: none" : "Findings", Tone::title}}};
  for (const Cause& cause : job.causes) {
    Tone tone = tone_of(cause.example->severity);
    const std::string text = whole ? cause_text(cause, job, SIZE_MAX) : cause_line(cause, job);
    for (const std::string_view line : split(text, '\n'))
      add_folded(pane.rows, "  " + std::string(line), std::exchange(tone, Tone::plain), width);
  }
  for (const std::string& caveat : standing_caveats(job))
    add_folded(pane.rows, "  " + printable(caveat), Tone::faint, width);
  return pane;
}

Pane problems_pane(const JobWatch& watch) {
  Pane pane;
  for (const std::string& problem : watch.files().problems)
    pane.rows.push_back({"  " + printable(problem), Tone::warning});
  if (!pane.rows.empty()) pane.head = {{"Not read", Tone::title}};
  return pane;
}

}  // namespace corral::cli
