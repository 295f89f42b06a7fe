// Programs that need a little more than the GPU has for them.

#include <algorithm>
#include <array>
#include <deque>
#include <random>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::ledger::overflow {

using namespace parity;

/// Keeps a small block now and then between large ones that it frees, and then asks for all that the driver would have.
void holes() {
  const std::size_t at_start = free_memory();
  std::mt19937 random(1);
  std::vector<char*> kept;
  churn_until_shared();
  for (int round = 0; round < 200; ++round) {
    std::vector<char*> blocks(16);
    for (char*& block : blocks) block = allocate(2 * mib + random() % (100 * mib));
    if (round > 100 && round % 8 == 0) kept.push_back(allocate(2 * mib));
    for (char* block : blocks) must(cudaFree(block));
  }
  const std::size_t wanted = at_start - kept.size() * 2 * mib - 40 * mib;
  tell("has holes", free_memory() < wanted);
  void* too_much = nullptr;
  must(cudaMalloc(&too_much, at_start) == cudaSuccess);  // As a search for the largest block begins.
  cudaGetLastError();
  char* block = allocate(wanted);
  for (char* part : {block, block + wanted - mib}) {
    must(launch_fill(part, mib, 7));
    tell("intact", holds(part, mib, 7));
  }
  for (char* each : kept) must(cudaFree(each));
  for (int tries = 0; tries < 600 && bytes_on_host(block, wanted) > 0; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  tell("has come back", bytes_on_host(block, wanted) == 0);
  for (char* part : {block, block + wanted - mib}) tell("intact", holds(part, mib, 7));
}

/// Three pools that keep what is freed are each asked for a GiB: first in turn, and then to hold it.
void pools() {
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  std::array<cudaMemPool_t, 3> all{};
  std::uint64_t everything = UINT64_MAX;
  void* block = nullptr;
  must(cudaFree(nullptr));
  for (cudaMemPool_t& pool : all) {
    must(cuMemPoolCreate(&pool, &properties));
    must(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &everything));
    must(cudaMallocFromPoolAsync(&block, 1024 * mib, pool, nullptr));
    must(cudaFreeAsync(block, nullptr));
    must(cudaDeviceSynchronize());
  }
  for (cudaMemPool_t pool : all) show("held", cudaMallocFromPoolAsync(&block, 1024 * mib, pool, nullptr));
}

/// Blocks that are rewritten by kernels, memsets and graphs on a stream of their own, and checked before each change.
class Worker {
 public:
  explicit Worker(unsigned seed) : random_(seed) {}

  void step(std::size_t share) {
    const std::size_t bytes = 1 + random_() % (random_() % 4 == 0 ? mib : share / 3);
    while (!blocks_.empty() && held_ + bytes > share) drop_oldest();
    blocks_.push_back({allocate(bytes), bytes});
    held_ += bytes;
    write(blocks_.back());
    Block& old = blocks_[random_() % blocks_.size()];
    check(old);
    write(old);
  }

  void finish() {
    while (!blocks_.empty()) drop_oldest();
  }

 private:
  struct Block {
    char* start;
    std::size_t bytes;
    unsigned char value = 0;
  };

  void write(Block& block) {
    block.value = static_cast<unsigned char>(random_());
    const unsigned way = random_() % 8;
    if (way > 3) return must(launch_fill(block.start, block.bytes, block.value, static_cast<int>(way % 2), stream_));
    if (way > 0) return must(cudaMemsetAsync(block.start, block.value, block.bytes, stream_));
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    must(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
    must(launch_fill(block.start, block.bytes, block.value, 0, stream_));
    must(cudaStreamEndCapture(stream_, &graph));
    must(cudaGraphInstantiate(&executable, graph, 0));
    must(cudaGraphLaunch(executable, stream_));
    must(cudaStreamSynchronize(stream_));
    must(cudaGraphExecDestroy(executable));
    must(cudaGraphDestroy(graph));
  }

  void check(const Block& block) {
    std::vector<unsigned char> copy(block.bytes, static_cast<unsigned char>(~block.value));
    must(cudaMemcpyAsync(copy.data(), block.start, block.bytes, cudaMemcpyDeviceToHost, stream_));
    must(cudaStreamSynchronize(stream_));
    must(copy.front() != block.value || !std::equal(copy.begin() + 1, copy.end(), copy.begin()));
  }

  void drop_oldest() {
    check(blocks_.front());
    must(cudaFree(blocks_.front().start));
    held_ -= blocks_.front().bytes;
    blocks_.pop_front();
  }

  std::mt19937 random_;
  cudaStream_t stream_ = independent_stream();
  std::deque<Block> blocks_;
  std::size_t held_ = 0;
};

/// Each of four threads has a share that swells and shrinks. At their largest they have twice the room.
void stress() {
  constexpr std::size_t room = 64 * mib;
  const int steps = std::stoi(std::string(argument(0)));
  const std::size_t ballast = free_memory() - room;
  const char* oldest = allocate_filled(ballast, 1);
  std::vector<std::thread> threads;
  for (unsigned seed = 0; seed < 4; ++seed) {
    threads.emplace_back([=] {
      must(cudaSetDevice(0));
      Worker worker(seed);
      for (int step = 0; step < steps; ++step) worker.step(step / 40 % 2 == 0 ? room / 2 : room / 16);
      worker.finish();
    });
  }
  for (std::thread& thread : threads) thread.join();
  tell("intact", holds(oldest, ballast, 1));
}

/// A thread for each GPU. The first waits in its bind while the second still works on its own pages.
void multicast() {
  constexpr std::size_t size = 2 * mib;
  const CUmulticastObjectProp shape{.numDevices = 2, .size = size};
  CUmemGenericAllocationHandle object = 0;
  must(cudaFree(nullptr));
  must(cuMulticastCreate(&object, &shape));
  const auto join = [&](int device) {
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    CUmemGenericAllocationHandle pages = 0;
    CUdeviceptr address = 0;
    must(cudaSetDevice(device));
    std::this_thread::sleep_for(device * std::chrono::milliseconds(200));
    must(cuMemCreate(&pages, size, &properties, 0));
    must(cuMemAddressReserve(&address, size, 0, 0, 0));
    must(cuMemMap(address, size, 0, pages, 0));
    must(cuMulticastAddDevice(object, device));
    must(cuMulticastBindMem(object, 0, pages, 0, size, 0));
    tell("bound", true);
  };
  const std::jthread second(join, 1);
  join(0);
}

const Registration scenarios[] = {{"overflow/multicast", multicast},
                                  {"overflow/holes", holes},
                                  {"overflow/pools", pools},
                                  {"overflow/stress", stress}};

}  // namespace scenario::ledger::overflow
