// Signatures that cuda.h does not declare, or not in every version that corral builds with. Never defined.
#pragma once

#include <cuda.h>

namespace corral::variant {

CUresult get_proc_address(const char*, void**, int, cuuint64_t);
CUresult ctx_get_device(CUdevice*);
CUresult ctx_get_device_v2(CUdevice*, CUcontext);
CUresult ctx_synchronize();
CUresult ctx_attach(CUcontext*, unsigned);
CUresult ctx_create_v2(CUcontext*, unsigned, CUdevice);
CUresult ctx_create_v3(CUcontext*, void*, int, unsigned, CUdevice);
CUresult ctx_create_v4(CUcontext*, void*, unsigned, CUdevice);
CUresult ctx_event(CUcontext, CUevent);
CUresult green_ctx_create(void**, void*, CUdevice, unsigned);
CUresult green_ctx_destroy(void*);
CUresult begin_capture_v1(CUstream);
CUresult begin_capture_to_graph(CUstream, CUgraph, const CUgraphNode*, const void*, size_t, CUstreamCaptureMode);
CUresult graph_instantiate(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t);

}  // namespace corral::variant
