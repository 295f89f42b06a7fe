// Recording a call that ran out of device memory, and whether the program got over it.
#include "report/out_of_memory.hpp"

#include "base/no_cancel.hpp"
#include "host/startup.hpp"
#include "report/text.hpp"
#include "shim/reporting/pytorch_cache.hpp"
#include "shim/reporting/reporter.hpp"
#include "shim/stacks/pytorch_options.hpp"

namespace corral {
namespace {

/// PyTorch empties its cache and tries again, and says so if that fails too.
bool will_try_again(Thread& thread, const Device& device, const StackTable& stacks, std::string_view call) {
  if ((call != row_of(Kind::device).resource.call && call != row_of(Kind::physical).resource.call) ||
      !sees_tensors(device.accounts))
    return false;
  const Owner owner = stacks.owner_of(thread.tag(Purpose::device_memory).stack);
  return owner.is_cache && owner.library == report::Library::pytorch;
}

}  // namespace

report::OutOfMemory Reporter::examine(const report::Culprit& culprit, Device& device, Bytes size) {
  const bool is_pytorchs_own = culprit.call == report::pytorch_allocator;
  const std::string library(
      row_of(is_pytorchs_own ? report::Library::pytorch : with_.stacks.owner_of(culprit.stack).library).name);
  constexpr std::size_t most_sites = 5;
  // Nothing that anyone holds explains a request for more than the device has.
  const bool impossible = size > device.total_bytes;
  // A program may try again and again while nothing changes.
  const auto level = [](const report::Ledger& ledger) { return report::sum_by_group(ledger, report::Moment::end); };
  const report::GroupSums level_now = level(device.meter.read(false));
  if (const std::lock_guard lock(notes_mutex_); failures_.contains(culprit.tid)) {
    const Failure& earlier = failures_.at(culprit.tid);
    if (earlier.device == &device && earlier.event.call == culprit.call && earlier.event.library == library &&
        culprit.time - earlier.event.time < std::chrono::seconds(1) && level(earlier.event.ledger) == level_now &&
        impossible == (earlier.event.requested > device.total_bytes)) {
      report::OutOfMemory again = earlier.event;
      again.requested = size;
      report::assess(again, device.ordinal, pytorch_options());
      return again;
    }
  }

  const report::Device state = survey_totals(device);
  report::OutOfMemory event{.time = culprit.time,
                            .tid = culprit.tid,
                            .thread_name = culprit.thread_name,
                            .requested = size,
                            .live = state.stats.active_bytes.all.current,
                            .idle = state.health.idle_bytes,
                            .holes = state.stats.inactive_split_bytes.all.current,
                            .largest_free_block = state.health.largest_free_block,
                            .device_total = device.total_bytes,
                            .call = culprit.call,
                            .recovered = true,
                            .library = library};
  if (with_.settings.limit) event.limit = device.account().limit;
  const report::Ledger& ledger = event.ledger = device.meter.read(!impossible && !with_.contexts.exiting);
  event.outside_pool = ledger.total_bytes - std::min<Bytes>(ledger.total_bytes, state.stats.reserved_bytes.all.current);
  event.other_processes_measured = ledger.measured;

  // A context that could not be made leaves no way to ask CUDA.
  const Context* current = with_.contexts.find(with_.contexts.driver.current());
  const Bytes not_ours = device.total_bytes - std::min(device.total_bytes, ledger.total_bytes);
  const bool can_ask = current != nullptr && &current->device == &device;
  if (const auto memory = can_ask ? with_.contexts.driver.memory(device.is_integrated) : std::nullopt) {
    event.device_free = memory->unused;
    event.device_total = memory->total;
    event.page_cache = memory->available - memory->unused;
  } else {
    event.device_free = not_ours - std::min(not_ours, ledger.other_processes.value_or(not_ours));
  }
  // NVML leaves out the processes of other containers; and CUDA counts a few MiB of each context that NVML does not.
  event.other_processes = not_ours - std::min(not_ours, event.device_free + event.page_cache);
  if (event.other_processes < ledger.other_processes.value_or(0) + 64 * MiB)
    event.other_processes = std::min(event.other_processes, ledger.other_processes.value_or(0));

  if (!impossible) {
    if (!is_pytorchs_own) event.releasable = releasable_by_pytorch(with_.ledger, device, with_.stacks);
    event.leaked = sites_.leaks(device, ledger, false).on_device;
    event.holders = SiteSurvey::holders(device, report::Moment::end);
    keep_largest(event.holders, most_sites, with_.threads.list());
    event.sites = sites_.largest(device);
    std::erase_if(event.sites, [&](const report::Site& site) {
      const bool is_drivers = report::entry_kind_named(site.kind).group == report::Group::driver;
      return site.bytes <= ledger.total_bytes / (is_drivers ? 4 : 100) ||
             site.kind == row_of(Kind::pinned).resource.key || site.kind == row_of(Kind::managed).resource.key;
    });
    std::stable_sort(event.sites.begin(), event.sites.end(),
                     [](const auto& one, const auto& other) { return one.bytes > other.bytes; });
    event.sites.resize(std::min(event.sites.size(), most_sites));
  }
  report::assess(event, device.ordinal, pytorch_options());
  return event;
}

void Reporter::print(const report::OutOfMemory& event, spdlog::level::level_enum level) {
  std::vector<report::Stack> stacks;
  for (const report::Site& site : event.sites) {
    StackTable::Readable stack = with_.stacks.readable(site.stack);
    stacks.push_back({site.stack, std::move(stack.frames), std::move(stack.python_frames)});
  }
  with_.log.log(level, report::describe(event, stacks));
}

// Frameworks run out on purpose, to size a workspace or a cache. So of a thread's repeated or ever smaller requests
// only the first gets a record, and only the first few records are printed. After eight, one is taken at most once a
// second, in place of the latest.
void Reporter::ran_out_of_memory(Thread& thread, Device& device, std::string_view call, Bytes size) {
  using std::chrono::seconds;
  constexpr std::size_t printed = 3, kept = 8, most_threads = 64;
  const NoCancel no_cancel;
  with_.review.note_change();
  if (will_try_again(thread, device, with_.stacks, call)) return;
  Failure failure{.culprit = thread.culprit(std::string(call)), .device = &device, .progress = device.progress.now()};
  const report::OutOfMemory& event = failure.event = examine(failure.culprit, device, size);
  const bool has_many_blocks = device.statistics().allocation.all.current > 10'000;

  std::unique_lock lock(notes_mutex_);
  std::vector<report::OutOfMemory>& records = out_of_memory_[device.ordinal];
  const report::OutOfMemory* last =
      !records.empty() && event.time - records.back().time < seconds(1) ? &records.back() : nullptr;
  const bool probes = last != nullptr && last->tid == event.tid && size <= last->requested &&
                      (size > device.total_bytes) == (last->requested > device.total_bytes);
  const bool is_recorded = !probes && (last == nullptr || records.size() < kept);
  if (is_recorded) {
    records.resize(std::min(records.size(), kept - 1));
    records.push_back(event);
  }
  const bool prints = is_recorded && records.size() <= printed;
  failure.printed = prints || (probes && records.size() <= printed && last->message == event.message);

  // The program may well abort next. But it may only be probing, and a report of very many blocks takes a while.
  const bool can_wait = size > device.total_bytes && has_many_blocks;
  const auto earlier = failures_.find(thread.tid);
  const bool is_on_disk = earlier != failures_.end() && earlier->second.saved;
  const bool saves = !can_wait && with_.settings.report_interval > Time{} && !(is_on_disk && probes) &&
                     event.time >= next_urgent_save_;
  if (saves) next_urgent_save_ = std::max<Time>(next_urgent_save_, event.time - seconds(kept)) + seconds(1);
  failure.saved = saves || is_on_disk;
  if (failures_.size() == most_threads) failures_.erase(failures_.begin());
  failures_[thread.tid] = failure;
  thread.to_recover = std::clamp<Bytes>(size, 1, MiB);  // Cleaning up may take a little.
  lock.unlock();

  if (prints) print(event, spdlog::level::warn);
  if (is_recorded && with_.settings.dump.oom) dump("out of memory for " + report::format_bytes(size));
  if (saves) save(false, 1024);
}

[[gnu::noinline]] void Reporter::recover(Thread& thread, Bytes size) {
  if ((thread.to_recover -= std::min(thread.to_recover, size)) > 0) return;
  std::unique_lock lock(notes_mutex_);
  const auto failure = failures_.extract(thread.tid);
  lock.unlock();
  with_.review.note_change();
  if (failure && failure.mapped().saved) save(false, 1024);  // The program may leave by _exit.
}

// A program that is dying may still do a little work, and other threads a lot, but not for long.
std::vector<Reporter::Failure> Reporter::unrecovered() {
  const std::lock_guard lock(notes_mutex_);
  std::vector<Failure> standing;
  for (const auto& [tid, failure] : failures_) {
    const bool went_on = failure.device->progress.now() - failure.progress >= 100 &&
                         precise_now() - failure.event.time >= std::chrono::seconds(3);
    if (!succeeded_ && !went_on) standing.push_back(failure);
  }
  return standing;
}

report::Finding Reporter::finding_for(const Failure& failure) {
  return {.kind = report::kind::out_of_memory,
          .severity = report::Severity::error,
          .device = failure.device->ordinal,
          .culprit = failure.culprit,
          .message = failure.event.message,
          .advice = failure.event.advice,
          .bytes = failure.event.requested};
}

}  // namespace corral
