#include "shim/ledger/levels.hpp"

#include <algorithm>

#include "pool/demand.hpp"

namespace corral {
namespace {

using pool::take;
using report::EntryKind;

const pool::Account& account_of(const Accounts& accounts, Kind kind) { return accounts[index_of(kind)]; }

Bytes live_bytes(const Accounts& accounts, Kind kind) {
  const pool::Account& account = account_of(accounts, kind);
  const std::lock_guard lock(account.lock);
  if (kind == Kind::device) return account.paged + account.small_pages.slack() + account.overhead;
  if (kind != Kind::array) return account.statistics.requested_bytes.all.current;
  Bytes bytes = 0;
  for (const pool::Sites::Group& group : account.sites.groups()) bytes += group.taken.bytes;
  return bytes;
}

}  // namespace

Bytes kept_alive(const Accounts& accounts, const DriverPools& pools, std::int64_t growth) {
  const std::int64_t bytes = static_cast<std::int64_t>(pools.kept_alive) + growth;
  return bytes > 0 ? std::min<Bytes>(bytes, live_bytes(accounts, Kind::imported)) : 0;
}

Reserves Reserves::of(const Accounts& accounts, const DriverPools& pools, std::int64_t unexplained,
                      Unsampled::Sum unsampled) {
  const pool::Account &chunks = account_of(accounts, Kind::device), &graphs = account_of(accounts, Kind::graph_memory);
  Reserves reserves{.pools = pools, .unexplained = unexplained, .unsampled = unsampled};
  if (pools.for_graphs > Bytes{0}) {
    const std::lock_guard lock(graphs.lock);
    reserves.has_captured = graphs.statistics.allocation.all.allocated > 0;
  }
  const std::lock_guard lock(chunks.lock);
  const pool::Statistics& statistics = chunks.statistics;
  reserves.paged = chunks.paged;
  reserves.idle = statistics.reserved_bytes.all.current - statistics.allocated_bytes.all.current -
                  statistics.inactive_split_bytes.all.current;
  reserves.page_slack = chunks.small_pages.slack();
  reserves.guard = std::max<std::int64_t>(chunks.overhead, 0);
  return reserves;
}

std::vector<Share> shares_of(const Accounts& accounts) {
  std::vector<Share> shares;
  for (const KindRow& row : kinds) {
    const pool::Account& account = account_of(accounts, row.kind);
    const std::lock_guard lock(account.lock);
    for (const pool::Sites::Group& group : account.sites.groups())
      shares.push_back({row.kind, owner_of_group(group.id), group.count, group.taken});
  }
  return shares;
}

// A pool that was destroyed cannot be asked, though its blocks live on. A graph's block has no memory until it runs.
Bytes known_bytes(const Accounts& accounts, const DriverPools& pools) {
  return live_bytes(accounts, Kind::device) + live_bytes(accounts, Kind::array) + live_bytes(accounts, Kind::physical) +
         std::max(live_bytes(accounts, Kind::stream_ordered), pools.for_streams.value_or(0)) +
         pools.for_graphs.value_or(live_bytes(accounts, Kind::graph_memory)) + pools.kept_alive;
}

Levels::Levels(std::span<const Share> shares, const Reserves& reserves, const Attribution& attribution) {
  std::array<Bytes, kinds.size()> live{};
  std::array<Bytes, most_libraries> for_graphs{};
  Bytes left_for_graphs = reserves.pools.for_graphs.value_or(SIZE_MAX);
  for (const Share& share : shares) {
    const Attribution::Entry entry = attribution.of(share.kind, share.owner);
    if (!entry.kind) continue;
    const Bytes bytes = share.kind == Kind::graph_memory ? take(left_for_graphs, share.taken.bytes)
                        : is_on_device(share.kind)       ? share.taken.bytes
                                                         : 0;
    Amount& amount = at(*entry.kind, entry.library);
    amount.bytes += bytes;
    amount.count += share.count;
    live[index_of(share.kind)] += bytes;
    if (share.kind == Kind::inner && entry.is_for_graphs) for_graphs[static_cast<std::size_t>(entry.library)] += bytes;
    if (entry.is_cache && !entry.holds_blocks) unseen[static_cast<std::size_t>(entry.library)] = true;
  }
  Amount& blocks = at(Attribution::block_kind(reserves.unsampled.pool), reserves.unsampled.pool);
  blocks.bytes += reserves.unsampled.bytes;
  blocks.count += reserves.unsampled.count;

  const auto beyond = [&](Kind kind, Bytes held) { return less(held, live[index_of(kind)]); };
  Bytes unused = beyond(Kind::device, reserves.paged);
  at(EntryKind::pool_idle, Library::corral).bytes = take(unused, reserves.idle);
  at(EntryKind::pool_waste, Library::corral).bytes = unused;
  at(EntryKind::page_slack, Library::cuda).bytes = reserves.page_slack;
  at(EntryKind::kept_alive, Library::cuda).bytes = reserves.pools.kept_alive;
  at(EntryKind::guard, Library::corral).bytes = reserves.guard;
  at(EntryKind::stream_ordered_cache, Library::cuda).bytes =
      beyond(Kind::stream_ordered, reserves.pools.for_streams.value_or(0));
  // Allocation nodes that were added to a graph by hand have no site.
  at(reserves.has_captured ? EntryKind::stream_ordered_cache : EntryKind::graph, Library::cuda).bytes +=
      beyond(Kind::graph_memory, reserves.pools.for_graphs.value_or(0));
  for (std::size_t index = 0; index < most_libraries; ++index) {
    if (attribution.hears_from(Library(index))) take_blocks_out(Library(index), for_graphs[index]);
  }
}

Levels Levels::live_at(Bytes pool::Range::*end, std::vector<Share> shares, const Reserves& reserves,
                       const Attribution& attribution) {
  for (Share& share : shares) share.taken.bytes = share.taken.range.*end;
  Levels levels(shares, reserves, attribution);
  levels.for_each([](EntryKind kind, Library, Amount& amount) {
    if (row_of(kind).group > report::Group::allocations) amount = {};
  });
  return levels;
}

// They lie in the pool's own memory, which without stacks cannot be told from other allocations.
void Levels::take_blocks_out(Library pool, Bytes for_graphs) {
  Bytes& blocks = at(Attribution::block_kind(pool), pool).bytes;
  Bytes found = take(at(EntryKind::graph_pool, pool).bytes, for_graphs);
  for (const EntryKind kind : {Attribution::cache_kind(pool), EntryKind::graph_pool})
    found += take(at(kind, pool).bytes, blocks - found);
  for (const EntryKind kind : {EntryKind::malloc, EntryKind::physical, EntryKind::stream_ordered}) {
    found += take(at(kind, Library::unknown).bytes, blocks - found);
  }
  blocks = found;
}

Bytes Levels::in_blocks() const {
  Bytes bytes = 0;
  for (const EntryKind kind : {EntryKind::tensor, EntryKind::block}) {
    for (const Amount& amount : amounts_[static_cast<std::size_t>(kind)]) bytes += amount.bytes;
  }
  return bytes;
}

Bytes Levels::total() const {
  Bytes bytes = 0;
  for (const auto& of_kind : amounts_) {
    for (const Amount& amount : of_kind) bytes += amount.bytes;
  }
  return bytes;
}

void Levels::keep_highest(const Levels& other) {
  for (std::size_t kind = 0; kind < amounts_.size(); ++kind) {
    for (std::size_t library = 0; library < amounts_[kind].size(); ++library) {
      Bytes& bytes = amounts_[kind][library].bytes;
      bytes = std::max(bytes, other.amounts_[kind][library].bytes);
    }
  }
}

}  // namespace corral
