#include "shim/driver/driver.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/no_cancel.hpp"
#include "host/memory.hpp"

namespace corral {
namespace {

/// With the latest version of each that corral knows.
constexpr std::array<std::pair<const char*, int>, 12> must_be_hooked{{
    {"cuMemFree", 3020},
    {"cuMemFreeAsync", 11020},
    {"cuMemFreeHost", 2000},
    {"cuIpcGetMemHandle", 4010},
    {"cuCtxDestroy", 4000},
    {"cuCtxDetach", 2000},
    {"cuDevicePrimaryCtxReset", 11000},
    {"cuDevicePrimaryCtxRelease", 11000},
    {"cuStreamBeginCapture", 10010},
    {"cuStreamBeginCaptureToGraph", 12030},
    {"cuStreamBeginCaptureToCig", 13020},
    {"cuStreamBeginRecaptureToGraph", 13030},
}};

}  // namespace

bool needs_hook(std::string_view name) {
  return std::any_of(must_be_hooked.begin(), must_be_hooked.end(), [&](const auto& row) { return name == row.first; });
}

int Driver::version() const {
  int version = 0;
  get_version(&version);
  return version;
}

CUcontext Driver::current() const {
  CUcontext context = nullptr;
  get_current(&context);
  return context;
}

bool Driver::has(CUdevice device, CUdevice_attribute attribute) const {
  int value = 0;
  return device_attribute(&value, attribute, device) == CUDA_SUCCESS && value != 0;
}

std::optional<DeviceMemory> Driver::memory(bool is_integrated) const {
  DeviceMemory memory;
  if (mem_info(&memory.unused, &memory.total) != CUDA_SUCCESS) return std::nullopt;
  memory.available = memory.unused;
  if (!is_integrated) return memory;
  const NoCancel no_cancel;
  memory.available = std::clamp(host::memory_available().value_or(0), memory.unused, memory.total);
  return memory;
}

CUresult Driver::health() const {
  std::size_t free = 0, total = 0;
  return mem_info(&free, &total);
}

std::string Driver::uuid_of(CUdevice device) const {
  CUuuid uuid{};
  if (device_uuid(&uuid, device) != CUDA_SUCCESS) return "";
  // An instance's name is as "NVIDIA H100 80GB HBM3 MIG 1g.10gb".
  std::array<char, 256> name{};
  device_name(name.data(), name.size() - 1, device);
  std::string text = std::string_view(name.data()).find(" MIG ") != std::string_view::npos ? "MIG" : "GPU";
  for (int index = 0; index < 16; ++index) {
    const bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", uuid.bytes[index] & 0xFF);
  }
  return text;
}

std::optional<std::string> Driver::obstacle_to_pooling() const {
  const int newest = version();
  if (newest < 12050) return "the driver is older than CUDA 12.5";
  const auto variant = [&](const char* name, int version) {
    void* function = nullptr;
    get_proc_address(name, &function, std::min(version, newest), CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    return function;
  };
  for (const auto& [name, version] : must_be_hooked) {
    if (variant(name, newest) != variant(name, version)) {
      return fmt::format("the driver has a variant of {} that this corral does not know", name);
    }
  }
  return std::nullopt;
}

CurrentContext::CurrentContext(const Driver& driver, CUcontext context) : driver_(driver) {
  pushed_ = driver.current() != context && driver.push_current(context) == CUDA_SUCCESS;
}

CurrentContext::~CurrentContext() {
  CUcontext popped = nullptr;
  if (pushed_) driver_.pop_current(&popped);
}

bool is_sticky(CUresult error) {
  return error == CUDA_ERROR_ILLEGAL_ADDRESS || error == CUDA_ERROR_LAUNCH_TIMEOUT || error == CUDA_ERROR_ASSERT ||
         error == CUDA_ERROR_ECC_UNCORRECTABLE || error == CUDA_ERROR_TENSOR_MEMORY_LEAK ||
         error == CUDA_ERROR_CONTAINED || error == CUDA_ERROR_MPS_CLIENT_TERMINATED ||
         error == CUDA_ERROR_EXTERNAL_DEVICE ||
         (error >= CUDA_ERROR_HARDWARE_STACK_ERROR && error <= CUDA_ERROR_LAUNCH_FAILED);
}

}  // namespace corral
