// Recording and explaining a cudaMalloc that ran out of memory.
#include "base/no_cancel.hpp"
#include "host/startup.hpp"
#include "report/advice.hpp"
#include "report/strays.hpp"
#include "report/text.hpp"
#include "shim/driver/nvml.hpp"
#include "shim/reporting/reporter.hpp"

namespace corral {

report::OutOfMemory Reporter::examine(Device& device, Bytes size, int tid) {
  // Nothing that anyone holds explains a request for more than the device has.
  const bool impossible = size > device.total_bytes;
  std::size_t no_blocks = 0;
  report::Omitted omitted;
  report::Device state = impossible ? survey_totals(device) : survey(device, no_blocks, omitted);
  keep_largest(state.holders, 5, with_.threads.list());
  report::OutOfMemory event{.time = precise_now(),
                            .tid = tid,
                            .thread_name = thread_name(tid),
                            .requested = size,
                            .live = state.stats.active_bytes.all.current,
                            .idle = state.health.idle_bytes,
                            .holes = state.stats.inactive_split_bytes.all.current,
                            .largest_free_block = state.health.largest_free_block,
                            .holders = std::move(state.holders)};
  if (with_.settings.limit) event.limit = device.account().limit;
  with_.contexts.driver.mem_info(&event.device_free, &event.device_total);

  const Bytes reserved = state.stats.reserved_bytes.all.current;
  const std::optional<Bytes> held =
      with_.contexts.exiting || impossible ? std::nullopt : nvml::bytes_held_on(device.uuid);
  if (held >= reserved) {
    event.outside_pool = *held - reserved;
    event.other_processes_measured = true;
  } else {
    event.outside_pool = device.known_bytes() - std::min(device.known_bytes(), reserved);
    for (const report::Context& context : state.contexts)
      event.outside_pool += context.destroyed ? 0 : report::estimated_context_bytes;
  }
  event.other_processes =
      event.device_total - std::min(event.device_total, event.device_free + reserved + event.outside_pool);
  report::assess(event, device.ordinal);
  return event;
}

// Frameworks run out on purpose, to size a workspace or a cache. So of a thread's repeated or ever smaller requests
// only the first is examined, and only the first few records are printed. After eight, one is taken at most once a
// second, in place of the latest.
void Reporter::ran_out_of_memory(Device& device, Bytes size, int tid) {
  constexpr std::size_t printed = 3, kept = 8;
  const NoCancel no_cancel;
  with_.review.note_change();
  std::unique_lock lock(notes_mutex_);
  DeviceNotes& notes = notes_[device.ordinal];
  if (!notes.out_of_memory.empty() && now() - notes.last_out_of_memory < std::chrono::seconds(1)) {
    const report::OutOfMemory& last = notes.out_of_memory.back();
    const bool probes = last.tid == tid && size <= last.requested &&
                        (size > device.total_bytes) == (last.requested > device.total_bytes);
    if (probes || notes.out_of_memory.size() == kept) return;
  }
  notes.last_out_of_memory = now();
  lock.unlock();

  const report::OutOfMemory event = examine(device, size, tid);
  lock.lock();
  notes.out_of_memory.resize(std::min(notes.out_of_memory.size(), kept - 1));
  notes.out_of_memory.push_back(event);
  const bool prints = notes.out_of_memory.size() <= printed;
  lock.unlock();

  if (prints) {
    std::vector<report::Stack> stacks;
    for (const report::Holder& holder : event.holders) {
      StackTable::Readable stack = with_.stacks.readable(holder.stack);
      stacks.push_back({holder.stack, std::move(stack.frames), std::move(stack.python_frames)});
    }
    with_.log.warn(report::describe(event, stacks));
  }
  if (with_.settings.dump.oom) dump("out of memory for " + report::format_bytes(size));
  // The program may well abort next. But it may only be probing, and a report of very many blocks takes a while.
  const bool can_wait = size > device.total_bytes && device.statistics().allocation.all.current > 10'000;
  if (prints && !can_wait && with_.settings.report_interval > Time{}) save(false);
}

}  // namespace corral
