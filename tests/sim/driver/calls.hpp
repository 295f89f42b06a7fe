// The calls that have several entry points (versions, per-thread forms), and those that other calls build on.
#pragma once

#include "tests/sim/driver/state.hpp"

namespace sim {

// These expect the lock to be held.

CUresult retain(Context& primary);
CUresult release(Context& primary);
/// A destroyed context of this kind if there is one, since the real driver's handles come back too.
Context& unused_context(Context::Origin origin, CUdevice device);

/// Takes device memory for the driver itself, until it is given back or the context ends. Null if it does not fit.
const Reservation* take_for_driver(const Context& context, std::size_t bytes);
/// Drops one reference to a reservation, and returns whether there was one.
bool give_back(const void* handle);

void discard_contents(const Reservation& reservation);

/// The handle of a kernel in a module or a library.
void* code_named(const char* name, const void* container, bool is_kernel);

/// The capture that a stream is in, or null.
std::shared_ptr<Capture> capture_of(const Stream& stream);
/// For calls that CUDA deems unsafe: fails, and loses those captures, if any capture's mode forbids this thread one.
CUresult refuse_if_unsafe();
/// For calls that take in a whole context: fails, and loses those captures, if any is under way there.
CUresult refuse_if_capturing(const Context& context);
/// Fails, and loses those captures, if this is the legacy stream and it would synchronise with a capturing one.
CUresult refuse_if_implicit(const Stream& stream);
/// Adds a task to the stream's capture, or else submits it.
CUresult enqueue(const Stream& stream, Task task);

// These take the lock. A CUstream is never null here: the entry point has put its default stream in.

CUresult device_uuid(CUuuid* uuid, CUdevice device);
CUresult create_context(CUcontext* context, unsigned flags, CUdevice device);
CUresult context_device(CUdevice* device, CUcontext context);
CUresult synchronize_context(CUcontext context);
/// The variants of these from before CUDA 11 are `lenient`: a reset drops every retain, and a spare release is no
/// error.
CUresult release_primary(CUdevice device, bool lenient);
CUresult reset_primary(CUdevice device, bool lenient);

CUresult free_memory(CUdeviceptr address);
CUresult allocate_async(CUdeviceptr* address, std::size_t bytes, CUmemoryPool from, CUstream handle);
CUresult free_async(CUdeviceptr address, CUstream handle);

CUdevice device_at(CUmemLocation location);
CUresult advise(CUdeviceptr address, std::size_t bytes, CUmem_advise advice, CUdevice device);
CUresult prefetch(CUdeviceptr address, std::size_t bytes, CUdevice device, CUstream handle);
/// All go to the batch's first location.
CUresult prefetch_batch(const CUdeviceptr* addresses, const std::size_t* sizes, std::size_t count, CUdevice device,
                        CUstream handle);
CUresult attach(CUdeviceptr address, std::size_t bytes, CUstream handle);

/// One side of a copy, in rows `pitch` apart.
struct Rows {
  CUdeviceptr address;
  bool may_be_pageable;
  std::size_t pitch = 0;
  CUdeviceptr origin = 0;  ///< If given, the rows must lie in its allocation.
};

inline Rows on_device(CUdeviceptr address) { return {address, false}; }
inline Rows on_host(const void* pointer) { return {address_of(pointer), true}; }
inline Rows anywhere(CUdeviceptr address) { return {address, true}; }

enum class Timing { synchronous, asynchronous };

CUresult copy(Rows to, Rows from, std::size_t width, std::size_t height, CUstream handle, Timing timing);
CUresult copy_2d(const CUDA_MEMCPY2D* asked, CUstream handle, Timing timing);
CUresult copy_3d(const CUDA_MEMCPY3D* asked, CUstream handle, Timing timing);
CUresult copy_batch(const CUdeviceptr* to, const CUdeviceptr* from, const std::size_t* sizes, std::size_t count,
                    std::size_t* failed, CUstream handle);
CUresult copy_batch_3d(const CUDA_MEMCPY3D_BATCH_OP* copies, std::size_t count, CUstream handle);
CUresult fill(Rows to, unsigned value, std::size_t element, std::size_t count, std::size_t height, CUstream handle,
              Timing timing);
CUresult check_bounds(Rows rows, std::size_t width, std::size_t height);

CUresult synchronize_stream(CUstream handle);
CUresult query_stream(CUstream handle);
CUresult stream_context(CUstream handle, CUcontext* context);
CUresult stream_contexts(CUstream handle, CUcontext* owner, CUgreenCtx* green);
CUresult record_event(CUevent event, CUstream handle);
CUresult elapsed_time(float* milliseconds, CUevent start_handle, CUevent end_handle);
CUresult wait_for_event(CUstream handle, CUevent event);

CUresult begin_capture(CUstream handle, CUstreamCaptureMode mode);
CUresult end_capture(CUstream handle, CUgraph* graph);
CUresult capture_status(CUstream handle, CUstreamCaptureStatus* status);

CUresult write_value(CUstream handle, CUdeviceptr address, std::uint32_t value);
CUresult launch_kernel(CUfunction function, unsigned blocks, unsigned shared_bytes, void** arguments, CUstream handle);
CUresult launch_callback(CUstream handle, CUhostFn function, void* argument);
CUresult launch_graph(CUgraphExec graph, CUstream handle);

}  // namespace sim
