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
CUresult begin_recapture(CUstream, CUstreamCaptureMode, CUgraph, void*, void*);
CUresult begin_capture_to_cig(CUstream, void*);
CUresult launch(CUfunction);
CUresult launch_grid(CUfunction, int, int);
CUresult launch_grid_async(CUfunction, int, int, CUstream);
CUresult launch_on_devices(CUDA_LAUNCH_PARAMS*, unsigned, unsigned);
CUresult copy_with_attributes(CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes*, CUstream);
CUresult copy_3d_with_attributes(CUDA_MEMCPY3D_BATCH_OP*, unsigned long long, CUstream);
CUresult copy_batch_v1(CUdeviceptr*, CUdeviceptr*, size_t*, size_t, CUmemcpyAttributes*, size_t*, size_t, size_t*,
                       CUstream);
CUresult copy_batch_3d_v1(size_t, CUDA_MEMCPY3D_BATCH_OP*, size_t*, unsigned long long, CUstream);
CUresult add_node_v1(CUgraphNode*, CUgraph, const CUgraphNode*, size_t, CUgraphNodeParams*);
CUresult graph_instantiate(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t);

}  // namespace corral::variant
