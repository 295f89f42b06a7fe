#include "shim/guard/pages.hpp"

namespace corral {
namespace {

/// An access that misses its block by less than this, and is not in its pattern, faults.
constexpr Bytes gap_between_runs = 14 * MiB;

}  // namespace

bool Pages::start() {
  const auto has = [&](CUdevice_attribute attribute) { return driver_.has(device_.ordinal, attribute); };
  if (!has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) return false;
  const std::lock_guard lock(mutex_);
  properties_ = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, device_.ordinal}};
  properties_.allocFlags.gpuDirectRDMACapable = has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
  for (Bytes size = round_up(8 * device_.total_bytes, GiB); size >= GiB; size = round_up(size / 2, pool::page)) {
    if (driver_.address_reserve(&next_, size, 0, 0, 0) != CUDA_SUCCESS) continue;
    ring_ = next_;
    ring_size_ = size;
    return true;
  }
  return false;
}

Address Pages::create(Bytes size) {
  const std::lock_guard lock(mutex_);
  Run run{size};
  if (ring_size_ == 0 || driver_.mem_create(&run.handle, size, &properties_, 0) != CUDA_SUCCESS) return 0;
  device_.account().overhead += static_cast<std::int64_t>(size);
  return map(run);
}

Address Pages::move(Address base) {
  const std::lock_guard lock(mutex_);
  const auto entry = runs_.extract(base);
  if (!entry) return 0;
  driver_.mem_unmap(base, entry.mapped().size);
  return map(entry.mapped());
}

void Pages::release(Address base) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = runs_.extract(base)) {
    driver_.mem_unmap(base, entry.mapped().size);
    destroy(entry.mapped());
  }
}

void Pages::grant(CUdevice peer) {
  const std::lock_guard lock(mutex_);
  if (!users_.insert(peer).second) return;
  for (const auto& [base, run] : runs_) open_to_users(base, run.size);
}

void Pages::stop() {
  const std::lock_guard lock(mutex_);
  for (const auto& [base, run] : std::exchange(runs_, {})) {
    driver_.mem_unmap(base, run.size);
    destroy(run);
  }
  if (const Bytes size = ring_size_.exchange(0)) driver_.address_free(ring_, size);
}

Address Pages::find_addresses(Bytes size) {
  for (int wraps = 0; wraps < 2;) {
    const Address base = next_ + gap_between_runs, end = base + size + gap_between_runs;
    const auto ahead = runs_.lower_bound(next_);
    if (end > ring_ + ring_size_) {
      next_ = ring_;
      ++wraps;
    } else if (ahead != runs_.end() && ahead->first < end) {
      next_ = ahead->first + ahead->second.size;
    } else {
      next_ = base + size;
      return base;
    }
  }
  return 0;
}

Address Pages::map(const Run& run) {
  if (const Address base = find_addresses(run.size);
      base != 0 && driver_.mem_map(base, run.size, 0, run.handle, 0) == CUDA_SUCCESS) {
    if (open_to_users(base, run.size) == CUDA_SUCCESS) return runs_.emplace(base, run).first->first;
    driver_.mem_unmap(base, run.size);
  }
  destroy(run);
  return 0;
}

CUresult Pages::open_to_users(Address base, Bytes size) const {
  std::vector<CUmemAccessDesc> access;
  access.reserve(users_.size());
  for (const CUdevice user : users_)
    access.push_back({{CU_MEM_LOCATION_TYPE_DEVICE, user}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
  return driver_.mem_set_access(base, size, access.data(), access.size());
}

void Pages::destroy(const Run& run) {
  driver_.mem_release(run.handle);
  device_.account().overhead -= static_cast<std::int64_t>(run.size);
}

}  // namespace corral
