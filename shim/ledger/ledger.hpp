// The record of every allocation and handle. Each begins and ends in one event, which its device's account counts
// (statistics; for the pools, the timeline and recent calls) and the ledger passes on (trace, holders at the peak).
#pragma once

#include <map>
#include <unordered_map>

#include "shim/ledger/address_map.hpp"
#include "shim/ledger/trace.hpp"

namespace corral {

/// One that the driver serves itself. Those of the pools are their blocks.
struct Allocation {
  Kind kind;
  Device* device;
  int context;  ///< The id of the one that it was made in.
  pool::Event event;
};

class Ledger {
 public:
  Ledger(const Driver& driver, const settings::Settings& settings, Trace& trace, const AddressMap& addresses)
      : wants_events(trace.wanted() || settings.stacks == settings::StackMode::all),
        driver_(driver),
        settings_(settings),
        trace_(trace),
        addresses_(addresses) {}

  Device& device(CUdevice ordinal);
  std::vector<Device*> devices();

  /// For an event that has been counted: a pool does that under the lock that it has anyway. A free must come here
  /// before its address can be given out again.
  void publish(Kind kind, Device& device, ApiCall call, const pool::Event& event);

  /// Counts and keeps it.
  void add(const Allocation& allocation);

  /// Counts its end. Take it before the driver frees it, and add it again if that fails: another thread may be given
  /// the same address.
  std::optional<Allocation> take(Kind kind, Address address);

  void forget_context(int context);

  /// Who has the live allocations of a kind. For a kind that lives in pools, `visit` is shown each chunk on the way.
  std::vector<report::Holder> holders(Kind kind, const Device& device,
                                      const std::function<void(const pool::ChunkView&)>& visit = {}) const;

  const bool wants_events;  ///< Whether `publish` has anything to do.

 private:
  struct Table {
    mutable Mutex<> mutex;
    std::unordered_map<Address, Allocation> live;
  };

  Table& table_for(Kind kind) { return tables_[index_of(row_of(kind).freed_as)]; }

  const Driver& driver_;
  const settings::Settings& settings_;
  Trace& trace_;
  const AddressMap& addresses_;
  Mutex<> devices_mutex_;
  std::map<int, Device> devices_;
  std::array<Table, kinds.size()> tables_;
};

}  // namespace corral
