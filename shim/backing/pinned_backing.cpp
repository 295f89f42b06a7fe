#include "shim/backing/pinned_backing.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <set>

namespace corral {
namespace {

CUmemLocation node_of_this_thread() {
  unsigned node = 0;
  syscall(SYS_getcpu, nullptr, &node, nullptr);
  return {CU_MEM_LOCATION_TYPE_HOST_NUMA, static_cast<int>(node)};
}

CUmemAccessDesc access_for(CUmemLocation user) { return {user, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}; }

}  // namespace

// A pool answers any failure but one by passing it on, and that one by asking for a direct chunk.
CUresult PinnedBacking::allocate(Address& address, Bytes size, bool direct, pool::Tag /*asker*/) {
  if (direct) {
    void* host = nullptr;
    const CUresult result = driver_.host_alloc(&host, size, flags_);
    address = reinterpret_cast<Address>(host);
    return result;
  }
  size = round_up(size, pool::page);
  CUresult result = driver_.address_reserve(&address, size, 0, 0, 0);
  if (result == CUDA_SUCCESS) {
    result = map_pages(address, size, {CU_MEM_LOCATION_TYPE_HOST});
    // Before CUDA 13, host pages must name a node.
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY)
      result = map_pages(address, size, node_of_this_thread());
    if (result == CUDA_SUCCESS) return result;
    driver_.address_free(address, size);
  }
  if (result != CUDA_ERROR_OUT_OF_MEMORY) lacks_pages_ = true;
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult PinnedBacking::map_pages(Address address, Bytes size, CUmemLocation host) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = host};
  CUmemGenericAllocationHandle pages = 0;
  if (const CUresult result = driver_.mem_create(&pages, size, &properties, 0)) return result;
  const CUresult mapped = driver_.mem_map(address, size, 0, pages, 0);
  driver_.mem_release(pages);  // They last as long as the mapping.
  if (mapped != CUDA_SUCCESS) return mapped;
  const CUresult opened = open_to_all(address, size, host);
  if (opened != CUDA_SUCCESS) driver_.mem_unmap(address, size);
  return opened;
}

// Every GPU can use pinned memory. A context that is not listed yet will `admit` its GPU, under the same lock.
CUresult PinnedBacking::open_to_all(Address address, Bytes size, CUmemLocation host) {
  const std::lock_guard lock(mutex_);
  std::set<int> devices;
  for (const Context& context : contexts_.live()) devices.insert(context.device.ordinal);
  std::vector<CUmemAccessDesc> users{access_for(host)};
  for (const int device : devices) users.push_back(access_for({CU_MEM_LOCATION_TYPE_DEVICE, device}));
  const CUresult result = driver_.mem_set_access(address, size, users.data(), users.size());
  if (result == CUDA_SUCCESS) chunks_[address] = size;
  return result;
}

void PinnedBacking::admit(const Device& device) {
  const CUmemAccessDesc user = access_for({CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal});
  const RelaxedCapture relaxed(driver_);
  const std::lock_guard lock(mutex_);
  for (const auto& [address, size] : chunks_) driver_.mem_set_access(address, size, &user, 1);
}

void PinnedBacking::unmap(Address address, Bytes size) const {
  driver_.mem_unmap(address, size);
  driver_.address_free(address, size);
}

void PinnedBacking::free_chunks(const pool::Release& idle) {
  for (const Address address : idle.chunks) {
    std::unique_lock lock(mutex_);
    const auto chunk = chunks_.extract(address);
    lock.unlock();
    if (chunk) unmap(address, chunk.mapped());
  }
}

// Unlike the driver's own pinned memory, these would outlive their context.
void PinnedBacking::forget_context() {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, size] : std::exchange(chunks_, {})) unmap(address, size);
}

Bytes PinnedBacking::room() { return lacks_pages_ ? 0 : host_room(); }

// The driver's free of plain pinned memory does not wait for a bystander on the same GPU. Where it has not been
// measured, it is taken to wait: for other GPUs, for the caller's context, and for every context if the memory is
// portable.
bool PinnedBacking::is_used_by(const Context& other) const {
  return &other.device != &context_.device || (flags_ & CU_MEMHOSTALLOC_PORTABLE) != 0 ||
         other.handle == driver_.current();
}

void PinnedBacking::fill(Address address, Bytes size, unsigned char value) {
  std::memset(reinterpret_cast<void*>(address), value, size);
}

}  // namespace corral
