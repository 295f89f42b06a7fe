// The functions of corral.h, but for the pools' two.
#include <cstring>

#include "base/no_cancel.hpp"
#include "base/typed_text.hpp"
#include "host/startup.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "settings/table.hpp"
#include "settings/values.hpp"
#include "shim/ledger/spans.hpp"
#include "shim/process/entering.hpp"

namespace corral {
namespace {

bool hand_over(const std::string& text, char** copy) {
  return copy != nullptr && (*copy = strdup(text.c_str())) != nullptr;
}

bool hand_over(report::Report report, char** json) { return hand_over(report::to_json(std::move(report)), json); }

void update_listeners(Spans& spans) {
  if (Process* process = Process::existing()) {
    for (Device* device : process->ledger.devices()) spans.update_listeners(*device, process->records.stacks);
  }
}

/// A report that says only whose it is, and when it was taken.
report::Report outline(Process* process) {
  report::Report report{.corral_version = CORRAL_VERSION};
  if (process == nullptr) return report;
  report.process = process->records.identity;
  report.process.elapsed = precise_now();
  report.config = settings::show(process->settings);
  return report;
}

/// Each with only the span's sites. None if there is no such span.
std::optional<std::vector<report::Device>> devices_in(int span) {
  Span::Tallies tallies;
  if (!Spans::get().with(span, [&](Span& found) { tallies = found.tallies(); })) return std::nullopt;
  std::vector<report::Device> devices;
  if (Process* process = Process::existing()) {
    for (const Device* device : process->ledger.devices())
      devices.push_back({.ordinal = device->ordinal, .sites = sites_in(tallies, *device)});
  }
  return devices;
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
        if (seen.insert(site.stack).second) report.stacks.push_back(stacks.readable(site.stack));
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
    return process.file.save(false);
  });
}

int corral_dump() {
  return with_process([](Process& process) {
    dump_chunks(process.records, "on demand");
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
    process.file.note_change();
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
  return with_process(
      [&](Process& process) { return hand_over(process.reporter.assemble(false, ReportFile::few_blocks), json); });
}

int corral_read_totals(char** json) {
  const NoCancel no_cancel;
  return with_process([&](Process& process) {
    report::Report report = outline(&process);
    for (Device* device : process.ledger.devices()) {
      report::Device& copy = report.devices.emplace_back(report::Device{.ordinal = device->ordinal});
      copy.stats = device->statistics();
      copy.ledger = device->meter.read(!process.contexts.exiting);
    }
    return hand_over(std::move(report), json);
  });
}

int corral_read_findings(char** json) {
  const NoCancel no_cancel;
  return with_process([&](Process& process) {
    report::Report report = outline(&process);
    report.findings = process.findings.list(true);
    for (report::Finding& finding : report.findings) process.findings.complete(finding);
    return hand_over(std::move(report), json);
  });
}

int corral_parse_size(const char* text, std::uint64_t* bytes) {
  return status_of([&] {
    try {
      return text != nullptr && bytes != nullptr && (*bytes = settings::parse_size(trim(text)), true);
    } catch (const settings::BadValue&) {
      return false;
    }
  });
}

int corral_format_size(std::int64_t bytes, char** text) {
  return status_of([&] { return hand_over(report::format_signed_bytes(bytes), text); });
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
  return status_of([&] { return Spans::get().with(span, [](Span& found) { found.end(); }); });
}

int corral_span_peak(int span, std::uint64_t* bytes) {
  return status_of(
      [&] { return bytes != nullptr && Spans::get().with(span, [&](Span& found) { *bytes = found.peak(); }); });
}

int corral_span_held(int span, std::uint64_t* bytes) {
  return status_of([&] {
    const std::optional<std::vector<report::Device>> devices = devices_in(span);
    if (!devices || bytes == nullptr) return false;
    *bytes = 0;
    for (const report::Device& device : *devices) {
      for (const report::Site& site : device.sites) *bytes += site.bytes;
    }
    return true;
  });
}

int corral_span_read(int span, char** json) {
  const NoCancel no_cancel;
  return status_of([&] {
    std::optional<std::vector<report::Device>> devices = devices_in(span);
    if (!devices) return false;
    Process* process = Process::existing();
    report::Report report = outline(process);
    report.devices = std::move(*devices);
    if (process != nullptr) add_frames(report, process->records.stacks);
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
