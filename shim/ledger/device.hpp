// A GPU that this process has used, and what is counted for all its contexts together.
#pragma once

#include "pool/account.hpp"
#include "settings/settings.hpp"
#include "shim/ledger/meter.hpp"

namespace corral {

struct Device {
  Device(const Driver& driver, const settings::Settings& settings, const StackTable& stacks, CUdevice device)
      : ordinal(device), uuid(driver.uuid_of(device)), meter(driver, stacks, accounts, device, uuid) {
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
    for (pool::Account& each : accounts) each.sites.progress = &progress;
  }

  pool::Account& account(Kind kind = Kind::device) { return accounts[index_of(kind)]; }
  pool::Statistics statistics(Kind kind = Kind::device) {
    const std::lock_guard lock(account(kind).lock);
    return account(kind).statistics;
  }

  const int ordinal;
  const std::string uuid;
  std::string pci_id;
  std::string name;
  Bytes total_bytes = 0;
  bool frees_by_stream = false;  ///< Without that, nothing is pooled.
  std::atomic<bool> warned{false};

  alignas(64) pool::Progress progress;  // Every launch writes to it.
  alignas(64) Accounts accounts;
  Meter meter;
};

}  // namespace corral
