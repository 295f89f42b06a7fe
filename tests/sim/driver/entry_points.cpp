// The variants of each call that cuda.h hides behind macros, and cuGetProcAddress, which picks among them.

#include <string_view>

#include "tests/sim/driver/calls.hpp"
#include "tests/sim/driver/stream_entry_points.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter lists and parts of names.
namespace sim {
namespace {

constexpr int first_version_with_per_thread_streams = 7000;

CUresult resolve(const char* name, void** function, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* status);

CUresult resolve_or_fail(const char* name, void** function, int version, cuuint64_t flags) {
  if (const CUresult error = resolve(name, function, version, flags, nullptr)) return error;
  return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUstream legacy_stream(CUstream handle) { return handle ? handle : CU_STREAM_LEGACY; }
CUstream per_thread_stream(CUstream handle) { return handle ? handle : CU_STREAM_PER_THREAD; }

}  // namespace

// X(name, version suffix, first version, parameters, call).
// cuMemFree_v3 is made up: it stands for a variant newer than whoever intercepts the driver.
// clang-format off
#define SIM_OTHER_VARIANTS(X) \
  X(cuGetProcAddress, , 11030, (const char* name, void** function, int version, cuuint64_t flags), \
    resolve_or_fail(name, function, version, flags)) \
  X(cuDevicePrimaryCtxRelease, , 7000, (CUdevice device), release_primary(device, true)) \
  X(cuDevicePrimaryCtxReset, , 7000, (CUdevice device), reset_primary(device, true)) \
  X(cuDeviceGetUuid, , 9020, (CUuuid* uuid, CUdevice device), device_uuid(uuid, device)) \
  X(cuCtxCreate, _v2, 3020, (CUcontext* context, unsigned flags, CUdevice device), \
    create_context(context, flags, device)) \
  X(cuCtxCreate, _v3, 11040, (CUcontext* context, CUexecAffinityParam*, int, unsigned flags, CUdevice device), \
    create_context(context, flags, device)) \
  X(cuEventElapsedTime, , 2000, (float* milliseconds, CUevent start, CUevent end), \
    elapsed_time(milliseconds, start, end)) \
  X(cuMemAdvise, , 8000, (CUdeviceptr address, size_t bytes, CUmem_advise advice, CUdevice device), \
    advise(address, bytes, advice, device)) \
  X(cuMemAdvise, _v2, 12020, (CUdeviceptr address, size_t bytes, CUmem_advise advice, CUmemLocation location), \
    advise(address, bytes, advice, device_at(location))) \
  X(cuMemFree, _v3, 14000, (CUdeviceptr address), free_memory(address))

// An assembler name is the only way to export a symbol that cuda.h defines as a macro.
#define SIM_DEFINE_VARIANT(name, suffix, version, parameters, call) \
  CUresult variant_##name##suffix parameters asm(#name #suffix); \
  CUresult variant_##name##suffix parameters { return call; }

#define SIM_DEFINE_FORMS(name, suffix, form, version, parameters, call) \
  CUresult variant_##name##suffix parameters asm(#name #suffix); \
  CUresult variant_##name##suffix parameters { constexpr auto stream = legacy_stream; return call; } \
  CUresult variant_##name##suffix##form parameters asm(#name #suffix #form); \
  CUresult variant_##name##suffix##form parameters { constexpr auto stream = per_thread_stream; return call; }

#define SIM_LIST_VARIANT(name, suffix, version, parameters, call) \
  {#name, version, reinterpret_cast<void*>(variant_##name##suffix)},

#define SIM_LIST_FORMS(name, suffix, form, version, parameters, call) \
  {#name, version, reinterpret_cast<void*>(variant_##name##suffix), \
   reinterpret_cast<void*>(variant_##name##suffix##form)},

#define SIM_LIST(name, version) {#name, version, reinterpret_cast<void*>(name)}
// clang-format on

// The 32-bit calls fail as they do in any 64-bit context.
extern "C" [[gnu::visibility("hidden"), gnu::used]] CUresult sim_32_bit_call() { return CUDA_ERROR_INVALID_CONTEXT; }

// UCX overwrites the start of these, and must know the instructions there, as it does the driver's.
#if defined(__aarch64__)
asm(".macro sim_slow_jump body; .rept 4; mov x16, 0; .endr; b \\body; .endm");
#else
asm(".macro sim_slow_jump body; .rept 3; mov $0, %eax; .endr; jmp \\body; .endm");
#endif
asm(R"(
  .pushsection .text
  .balign 4
  .macro sim_patchable name, body
  .globl \name
  .type \name, @function
\name:
  sim_slow_jump \body
  .endm
  sim_patchable cuMemAlloc, sim_32_bit_call
  sim_patchable cuMemFree, sim_32_bit_call
  sim_patchable cuMemMap, sim_map
  sim_patchable cuMemUnmap, sim_unmap
  .popsection
)");
CUresult variant_cuMemAlloc() asm("cuMemAlloc");
CUresult variant_cuMemFree() asm("cuMemFree");

SIM_OTHER_VARIANTS(SIM_DEFINE_VARIANT)
SIM_STREAM_ENTRY_POINTS(SIM_DEFINE_FORMS)

namespace {

struct EntryPoint {
  std::string_view name;
  int first_version;
  void* function;
  void* per_thread_function = nullptr;
};

const auto& entry_points() {
  // clang-format off
  static const EntryPoint table[] = {
      SIM_OTHER_VARIANTS(SIM_LIST_VARIANT)
      SIM_LIST_VARIANT(cuMemAlloc, , 2000, , ) SIM_LIST_VARIANT(cuMemFree, , 2000, , )
      SIM_STREAM_ENTRY_POINTS(SIM_LIST_FORMS)

      SIM_LIST(cuInit, 2000), SIM_LIST(cuDriverGetVersion, 2020), SIM_LIST(cuGetProcAddress, 12000),
      SIM_LIST(cuGetExportTable, 3000), SIM_LIST(cuGetErrorName, 6000), SIM_LIST(cuGetErrorString, 6000),

      SIM_LIST(cuDeviceGet, 2000), SIM_LIST(cuDeviceGetCount, 2000), SIM_LIST(cuDeviceGetName, 2000),
      SIM_LIST(cuDeviceGetUuid, 11040), SIM_LIST(cuDeviceGetPCIBusId, 4010), SIM_LIST(cuDeviceTotalMem, 3020),
      SIM_LIST(cuDeviceGetAttribute, 2000), SIM_LIST(cuDeviceCanAccessPeer, 4000),

      SIM_LIST(cuDevicePrimaryCtxRetain, 7000), SIM_LIST(cuDevicePrimaryCtxRelease, 11000),
      SIM_LIST(cuDevicePrimaryCtxReset, 11000), SIM_LIST(cuDevicePrimaryCtxSetFlags, 11000),
      SIM_LIST(cuDevicePrimaryCtxGetState, 7000),

      SIM_LIST(cuCtxCreate, 12050), SIM_LIST(cuCtxDestroy, 4000), SIM_LIST(cuCtxGetCurrent, 4000),
      SIM_LIST(cuCtxSetCurrent, 4000), SIM_LIST(cuCtxPushCurrent, 4000), SIM_LIST(cuCtxPopCurrent, 4000),
      SIM_LIST(cuCtxGetDevice, 2000), {"cuCtxGetDevice", 13000, reinterpret_cast<void*>(cuCtxGetDevice_v2)},
      SIM_LIST(cuCtxSynchronize, 2000), {"cuCtxSynchronize", 13000, reinterpret_cast<void*>(cuCtxSynchronize_v2)},
      SIM_LIST(cuCtxGetFlags, 7000), SIM_LIST(cuCtxGetApiVersion, 3020), SIM_LIST(cuCtxGetId, 12000),
      SIM_LIST(cuCtxEnablePeerAccess, 4000), SIM_LIST(cuCtxDisablePeerAccess, 4000),
      SIM_LIST(cuCtxRecordEvent, 12050), SIM_LIST(cuCtxWaitEvent, 12050),

      SIM_LIST(cuDeviceGetDevResource, 12040), SIM_LIST(cuDevSmResourceSplitByCount, 12040),
      SIM_LIST(cuDevResourceGenerateDesc, 12040), SIM_LIST(cuGreenCtxCreate, 12040), SIM_LIST(cuGreenCtxDestroy, 12040),
      SIM_LIST(cuCtxFromGreenCtx, 12040), SIM_LIST(cuGreenCtxStreamCreate, 12050), SIM_LIST(cuGreenCtxWaitEvent, 12040),

      SIM_LIST(cuMemAlloc, 3020), SIM_LIST(cuMemAllocPitch, 3020), SIM_LIST(cuMemAllocManaged, 6000),
      SIM_LIST(cuMemFree, 3020), SIM_LIST(cuMemGetInfo, 3020), SIM_LIST(cuDeviceGetDefaultMemPool, 11020),
      SIM_LIST(cuMemAllocHost, 3020), SIM_LIST(cuMemHostAlloc, 2020), SIM_LIST(cuMemFreeHost, 2000),
      SIM_LIST(cuMemHostGetDevicePointer, 3020), SIM_LIST(cuMemHostGetFlags, 2030),

      SIM_LIST(cuMemGetAddressRange, 3020), SIM_LIST(cuPointerGetAttribute, 4000),
      SIM_LIST(cuPointerGetAttributes, 7000), SIM_LIST(cuPointerSetAttribute, 6000),
      SIM_LIST(cuIpcGetMemHandle, 4010), SIM_LIST(cuIpcOpenMemHandle, 11000), SIM_LIST(cuIpcCloseMemHandle, 4010),

      SIM_LIST(cuArrayCreate, 3020), SIM_LIST(cuArray3DCreate, 3020), SIM_LIST(cuArrayDestroy, 2000),
      SIM_LIST(cuMemGetAllocationGranularity, 10020), SIM_LIST(cuMemCreate, 10020), SIM_LIST(cuMemRelease, 10020),
      SIM_LIST(cuMemAddressReserve, 10020), SIM_LIST(cuMemAddressFree, 10020), SIM_LIST(cuMemMap, 10020),
      SIM_LIST(cuMemSetAccess, 10020), SIM_LIST(cuMemUnmap, 10020),
      SIM_LIST(cuModuleLoadData, 2000), SIM_LIST(cuModuleGetFunction, 2000), SIM_LIST(cuModuleUnload, 2000),
      SIM_LIST(cuLibraryLoadData, 12000), SIM_LIST(cuLibraryGetKernel, 12000), SIM_LIST(cuLibraryUnload, 12000),
      SIM_LIST(cuKernelSetAttribute, 12000),

      SIM_LIST(cuStreamCreate, 2000), SIM_LIST(cuStreamCreateWithPriority, 5050), SIM_LIST(cuStreamDestroy, 4000),
      SIM_LIST(cuEventCreate, 2000), SIM_LIST(cuEventDestroy, 4000), SIM_LIST(cuEventQuery, 2000),
      SIM_LIST(cuEventSynchronize, 2000), SIM_LIST(cuEventElapsedTime, 12080),

      SIM_LIST(cuThreadExchangeStreamCaptureMode, 10010), SIM_LIST(cuGraphInstantiateWithFlags, 11040),
      SIM_LIST(cuGraphCreate, 10000), SIM_LIST(cuGraphAddMemcpyNode, 10000), SIM_LIST(cuGraphAddMemsetNode, 10000),
      SIM_LIST(cuMemPoolGetAttribute, 11020), SIM_LIST(cuDeviceGetGraphMemAttribute, 11040),
      SIM_LIST(cuMemPoolSetAttribute, 11020), SIM_LIST(cuMemPoolTrimTo, 11020), SIM_LIST(cuDeviceGetMemPool, 11020),
      SIM_LIST(cuMemPoolCreate, 11020), SIM_LIST(cuMemPoolDestroy, 11020), SIM_LIST(cuMemRangeGetAttribute, 8000),
      SIM_LIST(cuCtxGetLimit, 3010), SIM_LIST(cuMemRetainAllocationHandle, 11000),
      SIM_LIST(cuGraphDestroy, 10000), SIM_LIST(cuGraphExecDestroy, 10000),

      SIM_LIST(cuMemHostRegister, 6050), SIM_LIST(cuMemHostUnregister, 4000), SIM_LIST(cuTexObjectCreate, 5000),
      SIM_LIST(cuTexObjectDestroy, 5000), SIM_LIST(cuSurfObjectCreate, 5000), SIM_LIST(cuSurfObjectDestroy, 5000),
  };
  // clang-format on
  return table;
}

CUresult resolve(const char* name, void** function, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* status) {
  if (!name || !function) return CUDA_ERROR_INVALID_VALUE;
  *function = nullptr;
  if (version > driver_version()) return CUDA_ERROR_INVALID_VALUE;

  const EntryPoint* newest = nullptr;
  auto outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const EntryPoint& entry : entry_points()) {
    if (entry.name != name || entry.first_version > driver_version()) continue;
    outcome = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    if (entry.first_version <= version && (!newest || entry.first_version > newest->first_version)) newest = &entry;
  }
  if (newest) {
    const bool per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) && newest->per_thread_function &&
                            version >= first_version_with_per_thread_streams;
    *function = per_thread ? newest->per_thread_function : newest->function;
    outcome = CU_GET_PROC_ADDRESS_SUCCESS;
  }
  if (status) *status = outcome;
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags,
                                     CUdriverProcAddressQueryResult* status) {
  return resolve(name, function, version, flags, status);
}

}  // namespace sim
// NOLINTEND(bugprone-macro-parentheses)
