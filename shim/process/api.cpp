// The functions of corral.h.
#include "report/json.hpp"
#include "shim/process/process.hpp"

namespace corral {
namespace {

/// `action` returns whether it succeeded.
int with_process(auto action) {
  bool succeeded = false;
  guarded([&] {
    if (Process* process = Process::existing()) succeeded = action(*process);
  });
  return succeeded ? 0 : -1;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int corral_write_report() {
  return with_process([](Process& process) {
    process.trace.flush();
    return process.reporter.save(false);
  });
}

int corral_dump() {
  return with_process([](Process& process) {
    process.reporter.dump("on demand");
    return true;
  });
}

int corral_reset_peaks() {
  return with_process([](Process& process) {
    for (Device* device : process.ledger.devices()) {
      for (pool::Account& account : device->accounts) {
        const std::lock_guard lock(account.lock);
        account.reset_peaks();
      }
      device->meter.reset_peaks();
    }
    process.review.note_change();
    return true;
  });
}

int corral_release_idle() {
  return with_process([](Process& process) {
    process.allocator.release_idle(Kind::device);
    process.allocator.release_idle(Kind::pooled_pinned);
    return true;
  });
}

int corral_mark(const char* phase) {
  return with_process([&](Process& process) {
    if (phase != nullptr) process.reporter.note_phase(phase);
    return phase != nullptr;
  });
}

int corral_stat(int ordinal, const char* name, std::uint64_t* value) {
  return with_process([&](Process& process) {
    for (Device* device : process.ledger.devices()) {
      if (device->ordinal != ordinal || name == nullptr || value == nullptr) continue;
      const std::optional<std::uint64_t> found = report::statistic(device->statistics(), name);
      if (found) *value = *found;
      return found.has_value();
    }
    return false;
  });
}
}
#pragma GCC visibility pop

}  // namespace corral
