#include "cli/formats/formats.hpp"

#include <fmt/compile.h>

#include "cli/formats/json.hpp"
#include "cli/job/job.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

std::string compact(const Json& json) {
  std::string text = to_text(json, -1);
  text.pop_back();
  return text;
}

/// Each event is written at once: a trace's millions would not fit in memory.
class EventList final : public TraceSink {
 public:
  EventList(std::ostream& out, int pid) : out_(out), pid_(pid) {}

  void take(const TracedCall& call, std::string_view name) override {
    add('i', name, call.time, call.tid,
        fmt::format(FMT_COMPILE(R"({{"device":{},"address":"{:#x}","bytes":{}}})"), call.device, call.address,
                    call.bytes));
    if (call.effect == Effect::none) return;
    Bytes& requested = requested_[call.device];
    counter(call.device, "requested", call.time,
            requested += call.effect == Effect::allocate ? call.bytes : -call.bytes);
  }

  void take(const report::Phase& phase) override { instant(phase.name, phase.time, pid_, Json::object()); }

  void name(const char* what, std::uint64_t tid, const std::string& name) {
    add('M', what, {}, tid, compact({{"name", name}}));
  }

  void counter(int device, std::string_view what, Time time, Bytes bytes) {
    add('C', fmt::format(FMT_COMPILE("GPU {} {}"), device, what), time, pid_,
        fmt::format(FMT_COMPILE(R"({{"bytes":{}}})"), bytes));
  }

  void instant(const std::string& name, Time time, std::uint64_t tid, const Json& details) {
    add('i', name, time, tid, compact(details));
  }

  void finish() { out_ << (is_empty_ ? opening : "") << "\n]}\n"; }

 private:
  static constexpr const char* opening = "{\"traceEvents\": [\n";

  void add(char type, std::string_view name, Time time, std::uint64_t tid, std::string_view arguments) {
    auto quoted = quoted_.find(name);
    if (quoted == quoted_.end()) quoted = quoted_.emplace(name, compact(name)).first;
    line_.clear();
    fmt::format_to(fmt::appender(line_),
                   FMT_COMPILE(R"({}{{"ph":"{}","name":{},"ts":{},"pid":{},"tid":{},"args":{}}})"),
                   std::exchange(is_empty_, false) ? opening : ",\n", type, quoted->second,
                   static_cast<double>(time.count()) / 1000, pid_, tid, arguments);
    out_ << std::string_view(line_.data(), line_.size());
  }

  std::ostream& out_;
  int pid_;
  bool is_empty_ = true;
  std::map<int, Bytes> requested_;
  std::map<std::string, std::string, std::less<>> quoted_;
  fmt::memory_buffer line_;
};

/// Each interval stands at its most, and a second counter has its least.
void add_series(const report::Device& device, const std::string& name, const report::History::Series& series,
                EventList& events) {
  const bool varies = series.least != series.most;
  for (std::size_t index = 0; index < series.most.size(); ++index) {
    const Time start = device.history.times[series.first + index], end = device.history.times[series.first + index + 1];
    events.counter(device.ordinal, name, start, series.most[index]);
    if (varies) events.counter(device.ordinal, name + ", least", start, series.least[index]);
    if (index + 1 == series.most.size()) events.counter(device.ordinal, name, end, series.most[index]);
  }
}

void add_memory(const report::Report& report, const report::Device& device, EventList& events) {
  if (!device.peak.estimated) add_series(device, "total", device.history.total, events);
  for (const report::History::Series& row : device.history.rows)
    add_series(device, fmt::format("{}, {}", report::entry_kind_named(row.kind).label, row.library), row, events);
  for (const report::History::Series& role : device.history.roles)
    add_series(device, fmt::format("role: {}", row_of(report::role_named(role.role)).label), role, events);
  for (std::size_t number = 0; const report::History::Series& site : device.history.sites) {
    const report::Stack* stack = find_stack(report, site.stack);
    add_series(device, fmt::format("site {}: {}", ++number, stack != nullptr ? report::place_of(*stack) : ""), site,
               events);
  }
  events.instant("peak", device.peak.time, report.process.pid,
                 {{"device", device.ordinal}, {"total_bytes", device.peak.total_bytes}});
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

void write_perfetto_events(const report::Report& report, std::ostream& out) {
  EventList events(out, report.process.pid);
  events.name("process_name", report.process.pid, report.process.command);
  for (const report::Thread& thread : report.threads) events.name("thread_name", thread.tid, thread.name);
  for (const report::Device& device : report.devices) add_memory(report, device, events);
  for (const report::Finding& finding : report.findings) {
    if (finding.suppressed) continue;
    events.instant(finding.kind, finding.culprit.time, finding.culprit.tid,
                   {{"severity", name_of(finding.severity)},
                    {"call", finding.culprit.call},
                    {"message", finding.message},
                    {"place", report::place_of({0, finding.stack, finding.python_stack})}});
  }
  for (const report::Phase& phase : report.phases) events.take(phase);
  events.finish();
}

void write_perfetto_events(const std::function<void(TraceSink&)>& read, std::ostream& out) {
  EventList events(out, 1);
  read(events);
  events.finish();
}

}  // namespace corral::cli
