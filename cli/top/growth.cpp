#include "cli/top/growth.hpp"

#include <fmt/format.h>

#include <algorithm>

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

/// The share of its GPU's free memory that a leak takes each second. None is taken by a process that does not run.
double fill_rate(const report::Finding& finding, State state) {
  constexpr double soonest = 1e-3;
  if (!finding.trend || !finding.trend->seconds_left || has_ended(state) || state == State::stopped) return 0;
  return 1 / std::max(*finding.trend->seconds_left, soonest);
}

using FillRates = std::map<GpuKey, double>;

/// A finding knows only of its own leak, but those on one GPU fill it together.
FillRates fill_rates_of(const JobWatch& watch) {
  FillRates rates;
  for (const ReportFile& report : watch.job().reports) {
    for (const report::Finding& finding : report.findings)
      rates[gpu_key(report, finding.device, finding.device_uuid)] += fill_rate(finding, watch.state(report));
  }
  return rates;
}

Growth growth_of(const report::Finding& finding, const report::Trend& trend) {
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
  return growth;
}

std::vector<Growth> growths_in(const ReportFile& report, const JobWatch& watch, const FillRates& rates) {
  std::vector<Growth> growths;
  for (const report::Finding& finding : report.findings) {
    if (!finding.trend) continue;
    Growth growth = growth_of(finding, *finding.trend);
    if (fill_rate(finding, watch.state(report)) > 0)
      growth.seconds_left = 1 / rates.at(gpu_key(report, finding.device, finding.device_uuid));
    if (!finding.suppressed) growths.push_back(std::move(growth));
  }
  return growths;
}

}  // namespace

std::vector<Growth> growths_of(const JobWatch& watch) {
  std::vector<Growth> growths;
  std::map<std::pair<std::string, std::string>, std::size_t> by_site;
  const FillRates rates = fill_rates_of(watch);
  for (const ReportFile& report : watch.job().reports) {
    for (Growth& own : growths_in(report, watch, rates)) {
      const auto [entry, is_new] = by_site.try_emplace({own.what, own.place}, growths.size());
      Growth& joined = is_new ? growths.emplace_back() : growths[entry->second];
      Processes processes = std::move(joined.processes);
      if (processes.empty() || processes.back() != &report) processes.push_back(&report);
      const double seconds_left = std::min(joined.seconds_left, own.seconds_left);
      if (is_new || is_worse(own, joined)) joined = std::move(own);
      joined.processes = std::move(processes);
      joined.seconds_left = seconds_left;
    }
  }
  std::stable_sort(growths.begin(), growths.end(), is_worse);
  return growths;
}

}  // namespace corral::cli
