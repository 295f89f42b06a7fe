#include "shim/ledger/levels.hpp"

#include <algorithm>

namespace corral {
namespace {

using report::EntryKind;
using report::Library;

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

/// Takes up to `most` out of `from`, and returns how much.
Bytes take(Bytes& from, Bytes most) {
  const Bytes taken = std::min(from, most);
  from -= taken;
  return taken;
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

bool sees_tensors(const Accounts& accounts) {
  const pool::Account& account = account_of(accounts, Kind::tensor);
  const std::lock_guard lock(account.lock);
  return account.statistics.allocation.all.allocated > 0;
}

// With its cache off, or with the driver's pool for one, PyTorch makes an allocation for each tensor.
EntryKind entry_kind_of(const KindRow& row, Owner owner, bool with_tensors) {
  const bool may_be_tensor = row.kind == Kind::device || row.kind == Kind::stream_ordered;
  if (owner.library != Library::pytorch) return *row.entry;
  if (owner.is_cache) return with_tensors ? EntryKind::framework_cache : *row.entry;
  return may_be_tensor && !with_tensors ? EntryKind::tensor : *row.entry;
}

Levels::Levels(const Accounts& accounts, const DriverPools& pools, const Charges& charges, const StackTable& stacks) {
  const bool with_tensors = sees_tensors(accounts);
  for (const KindRow& row : kinds) {
    if (!row.entry) continue;
    const pool::Account& account = account_of(accounts, row.kind);
    const std::lock_guard lock(account.lock);
    Bytes left = row.kind == Kind::graph_memory ? pools.for_graphs.value_or(SIZE_MAX) : SIZE_MAX;
    Bytes live = 0;
    for (const pool::Site& site : account.sites.all()) {
      const Owner owner = stacks.owner_of(site.stack);
      const Library library = row.kind == Kind::tensor ? Library::pytorch : owner.library;
      Amount& amount = at(entry_kind_of(row, owner, with_tensors), library);
      const Bytes bytes = take(left, bytes_on_device(row.kind, site));
      amount.bytes += bytes;
      amount.count += site.count;
      live += bytes;
      if (owner.is_cache && !(with_tensors && library == Library::pytorch))
        unseen[static_cast<std::size_t>(library)] = true;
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
  if (with_tensors) take_tensors_out();
  for (const auto& [charge, bytes] : charges) at(charge.kind, stacks.owner_of(charge.stack).library).bytes += bytes;
}

Levels Levels::at_own_peaks(const Accounts& accounts, const StackTable& stacks) {
  const bool with_tensors = sees_tensors(accounts);
  Levels levels;
  for (const Kind kind : {Kind::device, Kind::stream_ordered, Kind::tensor}) {
    const pool::Account& account = account_of(accounts, kind);
    const std::lock_guard lock(account.lock);
    for (const pool::Site& site : account.sites.all()) {
      const Owner owner = kind == Kind::tensor ? Owner{Library::pytorch} : stacks.owner_of(site.stack);
      if (with_tensors && kind == Kind::device && (owner.is_cache || owner.library == Library::unknown)) continue;
      levels.at(entry_kind_of(row_of(kind), owner, with_tensors), owner.library).bytes +=
          account.sites.with_peak(site).bytes_at_peak;
    }
  }
  return levels;
}

// They lie in PyTorch's segments, which without stacks cannot be told from other allocations.
void Levels::take_tensors_out() {
  Bytes& tensors = at(EntryKind::tensor, Library::pytorch).bytes;
  Bytes found = take(at(EntryKind::framework_cache, Library::pytorch).bytes, tensors);
  for (const EntryKind kind : {EntryKind::malloc, EntryKind::physical}) {
    found += take(at(kind, Library::unknown).bytes, tensors - found);
  }
  tensors = found;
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
