// A GPU that this process has had a context on, and what is counted for all its contexts together.
#pragma once

#include "pool/account.hpp"
#include "shim/driver.hpp"
#include "shim/memory/peak_holders.hpp"

namespace corral {

struct Device {
  Device(const Driver& driver, CUdevice device);

  const int ordinal;
  const std::string uuid;
  std::string pci_id;
  std::string name;
  Bytes total_bytes = 0;
  bool frees_by_stream = false;  ///< Without that, nothing is pooled.

  pool::Account account;
  pool::Account pinned_account;
  PeakHolders peak_holders;
};

}  // namespace corral
