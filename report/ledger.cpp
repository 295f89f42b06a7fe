#include "report/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "report/text.hpp"

namespace corral::report {
namespace {

/// The largest first, and only those above a two-hundredth of `total`.
std::string list_parts(std::span<const Bytes> sums, Bytes total, auto phrase_of) {
  std::multimap<Bytes, std::string_view, std::greater<>> largest;
  for (std::size_t index = 0; index < sums.size(); ++index) {
    if (sums[index] > total / 200) largest.emplace(sums[index], phrase_of(index));
  }
  std::string text;
  for (std::size_t left = largest.size(); const auto& [bytes, phrase] : largest) {
    --left;
    text += fmt::format("{} {}{}", format_bytes(bytes), phrase, left > 1 ? ", " : left == 1 ? " and " : "");
  }
  return text;
}

}  // namespace

EntryKindRow entry_kind_named(std::string_view key) {
  const auto* found =
      std::find_if(entry_kinds.begin(), entry_kinds.end(), [&](const EntryKindRow& row) { return row.key == key; });
  return found != entry_kinds.end() ? *found : EntryKindRow{key, key, Group::allocations};
}

bool is_in_total(std::string_view kind) {
  return kind != "pinned" && kind != "registered" && kind != row_of(EntryKind::managed).key &&
         kind != row_of(EntryKind::imported).key;
}

GroupSums sum_by_group(const Ledger& ledger, Moment moment) {
  const bool at_peak = moment == Moment::peak;
  GroupSums sums{};
  for (const LedgerEntry& entry : ledger.entries) {
    sums[static_cast<std::size_t>(entry_kind_named(entry.kind).group)] += at_peak ? entry.bytes_at_peak : entry.bytes;
  }
  sums.back() = std::max<std::int64_t>(at_peak ? ledger.unexplained_at_peak : ledger.unexplained_bytes, 0);
  return sums;
}

Bytes bytes_of(const Ledger& ledger, EntryKind kind) {
  Bytes bytes = 0;
  for (const LedgerEntry& entry : ledger.entries) bytes += entry.kind == row_of(kind).key ? entry.bytes : 0;
  return bytes;
}

RoleSums sum_by_role(const Holdings& moment) {
  RoleSums sums{};
  for (const Holdings::Holder& holder : moment.holders)
    sums[static_cast<std::size_t>(role_named(holder.role))] += holder.bytes;
  return sums;
}

bool has_roles(const Holdings& moment) {
  Bytes known = 0, without = 0;
  for (const Holdings::Holder& holder : moment.holders) {
    const Role role = role_named(holder.role);
    known += role != Role::none && role != Role::other ? holder.bytes : 0;
    without += role == Role::none && holder.kind == row_of(EntryKind::block).key ? holder.bytes : 0;
  }
  return known > without / 10;
}

std::string describe_roles(const Holdings& moment) {
  RoleSums sums = sum_by_role(moment);
  sums.front() = 0;
  return has_roles(moment) ? list_parts(sums, moment.total_bytes, [](std::size_t role) { return roles[role].label; })
                           : "";
}

std::string roles_sentence(const Holdings& moment) {
  const auto is_tensor = [](const Holdings::Holder& holder) { return holder.kind == row_of(EntryKind::tensor).key; };
  const bool has_tensors = std::any_of(moment.holders.begin(), moment.holders.end(), is_tensor);
  return has_roles(moment) ? fmt::format("The {}: {}.", has_tensors ? "tensors" : "arrays", describe_roles(moment))
                           : "";
}

bool History::is_whole() const {
  const auto fits = [intervals = std::max<std::size_t>(times.size(), 1) - 1](const Series& series) {
    return series.least.size() == series.most.size() && series.first <= intervals &&
           series.first + series.most.size() == intervals;
  };
  const auto all_fit = [&](const std::vector<Series>& list) { return std::all_of(list.begin(), list.end(), fits); };
  return fits(total) && all_fit(rows) && all_fit(sites) && all_fit(roles);
}

Ledger with_peak(Ledger ledger, const Holdings& peak) {
  ledger.peak_total_bytes = peak.total_bytes;
  ledger.peak_time = peak.time;
  ledger.unexplained_at_peak = 0;
  std::vector<LedgerEntry>& entries = ledger.entries;
  std::map<std::pair<std::string, std::string>, std::size_t> rows;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    rows.try_emplace({entries[index].kind, entries[index].library}, index);
    entries[index].bytes_at_peak = 0;
  }
  for (const Holdings::Holder& holder : peak.holders) {
    if (entry_kind_named(holder.kind).group == Group::unexplained) {
      ledger.unexplained_at_peak = static_cast<std::int64_t>(holder.bytes);
      continue;
    }
    const auto [row, is_new] = rows.try_emplace({holder.kind, holder.library}, entries.size());
    LedgerEntry& entry = is_new ? entries.emplace_back(LedgerEntry{holder.kind, holder.library}) : entries[row->second];
    entry.peak_bytes = std::max(entry.peak_bytes, entry.bytes_at_peak += holder.bytes);
  }
  sort_entries(ledger);
  return ledger;
}

void sort_entries(Ledger& ledger) {
  std::stable_sort(ledger.entries.begin(), ledger.entries.end(), [](const auto& one, const auto& other) {
    return std::pair(one.bytes_at_peak, one.bytes) > std::pair(other.bytes_at_peak, other.bytes);
  });
}

std::string describe_groups(const Ledger& ledger, Moment moment) {
  constexpr std::array<std::string_view, group_names.size()> phrases{"in tensors",     "in allocations", "in caches",
                                                                     "for the driver", "for corral",     "unexplained"};
  const GroupSums sums = sum_by_group(ledger, moment);
  const Bytes total = moment == Moment::peak ? ledger.peak_total_bytes : ledger.total_bytes;
  const std::string text = list_parts(sums, total, [&](std::size_t group) { return phrases[group]; });
  return text.empty() ? "nothing" : text;
}

}  // namespace corral::report
