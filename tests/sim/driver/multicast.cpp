// Of multicast objects, only the waiting: no memory is bound until every device has been added.
#include <cuda.h>

#include <atomic>
#include <deque>
#include <mutex>

namespace sim {
namespace {

/// The devices that are still missing.
std::atomic<unsigned>& missing_from(CUmemGenericAllocationHandle object) {
  return *reinterpret_cast<std::atomic<unsigned>*>(object);
}

}  // namespace

extern "C" {

CUresult cuMulticastCreate(CUmemGenericAllocationHandle* object, const CUmulticastObjectProp* properties) {
  static std::mutex making;
  static std::deque<std::atomic<unsigned>> objects;
  const std::lock_guard lock(making);
  *object = reinterpret_cast<CUmemGenericAllocationHandle>(&objects.emplace_back(properties->numDevices));
  return CUDA_SUCCESS;
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle object, CUdevice) {
  --missing_from(object);
  missing_from(object).notify_all();
  return CUDA_SUCCESS;
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle object, std::size_t, CUmemGenericAllocationHandle, std::size_t,
                            std::size_t, unsigned long long) {
  while (const unsigned missing = missing_from(object)) missing_from(object).wait(missing);
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace sim
