#include "shim/ledger/holdings.hpp"

#include "pool/demand.hpp"

namespace corral {
namespace {

struct Part {
  Attribution::Entry entry;
  report::StackId stack;
  std::uint64_t count;
  Bytes bytes;
  report::Role role = report::Role::none;
};

/// Puts a part for each of a stack's roles in the place of that stack's.
void split_by_role(std::vector<Part>& parts, std::span<const Roles::Part> blocks, const Attribution& attribution) {
  std::map<std::pair<report::StackId, report::Role>, Levels::Amount> sums;
  for (const Roles::Part& block : blocks) {
    Levels::Amount& sum = sums[{block.stack, block.role}];
    sum = {sum.bytes + block.size, sum.count + 1};
  }
  std::erase_if(parts, [&](const Part& part) {
    const auto sum = sums.lower_bound({part.stack, {}});
    return sum != sums.end() && sum->first.first == part.stack;
  });
  for (const auto& [key, sum] : sums)
    parts.push_back(
        {attribution.of(Kind::inner, key.first), StackTable::shown(key.first), sum.count, sum.bytes, key.second});
}

/// The parts beyond the first `most` keep only their roles.
void keep_largest(std::vector<Part>& parts, std::size_t most) {
  std::sort(parts.begin(), parts.end(), [](const Part& one, const Part& other) {
    return std::tuple(one.bytes, other.stack, other.role) > std::tuple(other.bytes, one.stack, one.role);
  });
  std::map<std::pair<Library, report::Role>, Part> rests;
  for (; parts.size() > most; parts.pop_back()) {
    const Part& part = parts.back();
    if (part.role == report::Role::none) continue;
    Part& rest = rests.try_emplace({part.entry.library, part.role}, Part{part.entry, 0, 0, 0, part.role}).first->second;
    rest.count += part.count;
    rest.bytes += part.bytes;
  }
  for (const auto& [key, rest] : rests) parts.push_back(rest);
}

/// What the driver has given back unseen was its own.
void take_from_driver(Levels& levels, Bytes bytes) {
  levels.for_each([&](report::EntryKind kind, Library, Levels::Amount& amount) {
    if (row_of(kind).group == report::Group::driver) bytes -= pool::take(amount.bytes, bytes);
  });
}

}  // namespace

report::Holdings holdings_of(const Accounts& accounts, const Roles& roles, const Reserves& reserves,
                             const Attribution& attribution, report::Moment moment) {
  constexpr std::size_t most_stacks = 120;
  std::vector<Share> shares;
  std::vector<Part> parts;
  std::vector<Roles::Part> blocks;
  for (const KindRow& row : kinds) {
    if (!is_on_device(row.kind)) continue;
    const pool::Account& account = accounts[index_of(row.kind)];
    const std::size_t first = shares.size();
    const std::lock_guard lock(account.lock);
    if (row.kind == Kind::inner) blocks = roles.parts(moment);
    for (const auto& group : account.sites.groups()) shares.push_back({row.kind, owner_of_group(group.id)});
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
  split_by_role(parts, blocks, attribution);
  if (const auto& [pool, stack, count, bytes] = reserves.unsampled; bytes > 0) {
    parts.push_back(
        {attribution.of(Kind::inner, Owner{pool}), StackTable::shown(stack), count, bytes, reserves.unsampled.role()});
  }
  keep_largest(parts, most_stacks);

  Levels levels(shares, reserves, attribution);
  if (reserves.unexplained < 0) take_from_driver(levels, -reserves.unexplained);
  levels.at(report::EntryKind::unexplained, Library::unknown).bytes = std::max<std::int64_t>(reserves.unexplained, 0);
  report::Holdings holdings{.total_bytes = levels.total()};
  const auto add = [&](report::EntryKind kind, Library library, report::StackId stack, Levels::Amount amount,
                       report::Role role = {}) {
    if (amount.bytes == 0) return;
    holdings.holders.push_back({std::string(row_of(kind).key), std::string(row_of(library).name), stack, amount.count,
                                amount.bytes, std::string(row_of(role).key)});
  };
  for (const Part& part : parts) {
    Levels::Amount& rest = levels.at(*part.entry.kind, part.entry.library);
    add(*part.entry.kind, part.entry.library, part.stack,
        {pool::take(rest.bytes, part.bytes), pool::take(rest.count, part.count)}, part.role);
  }
  levels.for_each([&](report::EntryKind kind, Library library, Levels::Amount rest) { add(kind, library, 0, rest); });
  std::stable_sort(holdings.holders.begin(), holdings.holders.end(),
                   [](const auto& one, const auto& other) { return one.bytes > other.bytes; });
  return holdings;
}

}  // namespace corral
