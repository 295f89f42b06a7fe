#include "tests/sim/runtime/binding.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

namespace cudart {
namespace {

struct Primary {
  CUcontext context = nullptr;
  std::atomic<bool> retained = false;
};

struct Runtime {
  DriverTable table;
  Status status = load(table);
  std::vector<Primary> primaries = std::vector<Primary>(table.device_count);
  /// Lets one thread at a time set a primary context up.
  std::mutex retaining;
  std::atomic<CUlibrary> library = nullptr;
  std::atomic<bool> exiting = false;
};

void release_everything();

Runtime& runtime() {
  static Runtime* const state = [] {
    auto* made = new Runtime;
    for (int device = 0; device < made->table.device_count; ++device) {
      made->primaries[device].context = made->table.private_calls->primary_context(device);
    }
    std::atexit(release_everything);
    return made;
  }();
  return *state;
}

/// Takes no lock, since a forked child runs it too.
void release_everything() {
  runtime().exiting = true;
  if (CUlibrary library = runtime().library) driver().cuLibraryUnload(library);
  for (int device = 0; is_device(device); ++device) {
    if (runtime().primaries[device].retained.exchange(false)) driver().cuDevicePrimaryCtxRelease(device);
  }
}

/// The device whose primary context this is, or -1.
int primary_device(CUcontext context) {
  for (int device = 0; is_device(device); ++device) {
    if (runtime().primaries[device].context == context) return device;
  }
  return -1;
}

Status check_version(CUcontext context) {
  unsigned version = 0;
  return driver().cuCtxGetApiVersion(context, &version);
}

bool is_held(int device) {
  const Primary& primary = runtime().primaries[device];
  return primary.retained && driver().private_calls->is_active(primary.context);
}

Status hold(int device) {
  const std::lock_guard one_at_a_time(runtime().retaining);
  Primary& primary = runtime().primaries[device];
  if (is_held(device)) return check_version(primary.context);
  CUcontext context = nullptr;
  if (const Status error = driver().cuDevicePrimaryCtxRetain(&context, device)) return error;
  primary.retained = true;
  return cudaSuccess;
}

Status attach_to_current() {
  if (driver().private_calls->current_is_attached()) return cudaSuccess;
  CUcontext context = nullptr;
  CUdevice device = 0;
  if (const Status error = driver().cuCtxGetCurrent(&context)) return error;
  if (const Status error = driver().cuCtxGetDevice_v2 ? driver().cuCtxGetDevice_v2(&device, context)
                                                      : driver().cuCtxGetDevice(&device)) {
    return error;
  }
  driver().private_calls->attach(context);
  return cudaSuccess;
}

/// The device's primary context must be current.
Status set_up(int device) {
  if (runtime().primaries[device].retained && driver().private_calls->current_is_attached()) return cudaSuccess;
  CUcontext context = nullptr;
  if (const Status error = driver().cuCtxGetCurrent(&context)) return error;
  if (const Status error = hold(device)) return error;
  return attach_to_current();
}

Status bind_to_default() {
  if (const Status error = driver().cuCtxSetCurrent(runtime().primaries[0].context)) return error;
  return hold(0);
}

/// Accepts a context that was current already. Only a primary context can be brought back to life.
Status follow(CUcontext context) {
  const int device = primary_device(context);
  if (driver().private_calls->is_active(context)) return check_version(context);
  return device < 0 ? Status{cudaErrorContextIsDestroyed} : hold(device);
}

}  // namespace

Status start() { return runtime().exiting ? Status{cudaErrorCudartUnloading} : runtime().status; }

const DriverTable& driver() { return runtime().table; }

Status bind() {
  if (driver().private_calls->current_is_attached()) return cudaSuccess;
  CUcontext context = nullptr;
  if (const Status error = driver().cuCtxGetCurrent(&context)) return error;
  if (const Status error = context ? follow(context) : bind_to_default()) return error;
  return attach_to_current();
}

Status choose(int device) {
  if (!is_device(device)) return cudaErrorInvalidDevice;
  if (const Status error = driver().cuCtxSetCurrent(runtime().primaries[device].context)) return error;
  return set_up(device);
}

Status prepare(int device) {
  if (!is_device(device)) return cudaErrorInvalidDevice;
  CUcontext context = runtime().primaries[device].context;
  if (const Status error = driver().cuCtxPushCurrent(context)) return error;
  const Status status = set_up(device);
  driver().cuCtxPopCurrent(&context);
  return status;
}

Status peer_context(int device, CUcontext& context) {
  if (!is_device(device)) return cudaErrorInvalidDevice;
  context = runtime().primaries[device].context;
  return is_held(device) ? check_version(context) : hold(device);
}

Status reset() {
  CUcontext context = nullptr;
  if (const Status error = driver().cuCtxGetCurrent(&context)) return error;
  const int device = primary_device(context);
  if (device < 0 || check_version(context) != cudaSuccess) return cudaSuccess;
  runtime().primaries[device].retained = false;
  return driver().cuDevicePrimaryCtxReset(device);
}

CUfunction any_kernel(bool has_effect) {
  static const auto kernels = [] {
    CUlibrary library = nullptr;
    std::array<CUkernel, 2> both{};
    driver().cuLibraryLoadData(&library, "no code", nullptr, nullptr, 0, nullptr, nullptr, 0);
    driver().cuLibraryGetKernel(&both[0], library, "any");
    driver().cuLibraryGetKernel(&both[1], library, sim::effect_kernel);
    runtime().library = library;
    return both;
  }();
  return reinterpret_cast<CUfunction>(kernels[has_effect ? 1 : 0]);
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

}  // namespace cudart
