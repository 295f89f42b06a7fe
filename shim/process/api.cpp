// The functions of corral.h.
#include <cstring>

#include "base/no_cancel.hpp"
#include "host/startup.hpp"
#include "report/json.hpp"
#include "settings/table.hpp"
#include "shim/ledger/spans.hpp"
#include "shim/process/process.hpp"
#include "shim/system/deep_stack.hpp"

namespace corral {
namespace {

/// `action` returns whether it succeeded.
int status_of(auto action) {
  bool succeeded = false;
  if (!Busy::now()) guarded([&] { DeepStack::run([&] { succeeded = action(); }); });
  return succeeded ? 0 : -1;
}

int with_process(auto action) {
  return status_of([&] {
    Process* process = Process::existing();
    return process != nullptr && action(*process);
  });
}

bool hand_over(report::Report report, char** json) {
  return json != nullptr && (*json = strdup(report::to_json(std::move(report)).c_str())) != nullptr;
}

void update_listeners(Spans& spans) {
  if (Process* process = Process::existing()) {
    for (Device* device : process->ledger.devices()) spans.update_listeners(*device, process->reporter.parts().stacks);
  }
}

/// A report that says only whose it is, and when it was taken.
report::Report outline(Process* process) {
  report::Report report{.corral_version = CORRAL_VERSION};
  if (process == nullptr) return report;
  report.process = process->reporter.parts().identity;
  report.process.elapsed = precise_now();
  report.config = settings::show(process->settings);
  return report;
}

/// Only the largest get their frames, which take time to read.
void add_frames(report::Report& report, StackTable& stacks) {
  constexpr std::size_t most = 100;
  std::set<report::StackId> seen{0};
  for (report::Device& device : report.devices) {
    for (const auto size : {&report::Site::bytes, &report::Site::bytes_at_peak}) {
      std::stable_sort(device.sites.begin(), device.sites.end(),
                       [&](const auto& one, const auto& other) { return one.*size > other.*size; });
      for (const report::Site& site : std::span(device.sites).first(std::min(most, device.sites.size()))) {
        if (!seen.insert(site.stack).second) continue;
        StackTable::Readable stack = stacks.readable(site.stack);
        report.stacks.push_back({site.stack, std::move(stack.frames), std::move(stack.python_frames)});
      }
    }
  }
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
    for (const Kind kind : {Kind::device, Kind::pinned, Kind::managed}) process.allocator.release_idle(kind);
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

int corral_read_report(char** json) {
  const NoCancel no_cancel;
  return with_process([&](Process& process) { return hand_over(process.reporter.snapshot(), json); });
}

int corral_read_findings(char** json) {
  const NoCancel no_cancel;
  return with_process([&](Process& process) {
    report::Report report = outline(&process);
    report.findings = process.review.findings(true);
    for (report::Finding& finding : report.findings) process.review.complete(finding);
    return hand_over(std::move(report), json);
  });
}

int corral_span_begin(int* span) {
  return status_of([&] {
    if (span == nullptr) return false;
    Spans& spans = Spans::get();
    *span = spans.begin();
    update_listeners(spans);
    return true;
  });
}

int corral_span_end(int span) {
  return status_of([&] { return Spans::get().end(span); });
}

int corral_span_peak(int span, std::uint64_t* bytes) {
  return status_of([&] {
    const std::optional<Bytes> peak = bytes != nullptr ? Spans::get().peak(span) : std::nullopt;
    if (peak) *bytes = *peak;
    return peak.has_value();
  });
}

int corral_span_read(int span, char** json) {
  const NoCancel no_cancel;
  return status_of([&] {
    const std::optional<Span::Tallies> tallies = Spans::get().tallies(span);
    if (!tallies) return false;
    Process* process = Process::existing();
    report::Report report = outline(process);
    if (process != nullptr) {
      for (const Device* device : process->ledger.devices())
        report.devices.push_back({.ordinal = device->ordinal, .sites = sites_in(*tallies, *device)});
      add_frames(report, process->reporter.parts().stacks);
    }
    return hand_over(std::move(report), json);
  });
}

int corral_span_forget(int span) {
  return status_of([&] {
    Spans& spans = Spans::get();
    const bool was_known = spans.forget(span);
    update_listeners(spans);
    return was_known;
  });
}
}
#pragma GCC visibility pop

}  // namespace corral
