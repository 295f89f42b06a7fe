#include "shim/driver/nvml.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "base/no_cancel.hpp"
#include "shim/system/loader.hpp"
#include "shim/system/no_fork.hpp"

#if __has_include(<nvml.h>)
#include <nvml.h>
#else  // A toolkit can be installed without it.
using nvmlDevice_t = struct nvmlDevice_st*;
struct nvmlProcessInfo_t {
  unsigned pid;
  unsigned long long usedGpuMemory;
  unsigned gpuInstanceId, computeInstanceId;
};
#endif

namespace corral::nvml {
namespace {

using ProcessInfo = nvmlProcessInfo_t;

std::optional<Bytes> known_bytes(const ProcessInfo& process) {
  return process.usedGpuMemory == ~0ULL ? std::nullopt : std::optional<Bytes>(process.usedGpuMemory);
}

bool is_this_process(const ProcessInfo& process) { return process.pid == static_cast<unsigned>(getpid()); }

/// NVML from nvmlInit to nvmlShutdown, which count their calls: the program's own use of it is not disturbed.
class Session {
 public:
  Session() {
    static constinit std::atomic<void*> opened{nullptr};
    if (opened == nullptr) {
      const NoFork no_fork;
      opened = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    }
    library_ = opened;
    if (!call("nvmlInit_v2")) library_ = nullptr;
  }
  ~Session() {
    call("nvmlShutdown");
    dlerror();
  }

  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    void* function = library_ != nullptr ? next_dlsym(library_, name) : nullptr;
    return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

  std::vector<ProcessInfo> processes(const char* lister, nvmlDevice_t device) const {
    unsigned count = 512;
    std::vector<ProcessInfo> listed(count);
    listed.resize(call(lister, device, &count, listed.data()) ? count : 0);
    return listed;
  }

 private:
  NoCancel no_cancel_;
  void* library_ = nullptr;
};

constexpr const char* compute = "nvmlDeviceGetComputeRunningProcesses_v3";
constexpr const char* graphics = "nvmlDeviceGetGraphicsRunningProcesses_v3";

}  // namespace

std::optional<Bytes> bytes_held_on(const std::string& uuid) {
  const Session session;
  nvmlDevice_t device = nullptr;
  if (!session.call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &device)) return std::nullopt;
  const std::vector<ProcessInfo> listed = session.processes(compute, device);
  for (const ProcessInfo& process : listed) {
    if (is_this_process(process) || listed.size() == 1) return known_bytes(process);
  }
  return std::nullopt;
}

std::vector<Presence> presences() {
  const Session session;
  std::vector<Presence> found;
  unsigned count = 0;
  session.call("nvmlDeviceGetCount_v2", &count);
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    std::array<char, 96> uuid{};
    if (!session.call("nvmlDeviceGetHandleByIndex_v2", index, &device) ||
        !session.call("nvmlDeviceGetUUID", device, uuid.data(), static_cast<unsigned>(uuid.size()))) {
      continue;
    }
    for (const char* lister : {compute, graphics}) {
      for (const ProcessInfo& process : session.processes(lister, device)) {
        if (is_this_process(process) && (found.empty() || found.back().uuid != uuid.data())) {
          found.push_back({uuid.data(), known_bytes(process)});
        }
      }
    }
  }
  return found;
}

}  // namespace corral::nvml
