// Green contexts: streams of their own over the primary context's memory. Their share of the GPU is not modelled.

#include <algorithm>

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

constexpr unsigned multiprocessor_group = 8;

CUdevResource multiprocessors(unsigned count) {
  CUdevResource resource{};
  resource.type = CU_DEV_RESOURCE_TYPE_SM;
  resource.sm.smCount = count;
  return resource;
}

template <class Body>
CUresult enter_green_context(CUgreenCtx handle, Body body) {
  return enter([&] {
    auto* context = reinterpret_cast<Context*>(handle);
    const bool live = driver().knows(context) && context->origin == Context::Origin::green && context->active;
    return live ? body(*context) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

}  // namespace

extern "C" {

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType) {
  return enter_device(device, [&] { return answer(resource, multiprocessors(multiprocessor_count)); });
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* group_count, const CUdevResource* input,
                                     CUdevResource* remaining, unsigned, unsigned least) {
  if (!group_count || !input) return CUDA_ERROR_INVALID_VALUE;
  const auto each = static_cast<unsigned>(round_up(std::max(least, 1U), multiprocessor_group));
  const unsigned possible = input->sm.smCount / each;
  *group_count = groups ? std::min(*group_count, possible) : possible;
  if (groups) std::fill_n(groups, *group_count, multiprocessors(each));
  if (remaining) *remaining = multiprocessors(input->sm.smCount - *group_count * each);
  return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* description, CUdevResource* resources, unsigned count) {
  if (!resources || count == 0) return CUDA_ERROR_INVALID_VALUE;
  return answer(description, reinterpret_cast<CUdevResourceDesc>(resources));
}

CUresult cuGreenCtxCreate(CUgreenCtx* handle, CUdevResourceDesc description, CUdevice device, unsigned flags) {
  return enter_device(device, [&] {
    if (!handle || !description || flags != CU_GREEN_CTX_DEFAULT_STREAM) return CUDA_ERROR_INVALID_VALUE;
    if (const CUresult error = retain(driver().primary(device))) return error;
    Context& green = unused_context(Context::Origin::green, device);
    green.owner = &driver().primary(device);
    *handle = reinterpret_cast<CUgreenCtx>(&green);
    return activate(green);
  });
}

CUresult cuGreenCtxDestroy(CUgreenCtx handle) {
  return enter_green_context(handle, [](Context& green) {
    deactivate(green);
    release(*green.owner);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx handle) {
  return enter_green_context(handle, [&](Context& green) { return answer(context, &green); });
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx handle, unsigned flags, int) {
  return enter_green_context(handle, [&](Context& green) {
    if (!stream || flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
    return answer(stream, driver().streams.add({&green, driver().next_id++, false}));
  });
}

}  // extern "C"
}  // namespace sim
