// A GPU that this process has had a context on, and what is counted for all its contexts together.
#pragma once

#include "pool/account.hpp"
#include "settings/settings.hpp"
#include "shim/driver/driver.hpp"
#include "shim/ledger/kinds.hpp"
#include "shim/ledger/peak_holders.hpp"

namespace corral {

struct Device {
  Device(const Driver& driver, const settings::Settings& settings, CUdevice device);

  pool::Account& account(Kind kind = Kind::device) { return accounts[index_of(kind)]; }
  pool::Statistics statistics(Kind kind = Kind::device);

  /// The device's own memory that the program and the pools are known to hold.
  Bytes known_bytes();

  const int ordinal;
  const std::string uuid;
  std::string pci_id;
  std::string name;
  Bytes total_bytes = 0;
  bool frees_by_stream = false;  ///< Without that, nothing is pooled.
  std::atomic<bool> warned{false};

  std::array<pool::Account, kinds.size()> accounts;
  PeakHolders peak_holders;
};

}  // namespace corral
