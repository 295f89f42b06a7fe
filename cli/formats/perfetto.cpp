#include "cli/formats/formats.hpp"

#include <fmt/format.h>

#include "cli/formats/json.hpp"

namespace corral::cli {
namespace {

/// Each event becomes text at once: a trace's millions would not fit in memory as objects.
class EventList {
 public:
  explicit EventList(int pid) : pid_(pid) {}

  void name(const char* what, std::uint64_t tid, const std::string& name) { add("M", what, {}, tid, {{"name", name}}); }

  void counter(int device, const char* what, Time time, Bytes bytes) {
    add("C", fmt::format("GPU {} {}", device, what), time, pid_, {{"bytes", bytes}});
  }

  void instant(const std::string& name, Time time, std::uint64_t tid, Json details) {
    add("i", name, time, tid, std::move(details));
  }

  void phases(const std::vector<report::Phase>& phases) {
    for (const report::Phase& phase : phases) instant(phase.name, phase.time, pid_, Json::object());
  }

  std::string finish() const { return "{\"traceEvents\": [\n" + text_ + "]}\n"; }

 private:
  void add(const char* type, const std::string& name, Time time, std::uint64_t tid, Json arguments) {
    if (!text_.empty()) text_.insert(text_.size() - 1, ",");
    const double microseconds = static_cast<double>(time.count()) / 1000;
    text_ += to_text({{"ph", type},
                      {"name", name},
                      {"ts", microseconds},
                      {"pid", pid_},
                      {"tid", tid},
                      {"args", std::move(arguments)}},
                     -1);
  }

  int pid_;
  std::string text_;
};

void add_memory(const report::Device& device, EventList& events) {
  for (const pool::Timeline::Point& point : device.timeline) {
    // When in its interval the peak came is not recorded, but no interval is shorter than this.
    const Time later = point.start + std::chrono::microseconds(999);
    events.counter(device.ordinal, "requested", point.start, point.peak_requested);
    events.counter(device.ordinal, "reserved", point.start, point.peak_reserved);
    events.counter(device.ordinal, "requested", later, point.requested);
    events.counter(device.ordinal, "reserved", later, point.reserved);
  }
  for (const report::OutOfMemory& event : device.out_of_memory) {
    events.instant("out of memory", event.time, event.tid, {{"message", event.message}});
  }
}

}  // namespace

std::string perfetto_events(const report::Report& report) {
  EventList events(report.process.pid);
  events.name("process_name", report.process.pid, report.process.command);
  for (const report::Thread& thread : report.threads) events.name("thread_name", thread.tid, thread.name);
  for (const report::Device& device : report.devices) add_memory(device, events);
  for (const report::Finding& finding : report.findings) {
    if (finding.suppressed) continue;
    events.instant(
        finding.kind, finding.culprit.time, finding.culprit.tid,
        {{"severity", name_of(finding.severity)}, {"call", finding.culprit.call}, {"message", finding.message}});
  }
  events.phases(report.phases);
  return events.finish();
}

std::string perfetto_events(const Trace& trace) {
  EventList events(1);
  std::vector<pool::Gauge> requested(trace.devices);
  for (const TracedCall& call : trace.calls) {
    events.instant(trace.names[call.name], call.time, call.tid,
                   {{"device", call.device}, {"address", fmt::format("{:#x}", call.address)}, {"bytes", call.bytes}});
    if (call.effect == Effect::none) continue;
    pool::Gauge& gauge = requested[call.device];
    call.effect == Effect::allocate ? gauge.rise(call.bytes) : gauge.fall(call.bytes);
    events.counter(call.device, "requested", call.time, gauge.current);
  }
  events.phases(trace.phases);
  return events.finish();
}

}  // namespace corral::cli
