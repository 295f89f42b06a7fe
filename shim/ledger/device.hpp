// A GPU that this process has had a context on, and what is counted for all its contexts together.
#pragma once

#include "pool/account.hpp"
#include "settings/settings.hpp"
#include "shim/driver/driver.hpp"
#include "shim/ledger/kinds.hpp"
#include "shim/ledger/peak_holders.hpp"

namespace corral {

struct Device {
  Device(const Driver& driver, const settings::Settings& settings, CUdevice device)
      : ordinal(device), uuid(driver.uuid_of(device)) {
    std::array<char, 256> text{};
    const int room = static_cast<int>(text.size()) - 1;
    if (driver.device_name(text.data(), room, device) == CUDA_SUCCESS) name = text.data();
    if (driver.device_pci_id(text.data(), room, device) == CUDA_SUCCESS) pci_id = text.data();
    driver.device_memory(&total_bytes, device);
    int supported = 0;
    driver.device_attribute(&supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device);
    frees_by_stream = supported != 0;
    settings.bound(account(), total_bytes);
    account(Kind::pooled_pinned).max_waste = account().max_waste;
  }

  pool::Account& account(Kind kind = Kind::device) { return accounts[index_of(kind)]; }
  pool::Statistics statistics(Kind kind = Kind::device) {
    const std::lock_guard lock(account(kind).lock);
    return account(kind).statistics;
  }

  /// The device's own memory that the program and the pools are known to hold.
  Bytes known_bytes() {
    Bytes bytes = statistics().reserved_bytes.all.current;
    for (const KindRow& row : kinds) {
      if (row.name != nullptr && row.on_device) bytes += statistics(row.kind).requested_bytes.all.current;
    }
    return bytes;
  }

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
