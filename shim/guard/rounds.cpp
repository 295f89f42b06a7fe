// What the guard does for all contexts together.
#include "base/wait_until.hpp"
#include "host/identity.hpp"
#include "shim/guard/guarded_heap.hpp"

namespace corral {

// A program may die of a fault in a call that has no hook, or hang on it. So this looks for one too.
Time Guard::tend() {
  using namespace std::chrono_literals;
  const bool looks = now() - last_look_ >= 10ms;
  if (looks) last_look_ = now();
  bool is_busy = false, has_fault = false;
  for (Context& context : contexts.live()) {
    GuardedBacking& backing = GuardedHeap::memory_of(context);
    if (backing.launches.fault_explained) continue;
    is_busy = backing.tend() || is_busy;
    if (looks)
      context.unless_ending([&] { has_fault = has_fault || (backing.launches.has_unfinished() && backing.fault()); });
  }
  if (has_fault) explain_faults();
  tell();
  return is_busy ? Time(50us) : Time(2ms);
}

// A fault takes all of a device's contexts with it, so their launches are judged together.
void Guard::explain_faults(const report::Culprit& witness) {
  const int self = host::thread_id();
  const auto has_turn = [&] {
    int nobody = 0;
    return explainer_.compare_exchange_strong(nobody, self);
  };
  // Reading a framework's symbols takes seconds.
  if (explainer_ == self || !wait_until(has_turn, std::chrono::seconds(20))) return;
  guarded([&] {
    std::map<int, std::pair<CUresult, std::vector<LoggedLaunch>>> by_device;
    for (Context& context : contexts.live()) {
      GuardedBacking& backing = GuardedHeap::memory_of(context);
      const CUresult error = backing.launches.fault_explained ? CUDA_SUCCESS : backing.fault();
      if (error == CUDA_SUCCESS) continue;
      context.note_failure();
      backing.launches.fault_explained = true;
      std::vector<LoggedLaunch>& running =
          (by_device.try_emplace(context.device.ordinal, error, 0).first->second).second;
      context.while_alive([&] {
        for (LoggedLaunch& launch : backing.launches.running()) running.push_back(std::move(launch));
      });
    }
    for (const auto& [device, fault] : by_device) note_fault(device, fault.first, fault.second, witness);
    tell();
  });
  explainer_ = 0;
}

}  // namespace corral
