// The driver's signatures, by name and version, as PFN_cuMemAlloc_v3020.
#pragma once

#include <cudaTypedefs.h>

// Newer than the oldest headers that corral builds with.
#if CUDA_VERSION < 13010
using PFN_cuMulticastBindMem_v13010 = CUresult (*)(CUmemGenericAllocationHandle, CUdevice, size_t,
                                                   CUmemGenericAllocationHandle, size_t, size_t, unsigned long long);
using PFN_cuMulticastBindAddr_v13010 = CUresult (*)(CUmemGenericAllocationHandle, CUdevice, size_t, CUdeviceptr, size_t,
                                                    unsigned long long);
#endif
#if CUDA_VERSION < 13020
using PFN_cuStreamBeginCaptureToCig_v13010 = CUresult (*)(CUstream, void*);
using PFN_cuStreamEndCaptureToCig_v13010 = CUresult (*)(CUstream);
using PFN_cuMemcpyWithAttributesAsync_v13020 = CUresult (*)(CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes*,
                                                            CUstream);
using PFN_cuLaunchHostFunc_v13010 = CUresult (*)(CUstream, CUhostFn, void*, unsigned);
using PFN_cuMemcpy3DWithAttributesAsync_v13020 = CUresult (*)(CUDA_MEMCPY3D_BATCH_OP*, unsigned long long, CUstream);
#endif
#if CUDA_VERSION < 13030
using PFN_cuStreamBeginRecaptureToGraph_v13030 = CUresult (*)(CUstream, CUstreamCaptureMode, CUgraph, void*, void*);
#endif
