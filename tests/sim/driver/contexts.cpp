// Primary and created contexts, each thread's stack of them, and peer access.

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

constexpr unsigned context_api_version = 3020;

CUresult push_context(Context* context) {
  ThreadState& thread = this_thread();
  if (thread.depth == thread.stack.size()) return CUDA_ERROR_OUT_OF_MEMORY;
  thread.stack[thread.depth++] = context;
  return CUDA_SUCCESS;
}

/// Like `enter_context`, but the context may have an error, or be inactive.
template <class Body>
CUresult enter_any_context(Context* named, Body body) {
  return enter([&] {
    Context* context = named ? named : this_thread().current();
    return driver().knows(context) ? body(*context) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

}  // namespace

Context& unused_context(Context::Origin origin, CUdevice device) {
  for (Context& context : driver().contexts) {
    if (context.origin == origin && context.device == device && !context.active) return context;
  }
  return driver().contexts.emplace_back(origin, device);
}

CUresult retain(Context& primary) {
  if (const CUresult error = primary.active ? CUDA_SUCCESS : activate(primary)) return error;
  ++primary.retains;
  return CUDA_SUCCESS;
}

CUresult release(Context& primary) {
  if (primary.retains == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--primary.retains == 0) deactivate(primary);
  return CUDA_SUCCESS;
}

CUresult release_primary(CUdevice device, bool lenient) {
  return enter_device(device, [&] {
    const CUresult result = release(driver().primary(device));
    return lenient ? CUDA_SUCCESS : result;
  });
}

CUresult reset_primary(CUdevice device, bool lenient) {
  return enter_device(device, [&] {
    Context& primary = driver().primary(device);
    deactivate(primary);
    primary.flags = 0;
    if (lenient) primary.retains = 0;
    return CUDA_SUCCESS;
  });
}

CUresult create_context(CUcontext* context, unsigned flags, CUdevice device) {
  return enter_device(device, [&] {
    if (!context) return CUDA_ERROR_INVALID_VALUE;
    Context& created = unused_context(Context::Origin::created, device);
    if (const CUresult error = activate(created)) return error;
    created.flags = flags;
    *context = &created;
    return push_context(&created);
  });
}

CUresult context_device(CUdevice* device, CUcontext context) {
  return enter_any_context(context, [&](const Context& found) {
    if (!found.active && found.origin != Context::Origin::primary) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return answer(device, found.device);
  });
}

CUresult synchronize_context(CUcontext context) {
  return enter_context(context, [](Context& found) {
    if (const CUresult error = refuse_if_capturing(found)) return error;
    driver().engine.wait(driver().engine.ahead_of({&found, Stream::whole_context}));
    return after_wait(found);
  });
}

extern "C" {

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return enter_device(device, [&] {
    if (!context) return CUDA_ERROR_INVALID_VALUE;
    if (const CUresult error = retain(driver().primary(device))) return error;
    return answer(context, &driver().primary(device));
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return release_primary(device, false); }

CUresult cuDevicePrimaryCtxReset(CUdevice device) { return reset_primary(device, false); }

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return enter_device(device, [&] { return answer(&driver().primary(device).flags, flags); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return enter_device(device, [&] {
    if (const CUresult error = answer(flags, driver().primary(device).flags)) return error;
    return answer(active, driver().primary(device).active);
  });
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned flags, CUdevice device) {
  return create_context(context, flags, device);
}

CUresult cuCtxDestroy(CUcontext context) {
  return enter([&] {
    if (!context) return CUDA_ERROR_INVALID_VALUE;
    if (!driver().knows(context) || context->origin != Context::Origin::created || !context->active) {
      return CUDA_ERROR_INVALID_CONTEXT;
    }
    deactivate(*context);
    if (this_thread().current() == context) --this_thread().depth;
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  if (this_thread().runs_callbacks) return CUDA_ERROR_NOT_PERMITTED;
  return is_initialised() ? answer(context, this_thread().current()) : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return enter([&] {
    if (context && !driver().knows(context)) return CUDA_ERROR_INVALID_CONTEXT;
    if (this_thread().depth > 0) --this_thread().depth;
    return context ? push_context(context) : CUDA_SUCCESS;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return enter([&] {
    if (!context) return CUDA_ERROR_INVALID_VALUE;
    return driver().knows(context) ? push_context(context) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return enter_any_context(nullptr, [&](Context& current) {
    if (context) *context = &current;
    --this_thread().depth;
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) { return context_device(device, nullptr); }

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) { return context_device(device, context); }

CUresult cuCtxSynchronize() { return synchronize_context(nullptr); }

CUresult cuCtxSynchronize_v2(CUcontext context) { return synchronize_context(context); }

CUresult cuCtxGetFlags(unsigned* flags) {
  return enter_context([&](const Context& context) { return answer(flags, context.flags); });
}

CUresult cuCtxGetLimit(std::size_t* value, CUlimit limit) {
  if (limit != CU_LIMIT_STACK_SIZE) return CUDA_ERROR_UNSUPPORTED_LIMIT;
  return enter_context([&](const Context& context) { return answer(value, context.owner->stack_size); });
}

CUresult cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  return enter_any_context(context, [&](const Context& found) {
    return found.active ? answer(version, context_api_version) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return enter_any_context(context, [&](const Context& found) {
    return found.active ? answer(id, found.id) : CUDA_ERROR_CONTEXT_IS_DESTROYED;
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return enter_context([&](Context& context) {
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    if (!driver().knows(peer) || !peer->active) return CUDA_ERROR_INVALID_CONTEXT;
    if (peer->device == context.device) return CUDA_ERROR_INVALID_DEVICE;
    return peer->owner->accessors.insert(context.owner).second ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return enter_context([&](Context& context) {
    if (!driver().knows(peer)) return CUDA_ERROR_INVALID_CONTEXT;
    return peer->owner->accessors.erase(context.owner) ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
  });
}

}  // extern "C"
}  // namespace sim
