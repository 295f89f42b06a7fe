// Sizes, alignment, pitch, bad frees, and copies within a block's bounds.

#include <cstdint>
#include <numeric>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::allocation {

void bad_frees() {
  for (const std::size_t bytes : {std::size_t{1000}, 4 * mib}) {
    show("size", static_cast<long long>(bytes));
    char* before = allocate_filled(bytes, 1);
    char* block = allocate_filled(bytes, 2);
    char* after = allocate_filled(bytes, 3);
    show("interior", cudaFree(block + 8));
    show("interior and aligned", cudaFree(block + 512));
    show("last byte", cudaFree(block + bytes - 1));
    show("as pinned memory", cudaFreeHost(block));
    tell("block intact", holds(block, bytes, 2));
    show("first free", cudaFree(block));
    show("second free", cudaFree(block));
    tell("neighbours intact", holds(before, bytes, 1) && holds(after, bytes, 3));
    show("free of the earliest", cudaFree(before));
    show("second free of the earliest", cudaFree(before));
    tell("last neighbour intact", holds(after, bytes, 3));
    show("free of the last", cudaFree(after));
    show("second free of the last", cudaFree(after));
  }
  int on_stack = 0;
  show("stack address", cudaFree(&on_stack));
  show("address 4096", cuMemFree(4096));
  show("null", cudaFree(nullptr));
  show("last error", cudaGetLastError());
  show("last error again", cudaGetLastError());
}

void extreme_sizes() {
  must(cudaSetDevice(0));
  for (const std::size_t bytes :
       {std::size_t{0}, std::size_t{1} << 50, SIZE_MAX / 2 + 1, SIZE_MAX - 2 * mib, SIZE_MAX - 511, SIZE_MAX}) {
    void* block = &block;
    show("cudaMalloc of " + std::to_string(bytes), cudaMalloc(&block, bytes));
    tell("gives null", block == nullptr);
  }
  CUdeviceptr address = 1;
  show("cuMemAlloc of too much", cuMemAlloc(&address, std::size_t{1} << 50));
  tell("gives null", address == 0);
  show("cuMemAlloc of 0", cuMemAlloc(&address, 0));
  show("cuMemAlloc into null", cuMemAlloc(nullptr, 8));
  show("cudaMalloc into null", cudaMalloc(nullptr, 8));
  tell("one byte works afterwards", holds(allocate_filled(1, 7), 1, 7));
}

void alignment() {
  for (const std::size_t bytes : {std::size_t{1}, std::size_t{511}, std::size_t{513}, 100 * kib + 1, mib, mib + 1,
                                  2 * mib, 3 * mib + 8, 4 * mib, 5 * mib, 6 * mib, 64 * mib}) {
    const std::size_t promised = bytes % (2 * mib) == 0 ? 2 * mib : 512;
    bool aligned = true;
    for (int repeat = 0; repeat < 3; ++repeat) aligned &= address_of(allocate(bytes)) % promised == 0;
    tell(std::to_string(bytes) + " bytes aligned to " + std::to_string(promised), aligned);
  }
}

void pitched() {
  must(cudaSetDevice(0));
  constexpr std::size_t height = 7;
  for (const std::size_t width : {1, 100, 512, 513, 4000, 1'000'000}) {
    void* block = nullptr;
    std::size_t pitch = 0;
    must(cudaMallocPitch(&block, &pitch, width, height));
    show("pitch for " + std::to_string(width), static_cast<long long>(pitch));
    tell("aligned", address_of(block) % 512 == 0);
    tell("range is pitch times height", has_range(block, block, pitch * height));
    std::vector<unsigned char> sent(width * height);
    std::vector<unsigned char> received(sent.size());
    std::iota(sent.begin(), sent.end(), 1);
    must(cudaMemcpy2D(block, pitch, sent.data(), width, width, height, cudaMemcpyHostToDevice));
    must(cudaMemcpy2D(received.data(), width, block, pitch, width, height, cudaMemcpyDeviceToHost));
    tell("rows come back", sent == received);
    show("free", cudaFree(block));
  }

  cudaPitchedPtr volume{};
  show("3D", cudaMalloc3D(&volume, {600, 10, 5}));
  show("3D pitch", static_cast<long long>(volume.pitch));
  tell("3D range", has_range(volume.ptr, volume.ptr, volume.pitch * 50));
  show("3D free", cudaFree(volume.ptr));

  CUdeviceptr address = 0;
  std::size_t pitch = 0;
  for (const unsigned element : {0, 3, 4, 8, 16, 32}) {
    show("element size " + std::to_string(element), cuMemAllocPitch(&address, &pitch, 100, 7, element));
  }
  show("no width", cuMemAllocPitch(&address, &pitch, 0, 7, 4));
  show("no height", cuMemAllocPitch(&address, &pitch, 7, 0, 4));
  show("too large", cuMemAllocPitch(&address, &pitch, 1024 * mib, mib, 4));
}

void copies() {
  for (const std::size_t bytes : {std::size_t{1000}, 3 * mib + 8}) {
    show("size", static_cast<long long>(bytes));
    char* first = allocate_filled(bytes, 1);
    char* second = allocate_filled(bytes, 2);
    char* third = allocate_filled(bytes, 3);
    const std::size_t half = bytes / 2;
    show("memset up to the end", cudaMemset(second + half, 4, half));
    tell("both halves right", holds(second, half, 2) && holds(second + half, half, 4));
    show("copy from a neighbour", cudaMemcpy(second, third, bytes, cudaMemcpyDeviceToDevice));
    tell("copied", holds(second, bytes, 3));
    const unsigned char last = 5;
    show("copy to the last byte", cudaMemcpy(second + bytes - 1, &last, 1, cudaMemcpyHostToDevice));
    tell("only it changed", holds(second, bytes - 1, 3) && holds(second + bytes - 1, 1, 5));
    show("copy of nothing", cudaMemcpy(second, first, 0, cudaMemcpyDeviceToDevice));

    cudaStream_t stream = independent_stream();
    show("memset on a stream", cudaMemsetAsync(second, 6, bytes, stream));
    show("copy on a stream", cudaMemcpyAsync(second, first, half, cudaMemcpyDefault, stream));
    must(cudaStreamSynchronize(stream));
    tell("in stream order", holds(second, half, 1) && holds(second + half, half, 6));
    tell("neighbours intact", holds(first, bytes, 1) && holds(third, bytes, 3));
  }
}

const Registration registrations[] = {
    {"parity/bad-frees", bad_frees}, {"parity/extreme-sizes", extreme_sizes},
    {"parity/alignment", alignment}, {"parity/pitched", pitched},
    {"parity/copies", copies},
};

}  // namespace scenario::parity::allocation
