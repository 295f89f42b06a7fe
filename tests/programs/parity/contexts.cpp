// Several contexts and devices, the ways a context ends, green contexts, and sticky errors.

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::contexts {

CUcontext current_context() {
  CUcontext context = nullptr;
  must(cuCtxGetCurrent(&context));
  return context;
}

CUcontext owner_of(const void* block) {
  CUcontext context = nullptr;
  must(cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, address_of(block)));
  return context;
}

bool primary_is_active() {
  unsigned flags = 0;
  int active = 0;
  must(cuDevicePrimaryCtxGetState(0, &flags, &active));
  return active != 0;
}

/// Leaves it current.
CUcontext create_context() {
  CUcontext context = nullptr;
  must(cuCtxCreate(&context, nullptr, 0, 0));
  return context;
}

void several() {
  must(cudaSetDevice(0));
  CUcontext primary = current_context();
  must(cudaFree(allocate(1000)));
  char* in_primary = allocate_filled(1000, 1);
  CUcontext own = create_context();
  char* in_own = allocate_filled(1000, 2);
  tell("each block belongs to its context", owner_of(in_primary) == primary && owner_of(in_own) == own);
  tell("range from the other context", has_range(in_primary + 8, in_primary, 1000));
  show("destroying the primary context", cuCtxDestroy(primary));

  show("destroying the created one", cuCtxDestroy(own));
  tell("the primary one is current again", current_context() == primary);
  show("free of its block", cudaFree(in_own));
  tell("the other block is intact", holds(in_primary, 1000, 1));

  own = create_context();
  in_own = allocate_filled(1000, 3);
  tell("a later context has memory of its own", owner_of(in_own) == own && holds(in_own, 1000, 3));
}

void free_across() {
  must(cudaSetDevice(0));
  CUcontext owner = current_context();
  char* blocks[] = {allocate(1000), allocate(1000), allocate(1000)};
  CUcontext caller = create_context();
  {
    const BusyStream busy;
    show("free while the caller's context is busy", cudaFree(blocks[0]));
    tell("waited", busy.finished());
  }
  must(cuCtxSetCurrent(owner));
  const BusyStream busy;
  must(cuCtxSetCurrent(caller));
  busy.let_go_soon();
  show("free while the owning context is busy", cudaFree(blocks[1]));
  tell("waited", busy.finished());
  tell("the caller's context is still current", current_context() == caller);
  must(cuCtxSetCurrent(owner));
}

void reset() {
  for (int round = 0; round < 2; ++round) {
    must(cudaFree(allocate(4 * mib)));
    char* small = allocate_filled(1000, 1);
    char* large = allocate_filled(4 * mib, 2);
    tell("blocks usable", holds(small, 1000, 1) && holds(large, 4 * mib, 2));
    show("reset", cudaDeviceReset());
    tell("active", primary_is_active());
    CUdeviceptr address = 0;
    show("cuMemAlloc in the reset context", cuMemAlloc(&address, 1000));
    show("free of a small block from before", cudaFree(small));
    show("free of a large block from before", cudaFree(large));
    tell("it has a range", has_range(large, large, 4 * mib));
  }
}

void last_release() {
  must(cuInit(0));
  CUcontext context = nullptr;
  must(cuDevicePrimaryCtxRetain(&context, 0));
  must(cuDevicePrimaryCtxRetain(&context, 0));
  must(cuCtxSetCurrent(context));
  CUdeviceptr block = 0;
  CUdeviceptr another = 0;
  must(cuMemAlloc(&block, 1000));
  show("first release", cuDevicePrimaryCtxRelease(0));
  tell("active", primary_is_active());
  show("memset", cuMemsetD8(block, 1, 1000));
  show("last release", cuDevicePrimaryCtxRelease(0));
  tell("active", primary_is_active());
  show("allocation", cuMemAlloc(&another, 1000));

  must(cuDevicePrimaryCtxRetain(&context, 0));
  show("free of the old block", cuMemFree(block));
  show("allocation after a new retain", cuMemAlloc(&block, 1000));
  show("memset", cuMemsetD8(block, 1, 1000));
  show("reset", cuDevicePrimaryCtxReset(0));
  show("allocation", cuMemAlloc(&another, 1000));
  must(cuDevicePrimaryCtxRetain(&context, 0));
  show("free of the block from before the reset", cuMemFree(block));
}

void green_context() {
  must(launch_nothing());
  CUcontext primary = current_context();
  CUgreenCtx green = create_green_context();
  CUcontext as_context = nullptr;
  CUstream stream = nullptr;
  must(cuCtxFromGreenCtx(&as_context, green));
  must(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));

  char* from_primary = allocate(4 * mib);
  must(cuCtxPushCurrent(as_context));
  char* from_green = allocate(4 * mib);
  char* survivor = allocate_filled(4 * mib, 1);
  tell("its blocks belong to the primary context", owner_of(from_green) == primary);
  must(cuCtxPopCurrent(nullptr));
  {
    const BusyStream busy(stream);
    busy.let_go_soon();
    show("free of the primary context's block while the green one is busy", cudaFree(from_primary));
    tell("waited", busy.finished());
  }
  {
    const BusyStream busy;
    must(cuCtxPushCurrent(as_context));
    busy.let_go_soon();
    show("free in the green context while the primary one is busy", cudaFree(from_green));
    tell("waited", busy.finished());
    must(cuCtxPopCurrent(nullptr));
  }
  must(cuStreamDestroy(stream));
  show("destroy", cuGreenCtxDestroy(green));
  tell("its block outlives it", holds(survivor, 4 * mib, 1));
  show("free", cudaFree(survivor));
}

void peer_access() {
  must(cudaSetDevice(1));
  char* earlier = allocate_filled(mib, 1);
  must(cudaSetDevice(0));
  char* local = allocate_filled(mib, 2);
  show("enable", cudaDeviceEnablePeerAccess(1, 0));
  show("enable again", cudaDeviceEnablePeerAccess(1, 0));
  must(cudaSetDevice(1));
  char* later = allocate_filled(mib, 3);
  must(launch_nothing());
  must(cudaSetDevice(0));

  must(launch_fill(earlier, mib, 4));
  must(cudaMemcpyPeer(later, 1, local, 0, mib));
  must(cudaDeviceSynchronize());
  tell("a kernel and a copy reach the peer", holds(earlier, mib, 4) && holds(later, mib, 2));
  cudaPointerAttributes attributes{};
  must(cudaPointerGetAttributes(&attributes, later));
  show("the block's device", attributes.device);
  {
    const BusyStream busy;
    busy.let_go_soon();
    show("free while the peer is busy", cudaFree(earlier));
    tell("waited", busy.finished());
  }
  show("disable", cudaDeviceDisablePeerAccess(1));
  show("free from the other device", cudaFree(later));
}

void sticky_error(bool waits_first) {
  must(cudaFree(allocate(4 * mib)));
  char* blocks[] = {allocate(1000), allocate(1000), allocate(4 * mib)};
  must(launch_fault());
  if (waits_first) show("the first synchronize", cudaDeviceSynchronize());
  show("the first free", cudaFree(blocks[0]));
  void* block = nullptr;
  std::size_t pitch = 0;
  show("small allocation", cudaMalloc(&block, 1000));
  show("large allocation", cudaMalloc(&block, 4 * mib));
  show("pitched allocation", cudaMallocPitch(&block, &pitch, 100, 7));
  show("small free", cudaFree(blocks[1]));
  show("large free", cudaFree(blocks[2]));
  show("synchronize", cudaDeviceSynchronize());
}

/// The caller's context is not the one whose kernel faults.
void sticky_error_in_another_context() {
  char* blocks[] = {allocate(1000), allocate(1000)};
  CUcontext other = nullptr;
  must(cuCtxCreate(&other, nullptr, 0, 0));
  allocate(1000);
  must(cuCtxPopCurrent(nullptr));
  must(launch_fault());
  must(cuCtxPushCurrent(other));
  show("the first free", cudaFree(blocks[0]));
  CUdeviceptr block = 0;
  show("allocation here", cuMemAlloc(&block, 1000));
  must(cuCtxPopCurrent(nullptr));
  show("allocation there", cuMemAlloc(&block, 1000));
}

const Registration registrations[] = {
    {"parity/several-contexts", several},
    {"parity/free-across-contexts", free_across},
    {"parity/reset", reset},
    {"parity/last-release", last_release},
    {"parity/green-context", green_context},
    {"parity/two-gpus/peer-access", peer_access},
    {"parity/sticky-error-met-by-free", [] { sticky_error(false); }},
    {"parity/sticky-error-in-another-context", sticky_error_in_another_context},
    {"parity/sticky-error-met-by-wait", [] { sticky_error(true); }},
};

}  // namespace scenario::parity::contexts
