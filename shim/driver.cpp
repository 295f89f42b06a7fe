#include "shim/driver.hpp"

#include <fmt/format.h>

#include "shim/door/loader.hpp"
#include "shim/door/slots.hpp"

namespace corral {

void* find_driver_call(const char* symbol) { return door::next_definition(symbol); }

int Driver::version() const {
  int version = 0;
  get_version(&version);
  return version;
}

std::string Driver::uuid_of(CUdevice device) const {
  CUuuid uuid{};
  if (device_uuid(&uuid, device) != CUDA_SUCCESS) return "";
  std::string text = "GPU";
  for (int index = 0; index < 16; ++index) {
    const bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", uuid.bytes[index] & 0xFF);
  }
  return text;
}

std::optional<std::string> Driver::obstacle_to_pooling() const {
  const int newest = version();
  if (newest < 12050) return "the driver is older than CUDA 12.5";
  // A call of one of these that missed its hook would free, export or lose a whole chunk, or lose a capture.
  for (const char* name : {"cuMemFree", "cuMemFreeAsync", "cuMemFreeHost", "cuIpcGetMemHandle", "cuIpcOpenMemHandle",
                           "cuIpcCloseMemHandle", "cuCtxDestroy", "cuDevicePrimaryCtxReset",
                           "cuDevicePrimaryCtxRelease", "cuStreamBeginCapture", "cuStreamBeginCaptureToGraph",
                           "cuStreamBeginCaptureToCig", "cuStreamBeginRecaptureToGraph"}) {
    void* function = nullptr;
    get_proc_address(name, &function, newest, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    if (function != nullptr && door::slot_for(name, function) == nullptr) {
      return fmt::format("the driver has a variant of {} that this corral does not know", name);
    }
  }
  return std::nullopt;
}

CurrentContext::CurrentContext(const Driver& driver, CUcontext context) : driver_(driver) {
  CUcontext current = nullptr;
  driver.get_current(&current);
  pushed_ = current != context && driver.push_current(context) == CUDA_SUCCESS;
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
