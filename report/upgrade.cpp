#include "report/upgrade.hpp"

#include <algorithm>
#include <map>

#include "report/strays.hpp"

namespace corral::report {
namespace {

bool is_missing(const Ledger& ledger) { return ledger.entries.empty() && ledger.total_bytes == 0 && !ledger.measured; }

Bytes beyond(Bytes whole, Bytes part) { return whole - std::min(whole, part); }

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
  const Bytes unused = beyond(reserved.current, allocated.current);
  const Bytes idle = std::min(unused, device.health.idle_bytes);
  add(ledger, EntryKind::malloc, unknown_library, allocated.current, allocated.peak);
  add(ledger, EntryKind::pool_idle, corral_library, idle, 0);
  add(ledger, EntryKind::pool_waste, corral_library, unused - idle, beyond(reserved.peak, allocated.peak));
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

}  // namespace

void upgrade(Report& report) {
  for (Device& device : report.devices) {
    if (is_missing(device.ledger)) {
      device.ledger = ledger_of(device);
      if (device.sites.empty()) device.sites = sites_of(device.holders, device.peak_holders);
    }
    for (OutOfMemory& event : device.out_of_memory) {
      if (event.cause.empty()) event.cause = event.verdict;
      if (!is_missing(event.ledger)) continue;
      event.ledger = ledger_of(event);
      if (event.sites.empty()) event.sites = sites_of(event.holders, {});
    }
  }
}

}  // namespace corral::report
