// A trainer whose prefetch thread never chooses a device, so its timer lands on GPU 0. Built with -DMENDED, it does.
//
// With two GPUs the trainer works on GPU 1. With one, it works in a context of its own, and the same mistake wakes
// the primary context beside it.
#include <cuda.h>
#include <cuda_runtime.h>
#include <pthread.h>

#include <cstdio>
#include <thread>

#include "check.hpp"

__global__ void train_step(float* weight) { *weight += 1; }

struct Gpu {
  CUcontext own_context = nullptr;

  void open() {
    int count = 0;
    check(cudaGetDeviceCount(&count));
#if CUDA_VERSION >= 13000
    if (count == 1) check(cuCtxCreate(&own_context, nullptr, 0, 0));
#else
    if (count == 1) check(cuCtxCreate(&own_context, 0, 0));
#endif
  }

  void choose() const { own_context != nullptr ? check(cuCtxSetCurrent(own_context)) : check(cudaSetDevice(1)); }
};

struct Timer {
  cudaEvent_t started = nullptr;

  void init() { check(cudaEventCreate(&started)); }
  void close() const { check(cudaEventDestroy(started)); }
};

struct DataLayer {
  const Gpu& gpu;
  std::thread prefetcher;

  void start() { prefetcher = std::thread(&DataLayer::prefetch, this); }

  void prefetch() const {
    pthread_setname_np(pthread_self(), "prefetch");
#ifdef MENDED
    gpu.choose();
#endif
    Timer timer;
    timer.init();
    timer.close();
  }
};

int main() {
  Gpu gpu;
  gpu.open();
  gpu.choose();

  float* weight = nullptr;
  check(cudaMalloc(&weight, sizeof *weight));
  check(cudaMemset(weight, 0, sizeof *weight));
  void* arguments[] = {&weight};
  check(cudaLaunchKernel(reinterpret_cast<void*>(train_step), 1, 1, arguments, 0, nullptr));

  DataLayer data{gpu};
  data.start();
  data.prefetcher.join();

  check(cudaFree(weight));
  std::puts("training finished");
}
