// Advice, attachment and prefetches of managed memory, which a reused block must not show.
#pragma once

#include "shim/backing/managed_backing.hpp"
#include "shim/hooks/call.hpp"

namespace corral::hooks {

/// What to give the driver for `pointer`: itself; or, if its block has been freed, one that the driver lacks too.
Address managed_pointer(const CallBase& call, Address pointer);

// These do nothing unless the pointer is in a pooled managed block.
void note_change(const CallBase& call, Address pointer, ManagedBacking::Change change);
void note_prefetch(const CallBase& call, Address pointer, Bytes size);

template <class Where>
CUresult mem_advise(Call<CUdeviceptr, size_t, CUmem_advise, Where>& call, CUdeviceptr pointer, size_t size,
                    CUmem_advise advice, Where where) {
  note_change(call, pointer, ManagedBacking::advised);
  return call.real(managed_pointer(call, pointer), size, advice, where);
}

template <class... Rest>
CUresult mem_prefetch(Call<CUdeviceptr, size_t, Rest...>& call, CUdeviceptr pointer, size_t size, Rest... rest) {
  if (call.real(managed_pointer(call, pointer), size, rest...) == CUDA_SUCCESS) note_prefetch(call, pointer, size);
  return call.outcome;
}

template <class... Rest>
CUresult mem_prefetch_batch(Call<CUdeviceptr*, size_t*, size_t, Rest...>& call, CUdeviceptr* pointers, size_t* sizes,
                            size_t count, Rest... rest) {
  if (call.real(pointers, sizes, count, rest...) != CUDA_SUCCESS) return call.outcome;
  for (size_t index = 0; index < count; ++index) note_prefetch(call, pointers[index], sizes[index]);
  return CUDA_SUCCESS;
}

Hook<CUstream, CUdeviceptr, size_t, unsigned> stream_attach;
Hook<void*, size_t, CUmem_range_attribute, CUdeviceptr, size_t> mem_range_get_attribute;
Hook<void**, size_t*, CUmem_range_attribute*, size_t, CUdeviceptr, size_t> mem_range_get_attributes;

}  // namespace corral::hooks
