// Pinned, managed and stream-ordered memory that a loop has freed and asked for again, often enough to be kept.

#include <cstring>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::churned {

constexpr int rounds = 6;
constexpr std::size_t bytes = 4 * mib;
constexpr CUmemLocation gpu{CU_MEM_LOCATION_TYPE_DEVICE, 0}, host{CU_MEM_LOCATION_TYPE_HOST, 0};

/// Returns the address that the last round had.
char* churn(const std::function<cudaError_t(void**)>& allocate, cudaError_t (*release)(void*), std::size_t size) {
  void* block = nullptr;
  for (int round = 0; round < rounds; ++round) {
    must(allocate(&block));
    must(launch_fill(block, size, 9));
    must(release(block));
  }
  return static_cast<char*>(block);
}

char* churn_managed(std::size_t size = bytes) {
  return churn([&](void** block) { return cudaMallocManaged(block, size); }, cudaFree, size);
}

char* allocate_managed(std::size_t size = bytes) {
  void* block = nullptr;
  must(cudaMallocManaged(&block, size));
  return static_cast<char*>(block);
}

unsigned long long buffer_id(const void* block) {
  unsigned long long id = 0;
  must(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address_of(block)));
  return id;
}

void show_type(const std::string& what, const void* pointer) {
  cudaPointerAttributes attributes{};
  must(cudaPointerGetAttributes(&attributes, pointer));
  show(what, attributes.type);
}

void show_advice(const std::string& what, const char* start, std::size_t size) {
  for (const auto attribute : {CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION,
                               CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION}) {
    int value = 0;
    must(cuMemRangeGetAttribute(&value, sizeof value, attribute, address_of(start), size));
    show(what + ", attribute " + std::to_string(attribute), value);
  }
}

void pinned() {
  for (const std::size_t size : {std::size_t{1000}, 3 * mib}) {
    for (const unsigned flags : {cudaHostAllocPortable, cudaHostAllocDefault}) {
      const auto allocate = [&](void** block) { return cudaHostAlloc(block, size, flags); };
      char* freed = churn(allocate, cudaFreeHost, size);
      show_type("type after the free", freed);
      show("second free", cudaFreeHost(freed));

      void* block = nullptr;
      must(allocate(&block));
      unsigned reported = 0;
      must(cudaHostGetFlags(&reported, block));
      show("flags", reported);
      tell("own range", has_range(block, block, size));
      CUcontext owner = nullptr, current = nullptr;
      must(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, address_of(block)));
      must(cuCtxGetCurrent(&current));
      tell("in this context", owner == current);
      const unsigned on = 1;
      show("set SYNC_MEMOPS", cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address_of(block)));
      CUmemGenericAllocationHandle pages = 0;
      show("as mapped pages", cuMemRetainAllocationHandle(&pages, block));
      show_type("type", block);
      const unsigned long long id = buffer_id(block);
      char* source = allocate_filled(size + 1, 1);
      show("copy past its end", cudaMemcpy(block, source, size + 1, cudaMemcpyDefault));
      {
        cudaStream_t stream = independent_stream();
        const BusyStream busy(stream);
        must(cudaMemcpyAsync(block, source, size, cudaMemcpyDefault, stream));
        busy.let_go_soon();
        show("free", cudaFreeHost(block));
        tell("waited", busy.finished());
      }
      must(allocate(&block));
      tell("new id", buffer_id(block) != id);
      must(cudaFreeHost(block));
    }
  }
}

void managed() {
  constexpr std::size_t size = bytes + 100;
  char* freed = churn_managed(size);
  int value = 0;
  show_type("type after the free", freed);
  show("second free", cudaFree(freed));
  show("advice after the free", cuMemAdvise(address_of(freed), size, CU_MEM_ADVISE_SET_READ_MOSTLY, gpu));
  show("prefetch after the free", cuMemPrefetchAsync(address_of(freed), size, gpu, 0, nullptr));
  show("attachment after the free", cuStreamAttachMemAsync(nullptr, address_of(freed), 0, CU_MEM_ATTACH_HOST));
  show("question after the free",
       cuMemRangeGetAttribute(&value, sizeof value, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, address_of(freed), size));

  char* block = allocate_managed(size);
  const unsigned long long id = buffer_id(block);
  show_type("type", block);
  tell("own range", has_range(block + size - 1, block, size));
  show("fill past its end", cudaMemset(block, 0, size + 1));
  show("advice past its end", cuMemAdvise(address_of(block), size + 1, CU_MEM_ADVISE_SET_READ_MOSTLY, gpu));
  show("interior free", cudaFree(block + 8));
  show("as pinned memory", cudaFreeHost(block));
  {
    cudaStream_t stream = independent_stream();
    const BusyStream busy(stream);
    must(launch_fill(block, size, 0xee, 0, stream));
    busy.let_go_soon();
    show("free", cudaFree(block));
    tell("waited", busy.finished());
  }
  block = allocate_managed(size);
  tell("new id", buffer_id(block) != id);
  std::memset(block, 1, size);
  tell("the GPU sees the host's writes", holds(block, size, 1));
  cudaIpcMemHandle_t handle;
  show("export", cudaIpcGetMemHandle(&handle, block));
  show("free", cudaFree(block));
}

void managed_history() {
  churn_managed();
  cudaStream_t stream = independent_stream();
  for (int round = 0; round < 3; ++round) {
    char* block = allocate_managed();
    const CUdeviceptr address = address_of(block);
    unsigned flag = 0;
    must(cuPointerGetAttribute(&flag, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
    show("synchronous copies", flag);
    show_advice("new", block, bytes);

    must(cuMemPrefetchAsync(address, mib, gpu, 0, stream));
    must(cuMemPrefetchAsync(address + mib, mib, gpu, 0, stream));
    show_advice("the half that was prefetched", block, 2 * mib);
    show_advice("the other half", block + 2 * mib, 2 * mib);
    show_advice("both", block, bytes);

    must(cuMemPrefetchAsync(address, bytes, gpu, 0, stream));
    must(cuMemAdvise(address, bytes, CU_MEM_ADVISE_SET_READ_MOSTLY, gpu));
    must(cuMemAdvise(address, bytes, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, host));
    must(cuMemAdvise(address, bytes, CU_MEM_ADVISE_SET_ACCESSED_BY, round == 0 ? host : gpu));
    must(cuStreamAttachMemAsync(stream, address, bytes, CU_MEM_ATTACH_SINGLE));
    flag = 0;
    must(cuPointerSetAttribute(&flag, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
    must(cudaStreamSynchronize(stream));
    show_advice("advised", block, bytes);
    must(cudaFree(block));
  }
}

void batch_prefetch() {
  churn_managed();
  cudaStream_t stream = independent_stream();
  for (std::size_t round = 0; round < 3; ++round) {
    char* block = allocate_managed();
    CUdeviceptr parts[] = {address_of(block) + round * mib, address_of(block) + 3 * mib};
    std::size_t sizes[] = {mib, mib}, first = 0;
    CUmemLocation to = gpu;
    show("batch", cuMemPrefetchBatchAsync(parts, sizes, 2, &to, &first, 1, 0, stream));
    must(cudaStreamSynchronize(stream));
    for (std::size_t part = 0; part < 4; ++part) show_advice("part " + std::to_string(part), block + part * mib, mib);
    must(cudaFree(block));
  }
}

void in_capture() {
  churn_managed();
  churn([](void** block) { return cudaMallocHost(block, bytes); }, cudaFreeHost, bytes);
  cudaStream_t stream = independent_stream();
  for (const auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed}) {
    for (const bool is_pinned : {true, false}) {
      must(cudaStreamBeginCapture(stream, mode));
      void* block = nullptr;
      const cudaError_t status = is_pinned ? cudaMallocHost(&block, bytes) : cudaMallocManaged(&block, bytes);
      show("allocation", status);
      if (status == cudaSuccess) show("free", is_pinned ? cudaFreeHost(block) : cudaFree(block));
      cudaGraph_t graph = nullptr;
      show("end of the capture", cudaStreamEndCapture(stream, &graph));
    }
  }
}

/// Long enough for what was kept to be due back, while the GPU waits for the host.
void beside_spinning_kernel() {
  cudaStream_t other = independent_stream();
  churn_managed();
  churn([](void** block) { return cudaMallocHost(block, bytes); }, cudaFreeHost, bytes);
  const BusyStream busy;
  for (int launch = 0; launch < 80; ++launch) {
    must(launch_nothing(other));
    must(cudaStreamSynchronize(other));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  tell("a launch was held up", busy.finished());
}

void churn_in_order(std::size_t size, cudaMemPool_t pool = nullptr) {
  for (int round = 0; round < rounds; ++round) {
    void* block = nullptr;
    must(pool ? cudaMallocFromPoolAsync(&block, size, pool, nullptr) : cudaMallocAsync(&block, size, nullptr));
    must(cudaFreeAsync(block, nullptr));
    must(cudaStreamSynchronize(nullptr));
  }
}

void show_pool(const std::string& when, cudaMemPool_t pool) {
  for (const auto attribute : {CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT}) {
    cuuint64_t value = 1;
    must(cuMemPoolGetAttribute(pool, attribute, &value));
    show(when + ", attribute " + std::to_string(attribute), static_cast<long long>(value));
  }
}

void stream_ordered() {
  cudaMemPool_t pool = nullptr;
  must(cudaDeviceGetDefaultMemPool(&pool, 0));
  churn_in_order(64 * mib);
  show_pool("as it comes", pool);

  // What was kept is due back during a capture.
  churn_in_order(64 * mib);
  void* block = nullptr;
  cudaStream_t stream = independent_stream();
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  must(cudaMallocAsync(&block, 64 * mib, stream));
  must(cudaFreeAsync(block, stream));
  std::this_thread::sleep_for(std::chrono::milliseconds(700));
  cudaGraph_t graph = nullptr;
  show("end of the capture", cudaStreamEndCapture(stream, &graph));

  for (cuuint64_t threshold : {32 * mib, 0 * mib}) {
    churn_in_order(64 * mib);
    must(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
    churn_in_order(64 * mib);
    show_pool("as it was set", pool);
  }
}

void own_pool() {
  must(launch_nothing());
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};
  const auto churned_pool = [&] {
    cudaMemPool_t pool = nullptr;
    must(cuMemPoolCreate(&pool, &properties));
    churn_in_order(64 * mib, pool);
    show_pool("as it comes", pool);
    churn_in_order(64 * mib, pool);
    return pool;
  };
  show("destroy", cuMemPoolDestroy(churned_pool()));

  // This comes last. Once such a block is freed, driver 580 reads freed host memory in later waits.
  cudaMemPool_t pool = churned_pool();
  void* survivor = nullptr;
  must(cudaMallocFromPoolAsync(&survivor, bytes, pool, nullptr));
  must(launch_fill(survivor, bytes, 1));
  show("destroy", cuMemPoolDestroy(pool));
  // Long enough for what was kept to be due back.
  std::this_thread::sleep_for(std::chrono::milliseconds(700));
  tell("its block outlives it", holds(survivor, bytes, 1));
  show("free", cudaFreeAsync(survivor, nullptr));
  show("wait", cudaStreamSynchronize(nullptr));
}

void free_memory_returns() {
  const auto loops = [] {
    churn_in_order(256 * mib);
    churn_managed(256 * mib);
  };
  loops();
  std::this_thread::sleep_for(std::chrono::milliseconds(700));
  const std::size_t before = free_memory();
  loops();
  tell("the memory is back", free_memory() + 16 * mib > before);
}

const Registration registrations[] = {
    {"parity/churned-pinned", pinned},
    {"parity/churned-managed", managed},
    {"parity/churned-managed-history", managed_history},
    {"parity/churned-batch-prefetch", batch_prefetch},
    {"parity/churned-in-capture", in_capture},
    {"parity/churned-beside-spinning-kernel", beside_spinning_kernel},
    {"parity/churned-stream-ordered", stream_ordered},
    {"parity/churned-own-pool", own_pool},
    {"parity/free-memory-after-other-kinds", free_memory_returns},
};

}  // namespace scenario::parity::churned
