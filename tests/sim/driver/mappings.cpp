// Reserved addresses, and what cuMemMap puts there. Contents belong to the handle, and move with it.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

/// One sparse file holds all contents, since a program may have more handles than it can have open files.
int contents_file() {
  static const int file = memfd_create("gpu", MFD_CLOEXEC);
  return file;
}

void* map_nothing(CUdeviceptr address, std::size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
  return mmap(host_view(address), bytes, PROT_NONE, flags, -1, 0);
}

bool map_contents(CUdeviceptr address, Reservation& reservation) {
  static std::size_t file_size = 0;
  if (!reservation.contents) {
    reservation.contents = std::exchange(file_size, file_size + reservation.bytes);
    if (ftruncate(contents_file(), static_cast<off_t>(file_size)) != 0) return false;
  }
  return mmap(host_view(address), reservation.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, contents_file(),
              static_cast<off_t>(*reservation.contents)) != MAP_FAILED;
}

/// Calls `visit` on each mapping in the range, which they must fill.
CUresult for_each_mapping(CUdeviceptr address, std::size_t bytes, auto visit) {
  return enter([&] {
    for (CUdeviceptr at = address; at < address + bytes;) {
      Allocation* allocation = driver().memory.starting_at(at);
      if (!allocation || allocation->kind() != MemoryKind::mapped) return CUDA_ERROR_INVALID_VALUE;
      at += allocation->size;
      visit(*allocation);
    }
    return CUDA_SUCCESS;
  });
}

}  // namespace

void discard_contents(const Reservation& reservation) {
  if (!reservation.contents) return;
  fallocate(contents_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(*reservation.contents),
            static_cast<off_t>(reservation.bytes));
}

extern "C" {

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t bytes, std::size_t, CUdeviceptr, unsigned long long) {
  return enter([&] {
    if (!address || bytes == 0 || bytes % page_size != 0) return CUDA_ERROR_INVALID_VALUE;
    void* start = map_nothing(0, bytes + page_size);
    if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = round_up(address_of(start), page_size);
    driver().memory.reserved[*address] = {*address, bytes, start};
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t bytes) {
  return enter([&] {
    const ReservedRange* range = driver().memory.reserved_around(address);
    if (!range || range->base != address || range->size != bytes) return CUDA_ERROR_INVALID_VALUE;
    munmap(range->start, bytes + page_size);
    driver().memory.reserved.erase(address);
    return CUDA_SUCCESS;
  });
}

[[gnu::visibility("hidden"), gnu::used]] CUresult sim_map(CUdeviceptr address, std::size_t bytes, std::size_t,
                                                          CUmemGenericAllocationHandle handle, unsigned long long) {
  return enter([&] {
    Memory& memory = driver().memory;
    const ReservedRange* range = memory.reserved_around(address);
    Reservation* reservation = driver().reservations.find(reinterpret_cast<const void*>(handle));
    if (!range || bytes > range->base + range->size - address || !reservation || reservation->bytes != bytes ||
        memory.containing(address) || memory.containing(address + bytes - 1))
      return CUDA_ERROR_INVALID_VALUE;
    if (!map_contents(address, *reservation)) return CUDA_ERROR_OUT_OF_MEMORY;
    memory.add_mapped(driver().primary(reservation->device), address, bytes);
    memory.starting_at(address)->mapping->on_host = reservation->on_host;
    memory.starting_at(address)->host_flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    driver().mapped[address] = reservation;
    ++reservation->references;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return enter([&] {
    const auto mapping = driver().mapped.find(address_of(address));
    if (mapping == driver().mapped.end()) return CUDA_ERROR_INVALID_VALUE;
    ++driver().reservations.find(mapping->second)->references;
    return answer(handle, address_of(mapping->second));
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t bytes, const CUmemAccessDesc* access, std::size_t count) {
  return for_each_mapping(address, bytes, [&](const Allocation& allocation) {
    for (const CUmemAccessDesc& user : std::span(access, count)) {
      if (user.location.type == CU_MEM_LOCATION_TYPE_DEVICE) allocation.mapping->users.insert(user.location.id);
    }
  });
}

// It does not wait for the GPU.
[[gnu::visibility("hidden"), gnu::used]] CUresult sim_unmap(CUdeviceptr address, std::size_t bytes) {
  return for_each_mapping(address, bytes, [&](const Allocation& allocation) {
    map_nothing(allocation.base, allocation.size);
    give_back(driver().mapped.extract(allocation.base).mapped());
    driver().memory.release(allocation);
  });
}

}  // extern "C"
}  // namespace sim
