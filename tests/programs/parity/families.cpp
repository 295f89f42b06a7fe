// The allocators beside cudaMalloc: pinned, managed, stream-ordered, arrays and cuMemCreate.

#include <cstring>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::families {

char* allocate_pinned(std::size_t bytes, unsigned flags = cudaHostAllocDefault) {
  void* block = nullptr;
  must(cudaHostAlloc(&block, bytes, flags));
  return static_cast<char*>(block);
}

void show_type(const void* pointer) {
  cudaPointerAttributes attributes{};
  must(cudaPointerGetAttributes(&attributes, pointer));
  show("memory type", attributes.type);
}

void pinned() {
  for (const std::size_t bytes : {std::size_t{1000}, 3 * mib}) {
    for (const unsigned flags :
         {cudaHostAllocDefault, cudaHostAllocPortable, cudaHostAllocMapped, cudaHostAllocDefault}) {
      char* neighbour = allocate_pinned(bytes, flags);
      char* block = allocate_pinned(bytes, flags);
      unsigned reported = 0;
      must(cudaHostGetFlags(&reported, block + 8));
      show(std::to_string(bytes) + " bytes with flags " + std::to_string(flags) + " have flags", reported);
      tell("own range", has_range(block + bytes - 1, block, bytes));
      void* on_device = nullptr;
      must(cudaHostGetDevicePointer(&on_device, block + 8, 0));
      tell("same address on the device", on_device == block + 8);
      cudaPointerAttributes attributes{};
      must(cudaPointerGetAttributes(&attributes, block + 8));
      tell("and in its attributes", attributes.devicePointer == block + 8 && attributes.hostPointer == block + 8);

      std::memset(neighbour, 1, bytes);
      must(launch_fill(block, bytes, 2));
      must(cudaDeviceSynchronize());
      tell("the host sees a kernel's writes", block[0] == 2 && block[bytes - 1] == 2 && holds(neighbour, bytes, 1));
      must(cudaFreeHost(block));
      must(cudaFreeHost(neighbour));
    }
  }
  char* combined = allocate_pinned(1000, cudaHostAllocWriteCombined);
  unsigned reported = 0;
  must(cudaHostGetFlags(&reported, combined));
  show("write-combined memory has flags", reported);
  void* block = &block;
  show("no bytes", cudaMallocHost(&block, 0));
  tell("gives null", block == nullptr);
  show("unknown flags", cuMemHostAlloc(&block, 1000, 0x4000));
}

void pinned_frees() {
  char* neighbour = allocate_pinned(1000);
  char* block = allocate_pinned(1000);
  std::memset(neighbour, 1, 1000);
  show("interior", cudaFreeHost(block + 8));
  show("as device memory", cudaFree(block));
  show("on a stream", cudaFreeAsync(block, nullptr));
  show("null", cudaFreeHost(nullptr));
  const BusyStream busy;
  busy.let_go_soon();
  show("free", cudaFreeHost(block));
  tell("waited", busy.finished());
  show("second free", cudaFreeHost(block));
  unsigned flags = 0;
  void* on_device = nullptr;
  show("flags after the free", cudaHostGetFlags(&flags, block));
  show("device pointer after the free", cudaHostGetDevicePointer(&on_device, block, 0));
  tell("neighbour intact", holds(neighbour, 1000, 1));
}

void managed() {
  char* pooled = allocate_filled(1000, 1);
  void* block = nullptr;
  show("allocation", cudaMallocManaged(&block, 1000));
  show_type(block);
  must(cudaMemcpy(block, pooled, 1000, cudaMemcpyDefault));
  must(cudaDeviceSynchronize());
  tell("the host sees the copy", static_cast<char*>(block)[999] == 1);
  cudaIpcMemHandle_t handle;
  show("export", cudaIpcGetMemHandle(&handle, block));
  show("free", cudaFree(block));
  show("second free", cudaFree(block));
}

void stream_ordered() {
  allocate(1000);
  cudaStream_t stream = independent_stream();
  void* block = nullptr;
  show("allocation", cudaMallocAsync(&block, 3 * mib, stream));
  must(launch_fill(block, 3 * mib, 4, 0, stream));
  must(cudaStreamSynchronize(stream));
  show_type(block);
  tell("filled", holds(block, 3 * mib, 4));
  show("free on the stream", cudaFreeAsync(block, stream));

  cudaMemPool_t pool = nullptr;
  must(cudaDeviceGetDefaultMemPool(&pool, 0));
  show("allocation from the default pool", cudaMallocFromPoolAsync(&block, 1000, pool, stream));
  must(cudaStreamSynchronize(stream));
  show("plain free", cudaFree(block));
  show("too much", cudaMallocAsync(&block, std::size_t{1} << 50, stream));
}

void arrays() {
  allocate(1000);
  const cudaChannelFormatDesc format = cudaCreateChannelDesc(32, 0, 0, 0, cudaChannelFormatKindFloat);
  cudaArray_t array = nullptr;
  show("array", cudaMallocArray(&array, &format, 256, 256));
  show("its free", cudaFreeArray(array));
  show("3D array", cudaMalloc3DArray(&array, &format, {32, 32, 32}));
  show("its free", cudaFreeArray(array));
}

void physical() {
  constexpr std::size_t bytes = 4 * mib;
  allocate(1000);
  const CUmemAllocationProp on_device{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle handle = 0;
  show("cuMemCreate of part of a page", cuMemCreate(&handle, 1000, &on_device, 0));
  show("cuMemCreate", cuMemCreate(&handle, bytes, &on_device, 0));
  CUdeviceptr range = 0;
  const CUmemAccessDesc access{on_device.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  must(cuMemAddressReserve(&range, bytes, 0, 0, 0));
  must(cuMemMap(range, bytes, 0, handle, 0));
  must(cuMemSetAccess(range, bytes, &access, 1));
  must(cuMemsetD8(range, 5, bytes));
  tell("usable", holds(reinterpret_cast<void*>(range), bytes, 5));
  CUipcMemHandle exported;
  show("legacy export", cuIpcGetMemHandle(&exported, range));
  show("cuMemUnmap", cuMemUnmap(range, bytes));
  show("cuMemAddressFree", cuMemAddressFree(range, bytes));
  show("cuMemRelease", cuMemRelease(handle));
}

const Registration registrations[] = {
    {"parity/pinned", pinned},   {"parity/pinned-frees", pinned_frees},
    {"parity/managed", managed}, {"parity/stream-ordered", stream_ordered},
    {"parity/arrays", arrays},   {"parity/physical", physical},
};

}  // namespace scenario::parity::families
