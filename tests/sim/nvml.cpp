// The simulated NVML: lists this process on each physical GPU where the simulated driver has a context.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

#include "tests/sim/machine.hpp"
#include "tests/sim/private_table.hpp"

namespace sim::nvml {

enum Status { success = 0, uninitialized = 1, invalid_argument = 2, not_found = 6, insufficient_size = 7 };

/// A physical GPU's index plus one, so that no handle is null.
using Device = std::uintptr_t;

struct ProcessInfo {
  unsigned pid;
  unsigned long long used_bytes;
};

namespace {

constexpr std::size_t graphics_bytes = 64 * mebibyte;

std::atomic<int> users;

int gpu_of(Device device) { return static_cast<int>(device - 1); }

Status check(Device device, const void* result) {
  if (users == 0) return uninitialized;
  return result && device >= 1 && device <= static_cast<Device>(gpu_count()) ? success : invalid_argument;
}

/// Never loads the driver: a process that has not done so holds nothing. Once found, it is not looked for again, since
/// a sanitizer walks the modules in each dlopen, and a fork meanwhile would leave the child's loader locked.
std::size_t compute_bytes(int gpu) {
  static std::atomic<void*> driver{nullptr};
  if (!driver) driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (!driver) return 0;
  const auto get_table = reinterpret_cast<decltype(&cuGetExportTable)>(dlsym(driver, "cuGetExportTable"));
  const void* table = nullptr;
  const bool found = get_table && get_table(&table, &private_table_id) == CUDA_SUCCESS;
  return found ? static_cast<const PrivateTable*>(table)->used_bytes(gpu) : 0;
}

Status list(std::size_t own_bytes, std::size_t neighbours_bytes, unsigned& count, ProcessInfo* processes) {
  std::vector<ProcessInfo> listed;
  if (neighbours_bytes > 0) listed.push_back({1, neighbours_bytes});
  if (own_bytes > 0)
    listed.push_back({static_cast<unsigned>(getpid() + setting("CUDA_SIM_NVML_PID_OFFSET", 0)), own_bytes});
  const unsigned room = processes ? count : 0;
  count = listed.size();
  if (room < count) return insufficient_size;
  std::copy(listed.begin(), listed.end(), processes);
  return success;
}

}  // namespace

extern "C" {

Status nvmlInit_v2() {
  if (setting("CUDA_SIM_NVML", 1) == 0) return uninitialized;
  if (Dl_info self{}; dladdr(&users, &self) == 0) return uninitialized;  // It needs the loader's lock, as NVML does.
  if (setting("CUDA_SIM_NVML", 1) == 2) std::puts("nvml: opened");
  ++users;
  return success;
}

Status nvmlShutdown() {
  if (users == 0) return uninitialized;
  --users;
  return success;
}

Status nvmlDeviceGetCount_v2(unsigned* count) {
  if (users == 0) return uninitialized;
  if (!count) return invalid_argument;
  *count = gpu_count();
  return success;
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  if (const Status status = check(Device{index} + 1, device)) return status;
  *device = Device{index} + 1;
  return success;
}

Status nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  if (users == 0) return uninitialized;
  if (!uuid || !device) return invalid_argument;
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    if (gpu_uuid_text(gpu) != uuid) continue;
    *device = gpu + 1;
    return success;
  }
  return not_found;
}

Status nvmlDeviceGetUUID(Device device, char* uuid, unsigned length) {
  if (const Status status = check(device, uuid)) return status;
  const std::string text = gpu_uuid_text(gpu_of(device));
  if (length <= text.size()) return insufficient_size;
  std::memcpy(uuid, text.c_str(), text.size() + 1);
  return success;
}

Status nvmlDeviceGetComputeRunningProcesses(Device device, unsigned* count, ProcessInfo* processes) {
  if (const Status status = check(device, count)) return status;
  return list(compute_bytes(gpu_of(device)), neighbours_memory(), *count, processes);
}

Status nvmlDeviceGetGraphicsRunningProcesses(Device device, unsigned* count, ProcessInfo* processes) {
  if (const Status status = check(device, count)) return status;
  return list(setting("CUDA_SIM_FOREIGN", -1) == gpu_of(device) ? graphics_bytes : 0, 0, *count, processes);
}

}  // extern "C"
}  // namespace sim::nvml
