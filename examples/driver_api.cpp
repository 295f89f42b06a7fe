// A program that links the driver with -lcuda, and uses no runtime.
#include <cuda.h>

#include <cstdio>

#include "check.hpp"

int main() {
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));

  unsigned sum = 0;
  for (unsigned char round = 1; round <= 100; ++round) {
    CUdeviceptr buffer = 0;
    unsigned char first = 0;
    check(cuMemAlloc(&buffer, std::size_t{round} * 1000));
    check(cuMemsetD8(buffer, round, 1000));
    check(cuMemcpyDtoH(&first, buffer, 1));
    check(cuMemFree(buffer));
    sum += first;
  }
  check(cuDevicePrimaryCtxRelease(0));
  std::printf("sum %u\n", sum);
}
