#include "shim/ledger/holdings.hpp"

#include "pool/demand.hpp"

namespace corral {
namespace {

struct Part {
  Attribution::Entry entry;
  report::StackId stack;
  std::uint64_t count;
  Bytes bytes;
};

/// What the driver has given back unseen was its own.
void take_from_driver(Levels& levels, Bytes bytes) {
  levels.for_each([&](report::EntryKind kind, Library, Levels::Amount& amount) {
    if (row_of(kind).group == report::Group::driver) bytes -= pool::take(amount.bytes, bytes);
  });
}

}  // namespace

report::Holdings holdings_of(const Accounts& accounts, const Reserves& reserves, const Attribution& attribution,
                             report::Moment moment) {
  constexpr std::size_t most_stacks = 100;
  std::vector<Share> shares;
  std::vector<Part> parts;
  for (const KindRow& row : kinds) {
    if (!is_on_device(row.kind)) continue;
    const pool::Account& account = accounts[index_of(row.kind)];
    const std::size_t first = shares.size();
    const std::lock_guard lock(account.lock);
    for (const auto& group : account.sites.groups()) shares.push_back({row.kind, Attribution::owner_of(group.id)});
    for (const pool::Site& site : account.sites.all()) {
      const pool::AtPeak held = moment == report::Moment::peak ? account.sites.with_peaks(site).at_peak
                                                               : pool::AtPeak{0, site.count, site.taken.bytes};
      Share& share = shares[first + site.group];
      share.count += held.count;
      share.taken.bytes += held.bytes;
      if (held.bytes == 0 || StackTable::shown(site.stack) == 0) continue;
      const Attribution::Entry entry = attribution.of(row.kind, share.owner);
      if (!entry.holds_blocks) parts.push_back({entry, site.stack, held.count, held.bytes});
    }
  }
  const auto listed = parts.begin() + static_cast<std::ptrdiff_t>(std::min(parts.size(), most_stacks));
  std::partial_sort(parts.begin(), listed, parts.end(), [](const Part& one, const Part& other) {
    return std::pair(one.bytes, other.stack) > std::pair(other.bytes, one.stack);
  });

  Levels levels(shares, reserves, attribution);
  if (reserves.unexplained < 0) take_from_driver(levels, -reserves.unexplained);
  levels.at(report::EntryKind::unexplained, Library::unknown).bytes = std::max<std::int64_t>(reserves.unexplained, 0);
  report::Holdings holdings{.total_bytes = levels.total()};
  const auto add = [&](report::EntryKind kind, Library library, report::StackId stack, Levels::Amount amount) {
    if (amount.bytes == 0) return;
    holdings.holders.push_back(
        {std::string(row_of(kind).key), std::string(row_of(library).name), stack, amount.count, amount.bytes});
  };
  for (const Part& part : std::span(parts.begin(), listed)) {
    Levels::Amount& rest = levels.at(*part.entry.kind, part.entry.library);
    add(*part.entry.kind, part.entry.library, part.stack,
        {pool::take(rest.bytes, part.bytes), pool::take(rest.count, part.count)});
  }
  levels.for_each([&](report::EntryKind kind, Library library, Levels::Amount rest) { add(kind, library, 0, rest); });
  std::stable_sort(holdings.holders.begin(), holdings.holders.end(),
                   [](const auto& one, const auto& other) { return one.bytes > other.bytes; });
  return holdings;
}

}  // namespace corral
