#include "shim/reporting/failures.hpp"

#include "base/no_cancel.hpp"
#include "base/wait_until.hpp"
#include "report/text.hpp"
#include "shim/reporting/chunk_maps.hpp"

namespace corral {
namespace {

constexpr std::size_t most_threads = 64;

}  // namespace

void Failures::note_failed_call(Thread& thread, Device& device, const std::string& call, Bytes size) {
  const NoCancel no_cancel;
  if (call == row_of(Kind::device).resource.call || call == row_of(Kind::physical).resource.call) {
    const Attribution::Entry asker = device.attribution.of(Kind::device, thread.tag(Purpose::device_memory).stack);
    const LibraryRow& row = row_of(asker.library);
    const bool is_first_try = asker.is_cache && !std::exchange(thread.is_retrying, true);
    if (asker.holds_blocks && (row.retries || (row.tries_twice && is_first_try))) return file_.note_change();
  }
  report::Culprit culprit = thread.culprit(call);
  const Owner caller = with_.stacks.owner_of(culprit.stack);
  note(thread, device, std::move(culprit), caller.library, size,
       std::array{thread.tag(Purpose::device_memory).stack, thread.tag(Purpose::other).stack});
  settle();
}

void Failures::note_refusal(Thread& thread, Device& device, Library pool, Bytes size, report::StackId stack) {
  const NoCancel no_cancel;
  note(thread, device, thread.culprit(report::allocator_of(row_of(pool).name)), pool, size, std::array{stack});
  hand_over(pool);
}

// A framework throws, and its program ends in a way that waits for corral. Any other pool may return null to a program
// that then crashes. So the first few times, that pool does wait, for a bounded time.
void Failures::hand_over(Library pool) {
  if (!ask_to_settle_()) return settle();
  if (row_of(pool).recognise == nullptr && waits_++ < 6)
    wait_until([&] { return is_settled(); }, std::chrono::seconds(1));
}

void Failures::note(Thread& thread, Device& device, report::Culprit culprit, Library library, Bytes size,
                    std::span<const report::StackId> stacks) {
  std::unique_lock lock(noting_);
  if (latest_.size() > most_threads) latest_.clear();
  std::shared_ptr<Evidence> evidence = latest_[thread.tid];
  lock.unlock();
  if (!evidence || !evidence->covers(device, culprit, library, size))
    evidence = std::make_shared<Evidence>(with_, leaks_, device, culprit, library, size, stacks);
  thread.refused = size;
  thread.to_recover = std::clamp<Bytes>(size, 1, MiB);  // Cleaning up may take a little.
  enqueue({std::move(culprit), size, std::move(evidence), device.course.progress.now()});
}

[[gnu::noinline]] void Failures::note_recovery(Thread& thread, Bytes size, Library pool) {
  if ((thread.to_recover -= std::min(thread.to_recover, size)) > 0) return;
  const NoCancel no_cancel;
  enqueue({{thread.tid}});
  const Owner caller =
      pool != Library::unknown ? Owner{pool, true} : with_.stacks.owner_of(thread.tag(Purpose::device_memory).stack);
  caller.is_cache ? hand_over(caller.library) : settle();
}

// Where a program fails faster than that can be judged, a thread's latest takes the place of its one before.
void Failures::enqueue(Failure failure) {
  constexpr std::size_t longest = 64;
  const std::lock_guard lock(noting_);
  latest_[failure.culprit.tid] = failure.evidence;
  if (unjudged_.size() >= longest) {
    const auto before = std::find_if(unjudged_.rbegin(), unjudged_.rend(),
                                     [&](const Failure& each) { return each.culprit.tid == failure.culprit.tid; });
    if (before != unjudged_.rend()) unjudged_.erase(std::prev(before.base()));
  }
  unjudged_.push_back(std::move(failure));
  ++noted_;
  file_.note_change();
}

void Failures::settle() {
  const std::uint64_t noted = noted_;
  if (settled_ >= noted) return;
  std::unique_lock lock(judging_);
  judge_noted();
  const std::uint64_t due = saves_due_;
  lock.unlock();
  if (saves_made_ < due) file_.save(false, ReportFile::few_blocks);
  lock.lock();
  saves_made_ = std::max(saves_made_.load(), due);
  settled_ = std::max(settled_.load(), noted);
}

void Failures::judge_noted() {
  std::unique_lock lock(noting_);
  std::deque<Failure> noted = std::exchange(unjudged_, {});
  lock.unlock();
  for (Failure& failure : noted) {
    if (failure.evidence) {
      judge(std::move(failure));
    } else if (const auto ended = failures_.extract(failure.culprit.tid); ended && ended.mapped().saved) {
      ++saves_due_;
    }
  }
}

// Frameworks run out on purpose, to size a workspace or a cache. So of a thread's repeated or ever smaller requests
// only the first gets a record, and only the first few records are printed. After eight, one is taken at most once a
// second, in place of the latest.
void Failures::judge(Failure failure) {
  using std::chrono::seconds;
  constexpr std::size_t printed = 3, kept = 8;
  Device& device = failure.evidence->device;
  const Bytes size = failure.size;
  if (earlier_.size() > most_threads) earlier_.clear();
  const std::shared_ptr<Evidence> before = std::exchange(earlier_[failure.culprit.tid], failure.evidence);
  const report::OutOfMemory& event = failure.event = failure.evidence->judge(with_, sites_, leaks_, size, before.get());

  std::vector<report::OutOfMemory>& records = records_[device.ordinal];
  const report::OutOfMemory* last =
      !records.empty() && event.time - records.back().time < seconds(1) ? &records.back() : nullptr;
  const bool probes = last != nullptr && last->tid == event.tid && size <= last->requested &&
                      event.cause == last->cause &&
                      (size > device.total_bytes) == (last->requested > device.total_bytes);
  const bool is_recorded = !probes && (last == nullptr || records.size() < kept);
  if (is_recorded) {
    records.resize(std::min(records.size(), kept - 1));
    records.push_back(event);
  }
  const bool prints = is_recorded && records.size() <= printed;
  failure.printed = prints || (probes && records.size() <= printed && last->message == event.message);
  if (prints) print(event, spdlog::level::warn);
  if (is_recorded && with_.settings.dump.oom) dump_chunks(with_, "out of memory for " + report::format_bytes(size));

  // The program may well abort next. But it may only be probing, and a report of very many blocks takes a while.
  const bool can_wait = size > device.total_bytes && device.statistics().allocation.all.current > 10'000;
  const auto earlier = failures_.find(event.tid);
  const bool is_on_disk = earlier != failures_.end() && earlier->second.saved;
  const bool saves = !can_wait && with_.settings.report_interval > Time{} && !(is_on_disk && probes) &&
                     event.time >= next_urgent_save_;
  if (saves) next_urgent_save_ = std::max<Time>(next_urgent_save_, event.time - seconds(kept)) + seconds(1);
  saves_due_ += saves ? 1 : 0;
  failure.saved = saves || is_on_disk;
  if (failures_.size() == most_threads) failures_.erase(failures_.begin());
  failures_[failure.culprit.tid] = failure;
}

void Failures::print(const report::OutOfMemory& event, spdlog::level::level_enum level) const {
  std::vector<report::Stack> stacks;
  stacks.reserve(event.sites.size());
  for (const report::Site& site : event.sites) stacks.push_back(with_.stacks.readable(site.stack));
  with_.log.log(level, report::describe(event, stacks));
}

// A program that is dying may still do a little work, and other threads a lot, but not for long.
std::vector<const Failures::Failure*> Failures::unrecovered() {
  judge_noted();
  std::vector<const Failure*> standing;
  for (const auto& [tid, failure] : failures_) {
    const bool went_on = failure.evidence->device.course.progress.now() - failure.progress >= 100 &&
                         precise_now() - failure.event.time >= std::chrono::seconds(3);
    if (!succeeded_ && !went_on) standing.push_back(&failure);
  }
  return standing;
}

void Failures::finish(bool succeeded) {
  const std::lock_guard lock(judging_);
  succeeded_ = succeeded;
  for (const Failure* failure : unrecovered()) {
    if (!failure->printed) print(failure->event, spdlog::level::err);
  }
}

std::vector<report::Finding> Failures::findings() {
  const std::lock_guard lock(judging_);
  std::vector<report::Finding> found;
  for (const Failure* failure : unrecovered()) {
    found.push_back({.kind = report::kind::out_of_memory,
                     .severity = report::Severity::error,
                     .device = failure->evidence->device.ordinal,
                     .culprit = failure->culprit,
                     .message = failure->event.message,
                     .advice = failure->event.advice,
                     .bytes = failure->event.requested});
  }
  return found;
}

// The failure that ended the program comes last, whether or not it had a record.
std::vector<report::OutOfMemory> Failures::records_of(const Device& device) {
  const std::lock_guard lock(judging_);
  const std::vector<const Failure*> standing = unrecovered();
  std::vector<report::OutOfMemory> records = records_[device.ordinal];
  for (const Failure* failure : standing) {
    if (&failure->evidence->device != &device) continue;
    const report::OutOfMemory& event = failure->event;
    std::erase_if(records, [&](const auto& record) {
      return record.time == event.time || (record.tid == event.tid && record.message == event.message);
    });
    records.emplace_back(event).recovered = false;
  }
  return records;
}

}  // namespace corral
