#include "cli/top/growth.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/text.hpp"

namespace corral::cli {
namespace {

bool is_worse(const Growth& one, const Growth& other) {
  return std::tie(one.severity, one.bytes_per_second) > std::tie(other.severity, other.bytes_per_second);
}

std::string bytes_a_minute(double per_second) {
  constexpr double most = 1e18;
  return '+' + report::format_bytes(static_cast<Bytes>(std::clamp(per_second * 60, 0.0, most)));
}

Growth growth_of(const report::Finding& finding, const report::Trend& trend, bool goes_on) {
  constexpr double a_year = 365 * 24 * 3600;
  Growth growth{.what = trend.resource,
                .place = report::place_of({0, finding.stack, finding.python_stack}),
                .severity = finding.severity,
                .bytes_per_second = trend.bytes_per_second.value_or(0),
                .holds = finding.bytes > 0 ? report::format_bytes(finding.bytes) : std::to_string(finding.count)};
  if (growth.bytes_per_second > 0) {
    growth.rate = bytes_a_minute(growth.bytes_per_second);
  } else if (trend.count_per_second) {
    growth.rate = fmt::format("{:+.0f}", *trend.count_per_second * 60);
  }
  if (const double left = trend.seconds_left.value_or(-1); goes_on && left >= 0 && left < a_year)
    growth.full_in = report::format_time(std::chrono::duration_cast<Time>(std::chrono::duration<double>(left)));
  return growth;
}

std::vector<Growth> growths_in(const ReportFile& report, const JobWatch& watch) {
  std::vector<Growth> growths;
  std::set<std::pair<int, std::string>> judged;
  for (const report::Finding& finding : report.findings) {
    if (!finding.trend) continue;
    Growth growth = growth_of(finding, *finding.trend, !has_ended(watch.state(report)));
    judged.emplace(finding.device, growth.place);
    if (!finding.suppressed) growths.push_back(std::move(growth));
  }
  for (const GrowingSite& site : watch.history(report).growing()) {
    if (judged.contains({site.device, site.place})) continue;
    growths.push_back({.what = site.kind,
                       .place = site.place,
                       .bytes_per_second = site.bytes_per_second,
                       .holds = report::format_bytes(site.bytes),
                       .rate = bytes_a_minute(site.bytes_per_second)});
  }
  return growths;
}

}  // namespace

std::vector<Growth> growths_of(const JobWatch& watch) {
  std::vector<Growth> growths;
  std::map<std::pair<std::string, std::string>, std::size_t> by_site;
  for (const ReportFile& report : watch.job().reports) {
    for (Growth& own : growths_in(report, watch)) {
      const auto [entry, is_new] = by_site.try_emplace({own.what, own.place}, growths.size());
      Growth& joined = is_new ? growths.emplace_back() : growths[entry->second];
      Processes processes = std::move(joined.processes);
      if (processes.empty() || processes.back() != &report) processes.push_back(&report);
      if (is_new || is_worse(own, joined)) joined = std::move(own);
      joined.processes = std::move(processes);
    }
  }
  std::stable_sort(growths.begin(), growths.end(), is_worse);
  return growths;
}

}  // namespace corral::cli
