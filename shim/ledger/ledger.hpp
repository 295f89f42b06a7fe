// The record of every allocation and handle. Each begins and ends in one event, which its device's account counts
// (statistics and call sites; for the pools, the timeline and recent calls) and the ledger passes on to the trace.
#pragma once

#include <deque>
#include <map>

#include "base/address_table.hpp"
#include "shim/ledger/address_map.hpp"
#include "shim/ledger/first_sight.hpp"
#include "shim/ledger/mappings.hpp"
#include "shim/ledger/trace.hpp"

namespace corral {

/// One that the driver, or PyTorch, serves itself. Those of the pools are their blocks.
struct Allocation {
  Kind kind;
  Device* device;
  int context;  ///< The id of the one that it was made in.
  pool::Event event;
  CUmemoryPool pool = nullptr;  ///< Of a stream-ordered one, if it is known.
};

class Ledger {
 public:
  Ledger(const Driver& driver, const settings::Settings& settings, const StackTable& stacks, Trace& trace,
         const AddressMap& addresses)
      : wants_events(trace.wanted()),
        driver_(driver),
        settings_(settings),
        stacks_(stacks),
        trace_(trace),
        addresses_(addresses) {}

  Device& device(CUdevice ordinal);
  /// Null for an ordinal that the driver does not have.
  Device* device_if_any(CUdevice ordinal);
  std::vector<Device*> devices();

  /// For an event that has been counted: a pool does that under the lock that it has anyway. A free must come here
  /// before its address can be given out again.
  void publish(Device& device, ApiCall call, const pool::Event& event);

  /// Counts and keeps it.
  void add(const Allocation& allocation);
  /// Counts its end. Take it before the driver frees it, and add it again if that fails: another thread may be given
  /// the same address.
  std::optional<Allocation> take(Kind kind, Address address);
  /// 0 if there is none of that kind.
  Bytes size_of(Kind kind, Address address);
  /// Of a kind that has no pools.
  std::vector<pool::Event> live(Kind kind, const Device& device);
  void forget_context(int context);

  /// Who has a device's live blocks. `visit` is shown each chunk on the way.
  std::vector<report::Holder> holders(const Device& device,
                                      const std::function<void(const pool::ChunkView&)>& visit) const;

  const bool wants_events;  ///< Whether `publish` has anything to do.
  Mappings mappings;
  FirstSight first_sight;

 private:
  struct Entry {
    Address address = 0;
    Entry* next = nullptr;
    Allocation allocation{};  // Without a device while it is spare.
  };
  struct Table {
    [[gnu::noinline]] Entry& add_entry() { return storage.emplace_back(); }
    Allocation remove(Entry& entry);

    AddressTable<Entry> live;
    std::deque<Entry> storage;
    Entry* spare = nullptr;
  };
  static std::size_t table_of(Kind kind) { return index_of(row_of(kind).freed_as); }

  const Driver& driver_;
  const settings::Settings& settings_;
  const StackTable& stacks_;
  Trace& trace_;
  const AddressMap& addresses_;
  Mutex<> devices_mutex_;
  std::map<int, Device> devices_;
  TableLocks locks_;
  std::array<Table, kinds.size()> tables_;
};

}  // namespace corral
