#include "shim/ledger/device.hpp"

namespace corral {

Device::Device(const Driver& driver, const settings::Settings& settings, CUdevice device)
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

pool::Statistics Device::statistics(Kind kind) {
  const std::lock_guard lock(account(kind).lock);
  return account(kind).statistics;
}

Bytes Device::known_bytes() {
  Bytes bytes = statistics().reserved_bytes.all.current;
  for (const KindRow& row : kinds) {
    if (row.name != nullptr && row.on_device) bytes += statistics(row.kind).requested_bytes.all.current;
  }
  return bytes;
}

}  // namespace corral
