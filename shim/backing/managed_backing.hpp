// Chunks of managed memory. They may take the host's memory, and their release waits for the GPU.
#pragma once

#include <map>

#include "shim/backing/backing.hpp"
#include "shim/backing/host_room.hpp"

namespace corral {

/// Attached globally. A chunk is one block, so the driver's checks of a range hold as they are.
class ManagedBacking final : public DeviceBacking {
 public:
  using DeviceBacking::DeviceBacking;

  Bytes room() override;
  Bytes most_idle(Bytes room) const override { return most_idle_on_host(room); }
  bool is_used_by(const Context& /*other*/) const override { return true; }

  void forget_context() override;

  // What the program does to a pooled block, which its next owner must not inherit.
  enum Change : std::uint8_t { advised = 1, attached = 2, flagged = 4 };
  void note_change(Address block, Change change);
  void note_prefetch(Address block, Address start, Bytes size);
  bool renew(Address block, Bytes size) override;

  /// No call makes the driver forget a prefetch. This says whether its answer for a range may be an earlier owner's.
  bool has_stale_prefetch(Address block, Address start, Bytes size) const;

 private:
  struct History {
    unsigned changes = 0;
    bool prefetched_before = false;
    std::map<Address, Address> prefetched;  ///< By this owner, in whole pages: from start to end, and never touching.
  };

  CUresult allocate(Address& address, Bytes size, bool direct, pool::Tag asker) override;
  void free_chunks(const pool::Release& idle) override;
  bool withdraw_advice(Address block, Bytes size) const;

  mutable Mutex<> mutex_;
  std::map<Address, History> histories_;
};

}  // namespace corral
