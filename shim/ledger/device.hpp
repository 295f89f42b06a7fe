// A GPU that this process has used, and what is counted for all its contexts together.
#pragma once

#include "base/wait_until.hpp"
#include "pool/account.hpp"
#include "settings/settings.hpp"
#include "shim/ledger/meter.hpp"

namespace corral {

/// One for each of the ledger's tables. It guards those kinds' accounts too, on every device, so that a call takes one.
using TableLocks = std::array<pool::AccountLock, kinds.size()>;

template <std::size_t... index>
Accounts make_accounts(TableLocks& locks, std::index_sequence<index...> /*each*/) {
  return {(has_pools(kinds[index].kind) ? pool::Account{}
                                        : pool::Account{.lock = locks[index_of(kinds[index].freed_as)]})...};
}

struct Device {
  Device(const Driver& driver, const settings::Settings& settings, const StackTable& stacks, TableLocks& locks,
         CUdevice device)
      : ordinal(device),
        uuid(driver.uuid_of(device)),
        frees_by_stream(driver.has(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)),
        pages_on_demand(driver.has(device, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)),
        is_integrated(driver.has(device, CU_DEVICE_ATTRIBUTE_INTEGRATED)),
        accounts(make_accounts(locks, std::make_index_sequence<kinds.size()>())),
        attribution(stacks),
        meter(driver, attribution, accounts, course.progress, device, uuid, is_integrated) {
    std::array<char, 256> text{};
    const int room = static_cast<int>(text.size()) - 1;
    if (driver.device_name(text.data(), room, device) == CUDA_SUCCESS) name = text.data();
    if (driver.device_pci_id(text.data(), room, device) == CUDA_SUCCESS) pci_id = text.data();
    driver.device_memory(&real_bytes, device);
    total_bytes = settings.size_of_gpu(real_bytes);
    settings.bound(account(), total_bytes);
    // Waste cannot go back, however short of memory the host is.
    const bool is_asked_for = settings.pool_host == settings::HostPool::on;
    account(Kind::pinned).max_waste = std::min(account().max_waste, is_asked_for ? TiB : 256 * MiB);
    course.group_of = [&stacks](report::StackId stack) { return group_of(stacks.owner_of(stack)); };
    for (pool::Account& each : accounts) each.sites.course = &course;
    account().sites.are_paged = account(Kind::array).sites.are_paged = true;
  }

  pool::Account& account(Kind kind = Kind::device) { return accounts[index_of(kind)]; }
  pool::Statistics statistics(Kind kind = Kind::device) {
    const std::lock_guard lock(account(kind).lock);
    return account(kind).statistics;
  }

  /// `retag` makes that allocation a pool's own memory, which is not in use.
  void reclassify(const pool::Event& memory, const std::function<void()>& retag) {
    meter.reclassify(retag, memory.born != course.peaks ? memory.size : 0);
  }

  /// What is left of CORRAL_GPU_SIZE.
  Bytes left_of_size() { return is_shrunk() ? less(total_bytes, meter.on_device()) : SIZE_MAX; }
  bool is_shrunk() const { return total_bytes < real_bytes; }

  /// Within that size. Requires a current context on the device.
  std::optional<DeviceMemory> memory(const Driver& driver) {
    const std::optional<DeviceMemory> real = driver.memory(is_integrated);
    if (!real || !is_shrunk()) return real;
    const Bytes left = left_of_size();
    return DeviceMemory{std::min(real->unused, left), std::min(real->available, left), total_bytes};
  }

  const int ordinal;
  const std::string uuid;
  std::string pci_id;
  std::string name;
  Bytes real_bytes = 0;
  Bytes total_bytes = 0;                        ///< That the program is told of.
  std::atomic<const void*> permitted{nullptr};  ///< Stands for the thread that has a Permit.
  const bool frees_by_stream;                   ///< Without that, nothing is pooled.
  const bool pages_on_demand;  ///< Without that, managed memory is not: all of it would move at each launch.
  const bool is_integrated;    ///< Its memory is the host's.
  std::atomic<bool> warned{false};

  pool::Course course;
  Accounts accounts;
  Attribution attribution;
  Meter meter;
};

/// Leave to take of a device that has been given a size. Keep it until the accounts have the allocation. Threads have
/// it in turn, so that each sees what the one before has taken; but none waits for ever on a call that is stuck.
class Permit {
 public:
  explicit Permit(Device* device) : device_(device != nullptr && device->is_shrunk() ? device : nullptr) {
    if (device_ == nullptr || device_->permitted == &this_thread) return;
    const auto take_turn = [&] {
      const void* nobody = nullptr;
      // A spilled chunk that is on its way back has left the accounts, and still counts as the host's.
      if (device_->meter.spilled > 0 && device_->account().is_releasing()) return false;
      return device_->permitted.compare_exchange_strong(nobody, &this_thread);
    };
    has_turn_ = wait_until(take_turn, std::chrono::seconds(2));
  }
  ~Permit() {
    if (has_turn_) end_kept(*device_);
  }
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;

  Bytes left() const { return device_ != nullptr ? device_->left_of_size() : SIZE_MAX; }

  /// Has it last until this thread calls `end_kept`.
  void keep() { has_turn_ = false; }
  static void end_kept(Device& device) {
    const void* own = &this_thread;
    if (device.is_shrunk()) device.permitted.compare_exchange_strong(own, nullptr);
  }

 private:
  static inline constinit thread_local char this_thread = 0;

  Device* const device_;
  bool has_turn_ = false;
};

}  // namespace corral
