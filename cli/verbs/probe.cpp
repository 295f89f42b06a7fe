// The smallest CUDA program that shows whether corral works. It finds the driver's functions as the runtime does.

#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

#include "cli/console.hpp"
#include "cli/verbs/verbs.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

class Driver {
 public:
  Driver() {
    void* const library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library == nullptr) throw Unusable(fmt::format("no CUDA driver was found: {}", dlerror()));
    find_ = reinterpret_cast<decltype(find_)>(dlsym(library, "cuGetProcAddress_v2"));
    if (find_ == nullptr) throw Unusable("the driver is older than CUDA 12");
  }

  /// The arguments must have exactly the types of the function's parameters.
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    constexpr int api_version = 12000;
    void* function = nullptr;
    find_(name, &function, api_version, CU_GET_PROC_ADDRESS_DEFAULT, nullptr);
    if (function == nullptr) throw Unusable(fmt::format("the driver has no {}", name));
    const int status = reinterpret_cast<CUresult (*)(Arguments...)>(function)(arguments...);
    if (status == CUDA_ERROR_NO_DEVICE) throw Unusable("the driver sees no GPU; is CUDA_VISIBLE_DEVICES right?");
    if (status != CUDA_SUCCESS) throw Unusable(fmt::format("{} failed with CUDA error {}", name, status));
  }

 private:
  decltype(&cuGetProcAddress) find_ = nullptr;
};

void list_gpus(const Driver& driver) {
  int count = 0;
  driver.call("cuDeviceGetCount", &count);
  for (CUdevice device = 0; device < count; ++device) {
    std::array<char, 256> name{}, pci_id{};
    Bytes size = 0;
    driver.call("cuDeviceGetName", name.data(), static_cast<int>(name.size()), device);
    driver.call("cuDeviceGetPCIBusId", pci_id.data(), static_cast<int>(pci_id.size()), device);
    driver.call("cuDeviceTotalMem", &size, device);
    write_output(fmt::format("GPU {:<4} {}, {}, {}\n", device, name.data(), report::format_bytes(size), pci_id.data()));
  }
}

}  // namespace

int probe() {
  const Driver driver;
  int version = 0;
  driver.call("cuDriverGetVersion", &version);
  write_output(fmt::format("Driver   CUDA {}.{}\n", version / 1000, version % 1000 / 10));
  driver.call("cuInit", 0U);
  list_gpus(driver);

  CUcontext context = nullptr;
  driver.call("cuDevicePrimaryCtxRetain", &context, CUdevice{0});
  driver.call("cuCtxSetCurrent", context);
  for (int round = 0; round < 8; ++round) {
    CUdeviceptr block = 0;
    driver.call("cuMemAlloc", &block, 4 * MiB);
    driver.call("cuMemFree", block);
  }
  return status_ok;
}

}  // namespace corral::cli
