#include "report/upgrade.hpp"

#include <algorithm>
#include <map>

#include "pool/demand.hpp"
#include "report/strays.hpp"

namespace corral::report {
namespace {

bool is_missing(const Ledger& ledger) { return ledger.entries.empty() && ledger.total_bytes == 0 && !ledger.measured; }

void add(Ledger& ledger, EntryKind kind, std::string_view library, Bytes bytes, Bytes peak) {
  if (bytes == 0 && peak == 0) return;
  ledger.entries.push_back({std::string(row_of(kind).key), std::string(library), bytes, peak, peak});
  ledger.total_bytes += bytes;
  ledger.peak_total_bytes += peak;
}

/// An estimate, in which every kind is taken to have peaked at once.
Ledger ledger_of(const Device& device) {
  Ledger ledger;
  const pool::Gauge& allocated = device.stats.allocated_bytes.all;
  const pool::Gauge& reserved = device.stats.reserved_bytes.all;
  const Bytes unused = less(reserved.current, allocated.current);
  const Bytes idle = std::min(unused, device.health.idle_bytes);
  add(ledger, EntryKind::malloc, unknown_library, allocated.current, allocated.peak);
  add(ledger, EntryKind::pool_idle, corral_library, idle, 0);
  add(ledger, EntryKind::pool_waste, corral_library, unused - idle, less(reserved.peak, allocated.peak));
  for (const Outside& outside : device.outside_pool) {
    for (const EntryKind kind : {EntryKind::stream_ordered, EntryKind::physical, EntryKind::array}) {
      if (outside.kind == row_of(kind).key) add(ledger, kind, unknown_library, outside.bytes, outside.peak_bytes);
    }
  }
  const Bytes alive = std::count_if(device.contexts.begin(), device.contexts.end(),
                                    [](const Context& context) { return !context.destroyed; });
  add(ledger, EntryKind::context, unknown_library, alive * estimated_context_bytes,
      std::max<Bytes>(alive, device.contexts.empty() ? 0 : 1) * estimated_context_bytes);
  for (LedgerEntry& entry : ledger.entries) entry.peak_bytes = std::max(entry.peak_bytes, entry.bytes);
  return ledger;
}

Ledger ledger_of(const OutOfMemory& event) {
  Ledger ledger{.measured = event.other_processes_measured};
  add(ledger, EntryKind::malloc, unknown_library, event.live, event.live);
  add(ledger, EntryKind::pool_idle, corral_library, event.idle, event.idle);
  add(ledger, EntryKind::pool_waste, corral_library, event.holes, event.holes);
  ledger.unexplained_bytes = ledger.unexplained_at_peak = static_cast<std::int64_t>(event.outside_pool);
  ledger.peak_total_bytes = ledger.total_bytes += event.outside_pool;
  return ledger;
}

std::vector<Site> sites_of(const std::vector<Holder>& holders, const std::vector<Holder>& at_peak) {
  std::map<StackId, Site> by_stack;
  for (const Holder& holder : holders) {
    by_stack[holder.stack].count += holder.count;
    by_stack[holder.stack].bytes += holder.bytes;
  }
  for (const Holder& holder : at_peak) {
    by_stack[holder.stack].count_at_peak += holder.count;
    by_stack[holder.stack].bytes_at_peak += holder.bytes;
  }
  std::vector<Site> sites;
  for (auto& [stack, site] : by_stack) {
    site.kind = row_of(EntryKind::malloc).key;
    site.library = unknown_library;
    site.stack = stack;
    sites.push_back(std::move(site));
  }
  std::stable_sort(sites.begin(), sites.end(), [](const Site& one, const Site& other) {
    return std::pair(one.bytes_at_peak, one.bytes) > std::pair(other.bytes_at_peak, other.bytes);
  });
  return sites;
}

/// The ledger's rows, with as much of each as its sites had. Each kind's had their peak at a moment of their own.
Holdings holdings_of(const Ledger& ledger, const std::vector<Site>& sites, Moment moment, Time end) {
  const bool at_peak = moment == Moment::peak;
  Holdings holdings{.time = at_peak ? ledger.peak_time : end, .estimated = true};
  const auto add = [&](Holdings::Holder holder) {
    holdings.total_bytes += holder.bytes;
    if (holder.bytes > 0) holdings.holders.push_back(std::move(holder));
  };
  const std::int64_t unexplained = at_peak ? ledger.unexplained_at_peak : ledger.unexplained_bytes;
  Bytes too_much = unexplained < 0 ? -static_cast<Bytes>(unexplained) : 0;
  std::map<std::pair<std::string, std::string>, Bytes> rows;
  for (const LedgerEntry& entry : ledger.entries) {
    Bytes& bytes = rows[{entry.kind, entry.library}] += at_peak ? entry.bytes_at_peak : entry.bytes;
    if (entry_kind_named(entry.kind).group == Group::driver) too_much -= pool::take(bytes, too_much);
  }
  for (const Site& site : sites) {
    if (const auto row = rows.find({site.kind, site.library}); row != rows.end() && site.stack != 0) {
      add({site.kind, site.library, site.stack, at_peak ? site.count_at_peak : site.count,
           pool::take(row->second, at_peak ? site.bytes_at_peak : site.bytes)});
    }
  }
  for (const auto& [row, bytes] : rows) add({row.first, row.second, 0, 0, bytes});
  add({std::string(row_of(EntryKind::unexplained).key), std::string(unknown_library), 0, 0,
       static_cast<Bytes>(std::max<std::int64_t>(unexplained, 0))});
  std::stable_sort(holdings.holders.begin(), holdings.holders.end(),
                   [](const auto& one, const auto& other) { return one.bytes > other.bytes; });
  return holdings;
}

/// The timeline knows only of cudaMalloc, and of no interval's least.
History history_of(const std::vector<pool::Timeline::Point>& timeline, Time end) {
  History history;
  History::Series live{std::string(row_of(EntryKind::malloc).key), std::string(unknown_library)};
  for (const pool::Timeline::Point& point : timeline) {
    history.times.push_back(point.start);
    live.least.push_back(point.requested);
    live.most.push_back(point.peak_requested);
    history.total.least.push_back(point.reserved);
    history.total.most.push_back(point.peak_reserved);
  }
  if (timeline.empty()) return history;
  history.times.push_back(std::max(end, history.times.back()));
  history.rows.push_back(std::move(live));
  return history;
}

}  // namespace

void upgrade(Report& report) {
  for (Device& device : report.devices) {
    if (is_missing(device.ledger)) {
      device.ledger = ledger_of(device);
      if (device.sites.empty()) device.sites = sites_of(device.holders, device.peak_holders);
    }
    if (device.peak.holders.empty() && device.end.holders.empty()) {
      device.peak = holdings_of(device.ledger, device.sites, Moment::peak, report.process.elapsed);
      device.end = holdings_of(device.ledger, device.sites, Moment::end, report.process.elapsed);
    }
    if (device.history.times.empty()) device.history = history_of(device.timeline, report.process.elapsed);
    for (OutOfMemory& event : device.out_of_memory) {
      if (event.cause.empty()) event.cause = event.verdict;
      if (is_missing(event.ledger)) {
        event.ledger = ledger_of(event);
        if (event.sites.empty()) event.sites = sites_of(event.holders, {});
      }
      if (event.moment.holders.empty()) event.moment = holdings_of(event.ledger, event.sites, Moment::end, event.time);
    }
  }
}

}  // namespace corral::report
