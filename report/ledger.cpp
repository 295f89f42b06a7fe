#include "report/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "report/text.hpp"

namespace corral::report {

EntryKindRow entry_kind_named(std::string_view key) {
  const auto* found =
      std::find_if(entry_kinds.begin(), entry_kinds.end(), [&](const EntryKindRow& row) { return row.key == key; });
  return found != entry_kinds.end() ? *found : EntryKindRow{key, key, Group::allocations};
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

Bytes tensors_at_another_peak(const Ledger& ledger) {
  for (const LedgerEntry& entry : ledger.entries) {
    if (entry.kind == row_of(EntryKind::tensor).key &&
        entry.peak_bytes > entry.bytes_at_peak + ledger.peak_total_bytes / 20)
      return entry.peak_bytes;
  }
  return 0;
}

std::string describe_groups(const Ledger& ledger, Moment moment) {
  constexpr std::array<std::string_view, group_names.size()> phrases{
      " in tensors", " in allocations", " in caches", " for the driver", " for corral", " unexplained"};
  const GroupSums sums = sum_by_group(ledger, moment);
  const Bytes total = moment == Moment::peak ? ledger.peak_total_bytes : ledger.total_bytes;
  std::multimap<Bytes, std::string_view, std::greater<>> largest;
  for (std::size_t group = 0; group < sums.size(); ++group) {
    if (sums[group] > total / 200) largest.emplace(sums[group], phrases[group]);
  }
  std::string text;
  for (std::size_t left = largest.size(); const auto& [bytes, phrase] : largest) {
    --left;
    text += format_bytes(bytes).append(phrase).append(left > 1 ? ", " : left == 1 ? " and " : "");
  }
  const Bytes most = moment == Moment::peak ? tensors_at_another_peak(ledger) : 0;
  if (most > 0) text += fmt::format("; at another time, tensors took {}", format_bytes(most));
  return text.empty() ? "nothing" : text;
}

}  // namespace corral::report
