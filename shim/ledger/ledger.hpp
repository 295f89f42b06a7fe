// The record of every allocation and handle. Each begins and ends in one event, which its device's account counts
// (statistics and call sites; for the heaps, the timeline and recent calls too).
#pragma once

#include <deque>
#include <map>

#include "base/address_table.hpp"
#include "shim/ledger/device.hpp"
#include "shim/ledger/first_sight.hpp"
#include "shim/ledger/mappings.hpp"

namespace corral {

/// One that the driver, or a library's pool, serves itself. Those of corral's heaps are their blocks.
struct Allocation {
  Kind kind;
  Device* device;
  int context;  ///< The id of the one that it was made in.
  pool::Event event;
  CUmemoryPool pool = nullptr;  ///< Of a stream-ordered one, if it is known.
};

/// Stands for the address of a block inside a pool. One pool may lie in another's block, and begin where that does.
constexpr Address inner_key(Library pool, Address address) {
  return address ^ Address { static_cast<std::uint8_t>(pool) } << 56;
}

class Ledger {
 public:
  Ledger(const Driver& driver, const settings::Settings& settings, const StackTable& stacks)
      : driver_(driver), settings_(settings), stacks_(stacks) {}

  Device& device(CUdevice ordinal);
  /// Null for an ordinal that the driver does not have.
  Device* device_if_any(CUdevice ordinal);
  std::vector<Device*> devices();

  /// Counts and keeps it.
  void add(const Allocation& allocation, Intent intent = {}, Passage passage = {});
  /// Counts its end. Take it before the driver frees it, and add it again if that fails: another thread may be given
  /// the same address. `collection` numbers the round of the garbage collector that frees it, if one does.
  std::optional<Allocation> take(Kind kind, Address address, std::uint64_t collection = 0, Passage passage = {});
  std::optional<Allocation> find(Kind kind, Address address);
  /// The one that contains `address`. Unless it begins there, all of the kind are searched.
  std::optional<Allocation> around(Kind kind, Address address);
  void retag(const Allocation& allocation, report::StackId stack);
  /// Of a kind that has no pools.
  std::vector<pool::Event> live(Kind kind, const Device& device);
  void forget_context(int context);

  /// The size and role of each inner block, by its address.
  std::map<Address, std::pair<Bytes, report::Role>> roles_in(const Device& device);

  /// Returns an inner block's role afterwards. Nothing is learnt without `news`, nor of a block from another `stack`.
  report::Role learn(Address key, std::optional<News> news, report::StackId stack, Passage passage);
  /// Ends a thread's passage, and returns its next.
  Passage turn(Passage from, Pass to);
  void note_backward(bool begins);
  void end_all_passes();

  /// The stacks of sites that hold nothing anywhere, nor did at a peak. Those that never asked for much come first.
  std::vector<report::StackId> dead_sites();

  Mappings mappings;
  FirstSight first_sight;

 private:
  struct Entry {
    Address address = 0;
    Entry* next = nullptr;
    Allocation allocation{};  // Without a device while it is spare.
    Roles::Block block;
  };
  struct Table {
    [[gnu::noinline]] Entry& add_entry() { return storage.emplace_back(); }
    Allocation remove(Entry& entry, Passage passage = {});

    AddressTable<Entry> live;
    std::deque<Entry> storage;
    Entry* spare = nullptr;
  };
  static std::size_t table_of(Kind kind) { return index_of(row_of(kind).freed_as); }

  const Driver& driver_;
  const settings::Settings& settings_;
  const StackTable& stacks_;
  Mutex<> devices_mutex_;
  std::map<int, Device> devices_;
  TableLocks locks_;
  std::array<Table, kinds.size()> tables_;

  // These are under the inner blocks' lock.
  std::vector<Roles*> roles_;  // Of each device.
  std::uint32_t passages_ = 0;
  int backward_passes_ = 0;  // Under way.
};

}  // namespace corral
