// Physical pages, each run of them mapped between unmapped addresses.
//
// Addresses are given out in a ring many times the device's size, so those of a freed block rest for a whole lap.
#pragma once

#include <map>
#include <set>

#include "shim/ledger/device.hpp"

namespace corral {

class Pages {
 public:
  Pages(const Driver& driver, Device& device) : driver_(driver), device_(device), users_{device.ordinal} {}

  /// Reserves the ring. False if the device cannot map memory.
  bool start();

  bool in_ring(Address address) const { return address - ring_ < ring_size_; }

  /// `size` is a whole number of pages. Returns where they are mapped, or 0.
  Address create(Bytes size);

  /// Maps the same pages at new addresses. If that fails it releases them, and returns 0.
  Address move(Address base);

  void release(Address base);

  /// Lets another GPU use all pages, those to come too.
  void grant(CUdevice peer);

  /// Gives back everything. Unlike the driver's own allocations, these would outlive their context.
  void stop();

 private:
  struct Run {
    Bytes size = 0;
    CUmemGenericAllocationHandle handle = 0;
  };

  // These require the lock.
  Address find_addresses(Bytes size);
  Address map(const Run& run);
  CUresult open_to_users(Address base, Bytes size) const;
  void destroy(const Run& run);

  const Driver& driver_;
  Device& device_;
  std::atomic<Address> ring_{0};
  std::atomic<Bytes> ring_size_{0};

  Mutex<> mutex_;
  CUmemAllocationProp properties_{};
  Address next_ = 0;
  std::map<Address, Run> runs_;
  std::set<CUdevice> users_;
};

}  // namespace corral
