#include "shim/allocator/stream_pools.hpp"

#include "host/startup.hpp"

namespace corral {

Device* StreamPools::device_of(CUmemoryPool pool) const {
  for (const Context& context : contexts_.live()) {
    if (context.device.meter.has_pool(pool)) return &context.device;
    CUmemoryPool by_default = nullptr;
    const RelaxedCapture relaxed(contexts_.driver);
    contexts_.driver.default_pool(&by_default, context.device.ordinal);
    if (pool == by_default) return &context.device;
  }
  return nullptr;
}

CUmemoryPool StreamPools::note_allocation(CUmemoryPool pool, const Device& device, Bytes size,
                                          std::optional<Time> took) {
  if (pool == nullptr && contexts_.driver.current_pool(&pool, device.ordinal) != CUDA_SUCCESS) return nullptr;
  std::unique_lock lock(lock_);
  auto entry = records_.find(pool);
  if (entry == records_.end()) {
    lock.unlock();
    Device* owner = device_of(pool);
    if (owner == nullptr) return nullptr;
    lock.lock();
    entry = records_.try_emplace(pool, policy_).first;
    entry->second.device = owner;
    entry->second.demand.pass_time(now());
  }
  Record& record = entry->second;
  if (record.is_programs) return nullptr;
  if (took) record.demand.pass_time(now());
  record.demand.note_allocation(size);

  Usage& usage = usage_[record.device];
  ++usage.reuse.allocations;
  waits_at_free_.store(UINT64_MAX, std::memory_order_relaxed);
  if (!took) return pool;
  if (record.threshold == 0) {
    ++usage.regrowths;
    usage.regrowth_time += *took;
  } else if (usage.regrowths > 0) {
    ++usage.reuse.served;
    usage.reuse.saved_time += std::max<Time>(usage.regrowth_time / usage.regrowths - *took, {});
  }
  return pool;
}

void StreamPools::note_free(CUmemoryPool pool, Bytes size) {
  const std::lock_guard lock(lock_);
  const auto entry = records_.find(pool);
  if (entry == records_.end() || entry->second.is_programs) return;
  Record& record = entry->second;
  record.demand.note_free(size);
  waits_at_free_.store(contexts_.waits.begun(), std::memory_order_relaxed);
  set_threshold(pool, record, record.crowded ? 0 : wanted_by(record));
}

// Outside relaxed mode, these calls would end a capture.
void StreamPools::set_threshold(CUmemoryPool pool, Record& record, Bytes threshold) {
  if (threshold == record.threshold) return;
  const RelaxedCapture relaxed(contexts_.driver);
  cuuint64_t value = threshold;
  if (contexts_.driver.set_pool_attribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &value) == CUDA_SUCCESS)
    record.threshold = threshold;
  record.highest = std::max(record.highest, record.threshold);
}

// The threshold takes effect only in a wait, and the program may make none. A trim waits for nothing.
void StreamPools::release(CUmemoryPool pool, Record& record, Bytes down_to) {
  if (record.highest <= down_to || record.is_programs) return;
  set_threshold(pool, record, down_to);
  const RelaxedCapture relaxed(contexts_.driver);
  pool::Account& chunks = record.device->account();
  ++chunks.releases_begun;
  contexts_.driver.trim_pool(pool, down_to);
  ++chunks.releases_ended;
  record.highest = down_to;
}

CUresult StreamPools::leave_to_program(CUmemoryPool pool, const std::function<CUresult()>& driver_call) {
  const std::lock_guard lock(lock_);
  const CUresult result = driver_call();
  if (result == CUDA_SUCCESS) records_.try_emplace(pool, policy_).first->second.is_programs = true;
  return result;
}

CUresult StreamPools::ask_threshold(CUmemoryPool pool, cuuint64_t* value,
                                    const std::function<CUresult()>& driver_call) {
  const std::lock_guard lock(lock_);
  const CUresult result = driver_call();
  const auto entry = records_.find(pool);
  if (result == CUDA_SUCCESS && entry != records_.end() && !entry->second.is_programs) *value = 0;
  return result;
}

void StreamPools::forget(CUmemoryPool pool) {
  const std::lock_guard lock(lock_);
  if (const auto entry = records_.find(pool); entry != records_.end()) {
    release(pool, entry->second, 0);
    records_.erase(entry);
  }
}

void StreamPools::review(Device& device, const std::function<bool()>& has_room) {
  const auto is_minded = [&](const Record& record) {
    return record.device == &device && !record.is_programs && (record.highest > 0 || record.crowded);
  };
  std::unique_lock lock(lock_);
  for (auto& [pool, record] : records_) record.demand.pass_time(now());
  if (std::none_of(records_.begin(), records_.end(), [&](const auto& entry) { return is_minded(entry.second); }))
    return;
  lock.unlock();
  const bool is_full = !has_room();  // Slow, and each of the program's calls takes the lock.
  lock.lock();
  for (auto& [pool, record] : records_) {
    if (!is_minded(record)) continue;
    const Bytes wanted = wanted_by(record);
    record.crowded = is_full && wanted > 0;
    release(pool, record, record.crowded ? 0 : std::min(record.threshold, wanted));
  }
}

void StreamPools::release_idle(const Device* device) {
  const std::lock_guard lock(lock_);
  for (auto& [pool, record] : records_) {
    if (device == nullptr || record.device == device) release(pool, record, 0);
  }
}

void StreamPools::release_idle(CUmemoryPool pool) {
  const std::lock_guard lock(lock_);
  if (const auto entry = records_.find(pool); entry != records_.end()) release(pool, entry->second, 0);
}

report::Reuse StreamPools::reuse_on(const Device& device) const {
  const std::lock_guard lock(lock_);
  const auto entry = usage_.find(&device);
  return entry != usage_.end() ? entry->second.reuse : report::Reuse{};
}

}  // namespace corral
