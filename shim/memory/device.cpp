#include "shim/memory/device.hpp"

namespace corral {

Device::Device(const Driver& driver, CUdevice device) : ordinal(device), uuid(driver.uuid_of(device)) {
  std::array<char, 256> text{};
  const int room = static_cast<int>(text.size()) - 1;
  if (driver.device_name(text.data(), room, device) == CUDA_SUCCESS) name = text.data();
  if (driver.device_pci_id(text.data(), room, device) == CUDA_SUCCESS) pci_id = text.data();
  driver.device_memory(&total_bytes, device);
  int supported = 0;
  driver.device_attribute(&supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device);
  frees_by_stream = supported != 0;
}

}  // namespace corral
