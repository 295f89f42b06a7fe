#include "cli/formats/formats.hpp"

#include <fmt/compile.h>

#include <ostream>

#include <algorithm>
#include <map>

#include "cli/job/job.hpp"
#include "cli/progress.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

std::string folded_frame(std::string_view name) {
  std::string text = report::printable(name);
  std::replace(text.begin(), text.end(), ';', ':');
  return ';' + text;
}

std::string folded_frames(const report::Stack& stack) {
  std::string text;
  for (const auto* frames : {&stack.frames, &stack.python_frames}) {
    for (const report::Frame& frame : *frames) {
      const std::string function = frame.function.empty() ? "" : report::qualified_name(frame) + ' ';
      const std::string location = report::location_of(frame);
      text.insert(0, folded_frame(location.empty() ? frame.function : fmt::format("{}({})", function, location)));
    }
  }
  return text;
}

}  // namespace

std::string folded_stacks(const report::Report& report, bool at_peak) {
  std::map<std::string, Bytes> stacks;
  for (const report::Device& device : report.devices) {
    for (const report::Holdings::Holder& holder : (at_peak ? device.peak : device.end).holders) {
      const report::EntryKindRow kind = report::entry_kind_named(holder.kind);
      const report::Stack* stack = find_stack(report, holder.stack);
      const std::string frames = stack != nullptr                           ? folded_frames(*stack)
                                 : kind.group <= report::Group::allocations ? folded_frame("(other stacks)")
                                                                            : "";
      const std::string role = holder.role.empty() ? "" : folded_frame(row_of(report::role_named(holder.role)).label);
      stacks[fmt::format("GPU {}{}{}{}", device.ordinal, folded_frame(kind.label), role, frames)] += holder.bytes;
    }
  }
  std::string text;
  for (const auto& [stack, bytes] : stacks) text += fmt::format("{} {}\n", stack, bytes);
  return text;
}

// The pointers' leading zeros tell it from a log that RMM wrote, which must never be replaced.
void write_rmm_log(const Trace& trace, std::ostream& out) {
  out << "Thread,Time,Action,Pointer,Size,Stream\n";
  Progress progress("converting");
  for (std::size_t done = 0; const TracedCall& call : trace.calls) {
    progress.advance(++done, trace.calls.size());
    if (call.effect == Effect::none) continue;
    const std::chrono::hh_mm_ss clock(std::chrono::floor<std::chrono::microseconds>(call.time));
    out << fmt::format(FMT_COMPILE("{},{:02}:{:02}:{:02}.{:06},{},{:#018x},{},0x0\n"), call.tid,
                       clock.hours().count() % 24, clock.minutes().count(), clock.seconds().count(),
                       clock.subseconds().count(), call.effect == Effect::allocate ? "allocate" : "free", call.address,
                       call.bytes);
  }
}

}  // namespace corral::cli
