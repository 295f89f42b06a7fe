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
  for (const pool::Site& site : account.sites.all()) bytes += site.paged_bytes;
  return bytes;
}

}  // namespace

// NVML leaves managed memory out of a process's figure, even while it lies on the device.
Bytes bytes_on_device(Kind kind, const pool::Site& site) {
  return row_of(kind).entry == EntryKind::managed      ? 0
         : kind == Kind::device || kind == Kind::array ? site.paged_bytes
                                                       : site.bytes;
}

// A pool that was destroyed cannot be asked, though its blocks live on. A graph's block has no memory until it runs.
Bytes known_bytes(const Accounts& accounts, const DriverPools& pools) {
  return live_bytes(accounts, Kind::device) + live_bytes(accounts, Kind::array) + live_bytes(accounts, Kind::physical) +
         std::max(live_bytes(accounts, Kind::stream_ordered), pools.for_streams.value_or(0)) +
         pools.for_graphs.value_or(live_bytes(accounts, Kind::graph_memory));
}

Levels::Levels(const Accounts& accounts, const DriverPools& pools, const Charges& charges,
               const Attribution& attribution) {
  for (const KindRow& row : kinds) {
    if (!row.entry) continue;
    const pool::Account& account = account_of(accounts, row.kind);
    const std::lock_guard lock(account.lock);
    Bytes left = row.kind == Kind::graph_memory ? pools.for_graphs.value_or(SIZE_MAX) : SIZE_MAX;
    Bytes live = 0;
    for (const pool::Site& site : account.sites.all()) {
      const Attribution::Entry entry = attribution.of(row.kind, site.stack);
      Amount& amount = at(*entry.kind, entry.library);
      const Bytes bytes = take(left, bytes_on_device(row.kind, site));
      amount.bytes += bytes;
      amount.count += site.count;
      live += bytes;
      if (entry.is_cache && !entry.holds_blocks) unseen[static_cast<std::size_t>(entry.library)] = true;
    }

    if (row.kind == Kind::device) {
      const pool::Statistics& statistics = account.statistics;
      Bytes unused = account.paged - live;
      at(EntryKind::pool_idle, Library::corral).bytes =
          take(unused, statistics.reserved_bytes.all.current - statistics.allocated_bytes.all.current -
                           statistics.inactive_split_bytes.all.current);
      at(EntryKind::pool_waste, Library::corral).bytes = unused;
      at(EntryKind::page_slack, Library::cuda).bytes = account.small_pages.slack();
      at(EntryKind::guard, Library::corral).bytes = std::max<std::int64_t>(account.overhead, 0);
    } else if (row.kind == Kind::stream_ordered || row.kind == Kind::graph_memory) {
      const bool of_graphs = row.kind == Kind::graph_memory;
      // Allocation nodes that were added to a graph by hand have no site.
      const bool by_hand = of_graphs && account.statistics.allocation.all.allocated == 0;
      at(by_hand ? EntryKind::graph : EntryKind::stream_ordered_cache, Library::cuda).bytes +=
          std::max((of_graphs ? pools.for_graphs : pools.for_streams).value_or(0), live) - live;
    }
  }
  for (std::size_t index = 0; index < most_libraries; ++index) {
    if (attribution.hears_from(Library(index))) take_blocks_out(Library(index));
  }
  for (const auto& [charge, bytes] : charges)
    at(charge.kind, attribution.of(Kind::context, charge.stack).library).bytes += bytes;
}

Levels Levels::at_own_peaks(const Accounts& accounts, const Attribution& attribution) {
  Levels levels;
  for (const Kind kind : {Kind::device, Kind::stream_ordered, Kind::inner}) {
    const pool::Account& account = account_of(accounts, kind);
    const std::lock_guard lock(account.lock);
    for (const pool::Site& site : account.sites.all()) {
      const Attribution::Entry entry = attribution.of(kind, site.stack);
      const bool may_hold_blocks = entry.is_cache || (kind == Kind::device && entry.library == Library::unknown);
      if (!may_hold_blocks || !attribution.hears_from_any())
        levels.at(*entry.kind, entry.library).bytes += account.sites.with_peak(site).bytes_at_peak;
    }
  }
  return levels;
}

// They lie in the pool's own memory, which without stacks cannot be told from other allocations.
void Levels::take_blocks_out(Library pool) {
  Bytes& blocks = at(Attribution::block_kind(pool), pool).bytes;
  Bytes found = take(at(Attribution::cache_kind(pool), pool).bytes, blocks);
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
