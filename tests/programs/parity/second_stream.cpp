// `second-stream ROUNDS`: threads free blocks under late writes on the legacy stream, while others begin to use streams
// of their own. Each round has a new context.

#include <atomic>
#include <cstdio>
#include <random>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::second_stream {

constexpr std::size_t bytes = 64 * kib;

void free_under_late_writes(const std::atomic<bool>& stop, std::atomic<int>& frees) {
  must(cudaSetDevice(0));
  for (int left = 40; left > 0 && !stop; --left, ++frees) {
    char* block = allocate(bytes);
    must(launch_fill(block, bytes, 0xee, 1));
    must(cudaFree(block));
  }
}

int count_spoilt(bool makes_stream) {
  must(cudaSetDevice(0));
  std::vector<char*> blocks(8);
  // Some are taken before there is a stream, and some after.
  for (std::size_t index = 0; index < blocks.size(); index += 2) blocks[index] = allocate(bytes);
  cudaStream_t stream = makes_stream ? independent_stream() : cudaStreamPerThread;
  for (char*& block : blocks) {
    if (block == nullptr) block = allocate(bytes);
    must(launch_fill(block, bytes, 1, 0, stream));
  }
  must(cudaDeviceSynchronize());
  int spoilt = 0;
  for (const char* block : blocks) spoilt += holds(block, bytes, 1) ? 0 : 1;
  return spoilt;
}

void race() {
  std::mt19937 random(1);
  std::atomic<int> spoilt{0};
  for (int round = std::stoi(std::string(argument(0))); round > 0; --round) {
    must(cudaSetDevice(0));
    must(launch_nothing());
    std::atomic<bool> stop{false};
    std::atomic<int> frees{0};
    std::vector<std::thread> freeing, using_streams;
    for (int index = 0; index < 3; ++index) freeing.emplace_back([&] { free_under_late_writes(stop, frees); });
    const int enough = std::uniform_int_distribution(4, 60)(random);
    for (int index = 0; index < 3; ++index) {
      using_streams.emplace_back([&, index] {
        while (frees < enough) std::this_thread::yield();
        spoilt += count_spoilt(index > 0);
      });
    }
    for (std::thread& thread : using_streams) thread.join();
    stop = true;
    for (std::thread& thread : freeing) thread.join();
    must(cudaDeviceReset());
  }
  show("spoilt", spoilt);
}

const Registration registration{"second-stream", race};

}  // namespace scenario::parity::second_stream
