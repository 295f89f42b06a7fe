#include "shim/allocator/rescues.hpp"

#include <cxxabi.h>

#include "base/wait_until.hpp"
#include "report/survival.hpp"
#include "shim/stacks/python.hpp"
#include "shim/system/own_thread.hpp"

namespace corral {
namespace {

constexpr std::chrono::seconds patience(5);

Bytes unused_in(const report::Ledger& ledger, report::EntryKind kind, Library library) {
  for (const report::LedgerEntry& entry : ledger.entries) {
    if (entry.kind == row_of(kind).key && entry.library == row_of(library).name) return entry.bytes;
  }
  return 0;
}

Bytes unused_by(Device& device, Library pool) {
  return unused_in(device.meter.read(false), Attribution::cache_kind(pool), pool);
}

bool would_fit(const Need& need, Bytes free, Bytes cached) {
  return need.size > 0 ? need.size <= free + cached : lack_of(need, free).has_value();
}

/// Returns what the process has given back meanwhile.
Bytes measure(Device& device, auto action) {
  const Bytes before = device.meter.read(false).total_bytes;
  action();
  device.account().note_room_made();
  return less(before, device.meter.read(false).total_bytes);
}

}  // namespace

Bytes Rescues::cached_on(Device& device) {
  const report::Ledger ledger = device.meter.read(false);
  Bytes cached = 0;
  for (std::size_t index = 0; index < library_count(); ++index) {
    const Library pool{static_cast<std::uint8_t>(index)};
    if (row_of(pool).find_release != nullptr) cached += unused_in(ledger, Attribution::cache_kind(pool), pool);
  }
  return cached;
}

// A trim waits for nothing.
bool Rescues::trim_driver_pools(const Need& need, const Asker& asker) {
  Device& device = *need.device;
  const Bytes unused = bytes_of(device.meter.read(false), report::EntryKind::stream_ordered_cache);
  if (unused == 0 || !would_fit(need, contexts_.free_on(device).value_or(0), unused + cached_on(device))) return false;
  const RelaxedCapture relaxed(contexts_.driver);
  return note(device, asker, Library::cuda, measure(device, [&] {
                const Meter::Change change(device.meter);
                device.meter.trim_pools();
              }));
}

std::vector<Rescues::Cache> Rescues::caches_on(Device& device, Library but) {
  std::vector<Cache> caches;
  for (std::size_t index = 0; index < library_count(); ++index) {
    const Library pool{static_cast<std::uint8_t>(index)};
    if (pool == but || row_of(pool).find_release == nullptr || !device.attribution.hears_from(pool)) continue;
    const Bytes unused = unused_by(device, pool);
    std::unique_lock lock(mutex_);
    if (unused < pool::page || unused == kept_[{device.ordinal, pool}]) continue;
    lock.unlock();
    if (auto release = row_of(pool).find_release(std::bind_front(&StackTable::function_at, &stacks_)))
      caches.push_back({pool, std::move(release)});
  }
  return caches;
}

void Rescues::await_release() const {
  wait_until([&] { return releasers_ == 0; }, Time(latest_deadline_) - precise_now());
}

// A cache that another thread has emptied since the call failed looks like no cache at all. Whoever holds a pool's lock
// or the GIL must not wait for that, since the release may need it.
bool Rescues::follow_others(const Need& need, const Asker& asker) const {
  Device& device = *need.device;
  if (precise_now() > Time(latest_deadline_)) return false;
  if (releasers_ > 0 && !python::holds_lock() && !asker.owner().is_cache) await_release();
  const Bytes idle = bytes_of(device.meter.read(false), report::EntryKind::pool_idle);
  if (!device.account().is_releasing() && need.size > idle + contexts_.free_on(device).value_or(0)) return false;
  return device.account().note_room_made(), true;
}

// The release runs on a thread of its own, since the caller may hold a lock that it needs, and only a wait can be given
// up. To the hooks, that thread is one of the program's.
Bytes Rescues::empty(Device& device, const Cache& cache) {
  CUcontext context = nullptr;
  contexts_.on_device(device, [&] { context = contexts_.driver.current(); });
  if (context == nullptr || releasers_ > 0) return 0;
  const auto release = [this, context, release = cache.release] {
    is_own_thread = false;
    is_releasing = true;
    try {
      const CurrentContext current(contexts_.driver, context);
      const RelaxedCapture relaxed(contexts_.driver);
      release();
    } catch (const abi::__forced_unwind&) {
      throw;
    } catch (...) {  // The framework will tell the program of the same fault.
    }
    if (Thread::current != nullptr) Thread::current->is_listed_alone = false;
    --releasers_;
  };
  const Bytes given = measure(device, [&] {
    latest_deadline_ = (precise_now() + patience).count();
    ++releasers_;
    if (start_own_thread("corral-rescue", release) != 0) --releasers_;
    await_release();
  });
  if (releasers_ > 0 && python::holds_lock()) waits_for_gil_ = true;
  const Bytes left = releasers_ == 0 ? unused_by(device, cache.library) : 0;
  const std::lock_guard lock(mutex_);
  kept_[{device.ordinal, cache.library}] = left;
  return given;
}

// A framework's release waits for the GPU under its lock. At rest, that cannot last.
bool Rescues::empty_caches(const Need& need, const Asker& asker) {
  Device& device = *need.device;
  const Bytes free = contexts_.free_on(device).value_or(0);
  const Bytes cached = cached_on(device);
  if (cached == 0 || !would_fit(need, free, cached) || (waits_for_gil_ && python::holds_lock())) return false;
  const Owner owner = asker.owner();
  const std::vector<Cache> caches = caches_on(device, owner.is_cache ? owner.library : Library::unknown);
  if (caches.empty()) return false;
  rest_.run([&] {
    for (const Cache& cache : caches) note(device, asker, cache.library, empty(device, cache));
  });
  return true;
}

void Rescues::empty_all(Device& device) {
  std::unique_lock lock(mutex_);
  kept_.clear();  // The same figure may be of other segments by now.
  lock.unlock();
  for (const Cache& cache : caches_on(device, Library::unknown)) empty(device, cache);
}

// A program's own question changes nothing: it may be a monitor's.
bool Rescues::before_answer(Device& device, Bytes free, Thread& thread) {
  const Time start = precise_now();
  const bool has_time = Time(time_on_answers_) < std::chrono::seconds(2) + start / 100;
  if (free >= std::min(GiB, device.total_bytes / 16) || !has_time || cached_on(device) <= free) return false;
  const Asker asker{thread, stacks_, "cudaMemGetInfo"};
  const bool helps = row_of(asker.owner().library).by_nvidia && empty_caches({.device = &device}, asker);
  time_on_answers_ += (precise_now() - start).count();
  return helps;
}

bool Rescues::note(Device& device, const Asker& asker, Library giver, Bytes given) {
  constexpr std::size_t most_places = 100;
  if (given == 0) return false;
  const report::Culprit culprit = asker.thread.culprit(asker.call);
  const Library library = asker.owner().library;
  const std::lock_guard lock(mutex_);
  const std::tuple key(device.ordinal, giver, records_.size() < most_places ? culprit.stack : 0);
  Record& record = records_.try_emplace(key, Record{culprit, library}).first->second;
  ++record.count;
  record.most = std::max(record.most, given);
  return true;
}

void Rescues::add_to(std::vector<report::Finding>& findings) const {
  std::unique_lock lock(mutex_);
  const auto records = records_;
  lock.unlock();
  for (const auto& [key, record] : records) {
    const auto& [device, giver, stack] = key;
    findings.push_back(report::rescue_finding({device, record.culprit, row_of(record.asker).name,
                                               giver == Library::cuda ? "cudaMallocAsync" : row_of(giver).name,
                                               record.count, record.most}));
  }
}

}  // namespace corral
