#include "shim/findings/bad_frees.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "host/startup.hpp"
#include "report/text.hpp"

namespace corral {
namespace {

using report::Finding;
using report::Severity;

/// Whether the latest thing that happened at `address` was that a block there was freed.
bool was_just_freed(Ledger& ledger, Address address) {
  for (Device* device : ledger.devices()) {
    for (const pool::Account* account :
         {&device->account(), &device->account(Kind::pinned), &device->account(Kind::managed)}) {
      std::unique_lock lock(account->lock);
      const std::vector<pool::Event> calls = account->recent_calls.list();
      lock.unlock();
      const auto last =
          std::find_if(calls.rbegin(), calls.rend(), [&](const auto& call) { return call.address == address; });
      if (last != calls.rend() && last->is_free) return true;
    }
  }
  return false;
}

}  // namespace

[[gnu::noinline]] void BadFrees::note_bad_pointer(Thread& thread, ApiCall call, Address address) {
  if (with_.contexts.exiting) return;
  const bool twice = was_just_freed(with_.ledger, address);
  const Use* use = thread.binder.current_use();
  Finding finding{.kind = twice ? report::kind::double_free : report::kind::invalid_free,
                  .severity = Severity::warning,
                  .device = use != nullptr ? use->context.device.ordinal : -1,
                  .culprit = thread.culprit(std::string(name_of(call))),
                  .advice = "The call failed, as it does without corral, and freed nothing.",
                  .count = 0};
  if (row_of(with_.stacks.owner_of(finding.culprit.stack).library).by_nvidia) {
    finding.severity = Severity::note;
    finding.advice += " It is one of NVIDIA's own libraries that made it.";
  }
  finding.message =
      fmt::format("{} freed {:#x}, {}.", report::thread_label(finding.culprit), address,
                  twice ? "which had been freed already" : "where no live allocation of that kind starts");
  keep(finding);
}

void BadFrees::note_call_in_callback(Thread& thread, std::string_view driver_call) {
  // Other calls give that error for other reasons, but this one only inside a callback.
  if (CUcontext current = nullptr; with_.contexts.driver.get_current(&current) != CUDA_ERROR_NOT_PERMITTED) return;
  Finding finding{.kind = report::kind::steady_growth,
                  .severity = Severity::warning,
                  .device = -1,
                  .culprit = thread.culprit(report::runtime_name(driver_call)),
                  .advice = "A callback may not call CUDA. Have it hand the work to another thread.",
                  .count = 0};
  std::string& call = finding.culprit.call;
  if (const std::string named = with_.stacks.readable(finding.culprit.stack).runtime_call; !named.empty()) call = named;
  if (!report::gives_back(call)) return;
  if (const std::vector<Device*> devices = with_.ledger.devices(); devices.size() == 1)
    finding.device = devices[0]->ordinal;
  finding.message =
      fmt::format("a leak: {} inside a stream's callback fails with error 800, and gives nothing back.", call);
  keep(finding);
}

// Some programs register twice on purpose, and ignore the error.
void BadFrees::note_still_registered(Extent range) {
  std::optional<Allocation> earlier = with_.ledger.around(Kind::registered, range.start);
  if (!earlier) earlier = with_.ledger.around(Kind::registered, range.start + range.size - 1);
  if (!earlier) return;
  keep({.kind = report::kind::still_registered,
        .device = earlier->device->ordinal,
        .culprit = culprit_at({earlier->event.tag.thread, with_.stacks.pin(earlier->event.tag.stack)},
                              "cudaHostRegister", precise_now()),
        .message = fmt::format("cudaHostRegister failed with error 712, since an earlier buffer of {} at that address "
                               "is still registered.",
                               report::format_bytes(earlier->event.size)),
        .advice = "If that buffer has been freed or unmapped, call cudaHostUnregister on it first.",
        .count = 0,
        .bytes = earlier->event.size});
}

void BadFrees::keep(const Finding& finding) {
  constexpr std::size_t most = 32;
  const std::tuple key{finding.kind, finding.severity, finding.device, finding.culprit.stack};
  std::unique_lock lock(mutex_);
  if (findings_.size() >= most && !findings_.contains(key)) return;
  const bool is_new = ++findings_.try_emplace(key, finding).first->second.count == 1;
  lock.unlock();
  changed_(is_new);
}

void BadFrees::add_to(std::vector<Finding>& findings) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, finding] : findings_) findings.push_back(finding);
}

}  // namespace corral
