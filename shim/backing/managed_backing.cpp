#include "shim/backing/managed_backing.hpp"

namespace corral {

CUresult ManagedBacking::allocate(Address& address, Bytes size, bool /*direct*/, pool::Tag /*asker*/) {
  return driver_.managed_alloc(&address, size, CU_MEM_ATTACH_GLOBAL);
}

void ManagedBacking::free_chunks(const pool::Release& idle) {
  for (const Address chunk : idle.chunks) {
    std::unique_lock lock(mutex_);
    histories_.erase(chunk);
    lock.unlock();
    free(chunk);
  }
}

// Its pages may lie on either side.
Bytes ManagedBacking::room() { return std::min(host_room(), DeviceBacking::room()); }

void ManagedBacking::forget_context() {
  DeviceBacking::forget_context();
  const std::lock_guard lock(mutex_);
  histories_.clear();
}

void ManagedBacking::note_change(Address block, Change change) {
  const std::lock_guard lock(mutex_);
  histories_[block].changes |= change;
}

void ManagedBacking::note_prefetch(Address block, Address start, Bytes size) {
  const Bytes page = getpagesize();
  Address end = round_up(start + size, page);
  start -= start % page;
  const std::lock_guard lock(mutex_);
  std::map<Address, Address>& ranges = histories_[block].prefetched;
  for (auto next = ranges.upper_bound(end); next != ranges.begin() && std::prev(next)->second >= start;) {
    start = std::min(start, std::prev(next)->first);
    end = std::max(end, std::prev(next)->second);
    ranges.erase(std::prev(next));
  }
  ranges.emplace(start, end);
}

bool ManagedBacking::has_stale_prefetch(Address block, Address start, Bytes size) const {
  const std::lock_guard lock(mutex_);
  const auto entry = histories_.find(block);
  if (entry == histories_.end() || !entry->second.prefetched_before) return false;
  const std::map<Address, Address>& ranges = entry->second.prefetched;
  const auto next = ranges.upper_bound(start);
  return next == ranges.begin() || std::prev(next)->second < start + size;
}

bool ManagedBacking::renew(Address block, Bytes size) {
  std::unique_lock lock(mutex_);
  const auto entry = histories_.find(block);
  if (entry == histories_.end()) return true;
  History& history = entry->second;
  const unsigned changes = std::exchange(history.changes, 0);
  history.prefetched_before = history.prefetched_before || !history.prefetched.empty();
  history.prefetched.clear();
  lock.unlock();
  if (changes == 0) return true;

  const CurrentContext current(driver_, context_.handle);
  const RelaxedCapture relaxed(driver_);
  const unsigned on = 1;
  if ((changes & flagged) != 0 &&
      driver_.set_pointer_attribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block) != CUDA_SUCCESS)
    return false;
  if ((changes & advised) != 0 && !withdraw_advice(block, size)) return false;
  return (changes & attached) == 0 ||
         (make_stream() == CUDA_SUCCESS && driver_.attach(stream_, block, 0, CU_MEM_ATTACH_GLOBAL) == CUDA_SUCCESS &&
          driver_.stream_synchronize(stream_) == CUDA_SUCCESS);
}

bool ManagedBacking::withdraw_advice(Address block, Bytes size) const {
  const auto withdraw = [&](CUmem_advise advice, CUdevice device) {
    return driver_.advise(block, size, advice, device) == CUDA_SUCCESS;
  };
  int devices = 0;
  driver_.device_count(&devices);
  for (CUdevice device = CU_DEVICE_CPU; device < devices; ++device) {
    if (!withdraw(CU_MEM_ADVISE_UNSET_ACCESSED_BY, device)) return false;
  }
  return withdraw(CU_MEM_ADVISE_UNSET_READ_MOSTLY, CU_DEVICE_CPU) &&
         withdraw(CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, CU_DEVICE_CPU);
}

}  // namespace corral
