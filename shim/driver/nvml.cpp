#include "shim/driver/nvml.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/no_cancel.hpp"
#include "base/wait_until.hpp"
#include "host/startup.hpp"
#include "shim/system/loader.hpp"
#include "shim/system/no_fork.hpp"
#include "shim/system/own_thread.hpp"

namespace corral::nvml {
namespace {

// Not every toolkit has nvml.h, and it hides the first version of the lists. That version has all that is needed, and
// its rows never changed: those of the later ones are longer in drivers 535.43 to 535.86.
using nvmlDevice_t = struct nvmlDevice_st*;
struct ProcessInfo {
  unsigned pid;
  unsigned long long used_bytes;
};

std::optional<Bytes> known_bytes(const ProcessInfo& process) {
  return process.used_bytes == ~0ULL ? std::nullopt : std::optional<Bytes>(process.used_bytes);
}

bool is_this_process(const ProcessInfo& process) { return process.pid == static_cast<unsigned>(getpid()); }

using Lister = int (*)(nvmlDevice_t, unsigned*, ProcessInfo*);

/// nvmlInit counts its calls, so the program's own use of NVML is not disturbed.
struct Library {
  enum class State : std::uint8_t { untried, loaded, opening, open, missing };

  template <class Function>
  static bool find(void* library, Function& function, const char* name) {
    return (function = reinterpret_cast<Function>(plain_dlsym(library, name))) != nullptr;
  }

  bool load() {
    const NoFork no_fork;
    void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    const bool whole =
        library != nullptr && find(library, init, "nvmlInit_v2") && find(library, count, "nvmlDeviceGetCount_v2") &&
        find(library, by_index, "nvmlDeviceGetHandleByIndex_v2") &&
        find(library, by_uuid, "nvmlDeviceGetHandleByUUID") && find(library, uuid_of, "nvmlDeviceGetUUID") &&
        find(library, compute, "nvmlDeviceGetComputeRunningProcesses") &&
        find(library, graphics, "nvmlDeviceGetGraphicsRunningProcesses");
    dlerror();
    return whole;
  }

  /// On whichever thread comes first.
  void open() {
    if (State loaded = State::loaded; !state.compare_exchange_strong(loaded, State::opening)) return;
    const bool works = init() == 0;
    if (nvmlDevice_t device = nullptr; works) by_uuid(first_uuid.data(), &device);  // The first look is the slow one.
    state = works ? State::open : State::missing;
  }

  std::array<char, 96> first_uuid{};
  std::atomic<State> state{State::untried};
  std::atomic<Time> patience_ends{Time::max()};
  int (*init)() = nullptr;
  int (*count)(unsigned*) = nullptr;
  int (*by_index)(unsigned, nvmlDevice_t*) = nullptr;
  int (*by_uuid)(const char*, nvmlDevice_t*) = nullptr;
  int (*uuid_of)(nvmlDevice_t, char*, unsigned) = nullptr;
  Lister compute = nullptr;
  Lister graphics = nullptr;
};

constinit Library library;

std::optional<std::vector<ProcessInfo>> processes(Lister lister, nvmlDevice_t device) {
  unsigned count = 512;
  std::vector<ProcessInfo> listed(count);
  if (lister(device, &count, listed.data()) != 0) return std::nullopt;
  listed.resize(count);
  return listed;
}

}  // namespace

void begin_opening(const std::string& uuid) {
  using State = Library::State;
  if (State untried = State::untried; !library.state.compare_exchange_strong(untried, State::opening)) return;
  const NoCancel no_cancel;
  uuid.copy(library.first_uuid.data(), library.first_uuid.size() - 1);
  library.patience_ends = precise_now() + std::chrono::seconds(1);
  const bool is_there = library.load();
  library.state = is_there ? State::loaded : State::missing;
  if (!is_there) return;
  // nvmlInit needs the loader's lock, and the driver. A caller that is a library's constructor holds that lock, and
  // may go on to use the driver under it. So the helper first waits for the lock, and such a caller gets there first.
  start_own_thread("corral-nvml", [] {
    module_of(&library);
    library.open();
  });
}

bool is_open() {
  using State = Library::State;
  const NoCancel no_cancel;
  const auto is_settled = [] {
    library.open();
    const State state = library.state;
    return (state != State::loaded && state != State::opening) || precise_now() > library.patience_ends.load();
  };
  wait_until(is_settled, std::chrono::seconds(1));
  return library.state == State::open;
}

std::optional<Listing> processes_on(const std::string& uuid) {
  const NoCancel no_cancel;
  nvmlDevice_t device = nullptr;
  if (!is_open() || library.by_uuid(uuid.c_str(), &device) != 0) return std::nullopt;
  const auto listed = processes(library.compute, device);
  if (!listed) return std::nullopt;
  Listing listing;
  for (const ProcessInfo& process : *listed) {
    if (!known_bytes(process)) return std::nullopt;
    listing.emplace(static_cast<int>(process.pid), process.used_bytes);
  }
  return listing;
}

// Where our pid is not listed, ours is the only row that is large enough, or the only one that changed as we did.
std::optional<Bytes> OwnRow::find(const Listing& listing, Bytes known, Bytes expected) {
  constexpr Bytes least_context = 64 * MiB;
  if (expected == 0) return listing.contains(pid_.value_or(getpid())) ? std::nullopt : std::optional<Bytes>(0);
  for (const int pid : {pid_.value_or(getpid()), getpid()}) {
    const auto row = listing.find(pid);
    if (listing.count(pid) == 1 && row->second >= known / 2) return pid_ = pid, row->second;
  }

  Listing large_enough, changed_alike;
  for (const auto& [pid, bytes] : listing) {
    if (bytes < known + (expected > known ? least_context : 0)) continue;
    large_enough.emplace(pid, bytes);
    const auto [first, last] = earlier_.equal_range(pid);
    const Bytes was = bytes - expected + expected_earlier_;
    if (expected != expected_earlier_ && std::any_of(first, last, [&](const auto& row) { return row.second == was; }))
      changed_alike.emplace(pid, bytes);
  }
  earlier_ = listing;
  expected_earlier_ = expected;
  const Listing& candidates = large_enough.size() == 1 ? large_enough : changed_alike;
  if (candidates.size() != 1) return std::nullopt;
  pid_ = candidates.begin()->first;
  return candidates.begin()->second;
}

std::vector<Presence> presences() {
  const NoCancel no_cancel;
  std::vector<Presence> found;
  unsigned count = 0;
  if (is_open()) library.count(&count);
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    std::array<char, 96> uuid{};
    if (library.by_index(index, &device) != 0 || library.uuid_of(device, uuid.data(), uuid.size()) != 0) continue;
    for (const Lister lister : {library.compute, library.graphics}) {
      for (const ProcessInfo& process : processes(lister, device).value_or(std::vector<ProcessInfo>())) {
        if (is_this_process(process) && (found.empty() || found.back().uuid != uuid.data())) {
          found.push_back({uuid.data(), known_bytes(process)});
        }
      }
    }
  }
  return found;
}

}  // namespace corral::nvml
