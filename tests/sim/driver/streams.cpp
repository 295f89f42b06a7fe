// Streams and events, including the events that span a whole context.

#include <thread>

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

constexpr int first_version_with_context_events = 12050;

CUresult lose(Capture& capture, CUresult error) {
  capture.lost = true;
  return error;
}

/// Gives `body` the work that the stream has yet to do, unless a capture forbids asking.
template <class Body>
CUresult observe_stream(CUstream handle, Body body) {
  return enter_stream(handle, [&](const Stream& stream) {
    if (const auto capture = capture_of(stream)) return lose(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    if (const CUresult error = refuse_if_implicit(stream)) return error;
    if (const CUresult error = refuse_if_unsafe()) return error;
    return body(stream, driver().engine.ahead_of(stream));
  });
}

template <class Body>
CUresult observe_event(CUevent handle, Body body) {
  return enter([&] {
    const Event* event = driver().events.find(handle);
    if (!event) return CUDA_ERROR_INVALID_HANDLE;
    if (const CUresult error = health(event->context)) return error;
    if (const auto capture = event->capture.lock()) return lose(*capture, CUDA_ERROR_CAPTURED_EVENT);
    if (const CUresult error = refuse_if_unsafe()) return error;
    return body(*event);
  });
}

CUresult record(CUevent handle, const Stream& stream) {
  Event* event = driver().events.find(handle);
  if (!event || event->context->owner != stream.context->owner) return CUDA_ERROR_INVALID_HANDLE;
  if (const CUresult error = refuse_if_implicit(stream)) return error;
  const auto capture = capture_of(stream);
  event->capture = capture;
  if (capture) return capture->lost ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  event->work = driver().engine.submit(stream, {});
  event->recorded_at = Clock::now();
  return CUDA_SUCCESS;
}

CUresult follow(const Stream& stream, CUevent handle) {
  const Event* event = driver().events.find(handle);
  if (!event) return CUDA_ERROR_INVALID_HANDLE;
  if (const CUresult error = refuse_if_implicit(stream)) return error;
  if (capture_of(stream)) return CUDA_SUCCESS;
  if (const auto capture = event->capture.lock()) {
    if (stream.id < Stream::first_free_id) return lose(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    capture->streams.push_back(stream);
  } else if (!is_done(event->work)) {
    driver().engine.submit(stream, {}, event->work);
  }
  return CUDA_SUCCESS;
}

template <class Body>
CUresult enter_whole_context(CUcontext handle, Body body) {
  if (driver_version() < first_version_with_context_events) return CUDA_ERROR_NOT_SUPPORTED;
  return enter_context(handle, [&](Context& context) {
    if (const CUresult error = refuse_if_capturing(context)) return error;
    return body(context);
  });
}

CUresult create_stream(CUstream* handle, unsigned flags) {
  return enter_context([&](Context& context) {
    if (!handle || flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
    // Beyond the first few, four streams share a page, which stays when they are destroyed.
    Context& owner = *context.owner;
    const bool needs_page = owner.streams == owner.most_streams && owner.streams >= 8 && owner.streams % 4 == 0;
    if (needs_page && !take_for_driver(owner, page_size)) return CUDA_ERROR_OUT_OF_MEMORY;
    owner.most_streams = std::max(owner.most_streams, ++owner.streams);
    return answer(handle, driver().streams.add({&context, driver().next_id++, flags != CU_STREAM_NON_BLOCKING}));
  });
}

Clock::time_point time_of(const Event& event) { return event.work ? *event.work->finished_at : *event.recorded_at; }

}  // namespace

CUresult synchronize_stream(CUstream handle) {
  return observe_stream(handle, [](const Stream& stream, const std::vector<Work>& ahead) {
    driver().engine.wait(ahead);
    return after_wait(*stream.context);
  });
}

CUresult query_stream(CUstream handle) {
  return observe_stream(handle, [](const Stream&, const std::vector<Work>& ahead) {
    return ahead.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult stream_context(CUstream handle, CUcontext* context) {
  return enter_stream(handle, [&](const Stream& stream) { return answer(context, stream.context); });
}

CUresult stream_contexts(CUstream handle, CUcontext* owner, CUgreenCtx* green) {
  return enter_stream(handle, [&](const Stream& stream) {
    const bool is_green = stream.context->origin == Context::Origin::green;
    if (green) *green = is_green ? reinterpret_cast<CUgreenCtx>(stream.context) : nullptr;
    return answer(owner, stream.context->owner);
  });
}

CUresult record_event(CUevent event, CUstream handle) {
  return enter_stream(handle, [&](const Stream& stream) { return record(event, stream); });
}

CUresult wait_for_event(CUstream handle, CUevent event) {
  return enter_stream(handle, [&](const Stream& stream) { return follow(stream, event); });
}

CUresult elapsed_time(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  return enter([&] {
    const Event* start = driver().events.find(start_handle);
    const Event* end = driver().events.find(end_handle);
    for (const Event* event : {start, end}) {
      if (!event || !event->recorded_at || (event->flags & CU_EVENT_DISABLE_TIMING)) return CUDA_ERROR_INVALID_HANDLE;
      if (!is_done(event->work)) return CUDA_ERROR_NOT_READY;
    }
    return answer(milliseconds, std::chrono::duration<float, std::milli>(time_of(*end) - time_of(*start)).count());
  });
}

extern "C" {

CUresult cuStreamCreate(CUstream* handle, unsigned flags) { return create_stream(handle, flags); }

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int) { return create_stream(handle, flags); }

/// Its work goes on, and a capture that it began ends.
CUresult cuStreamDestroy(CUstream handle) {
  return enter([&] {
    if (!driver().streams.find(handle)) return CUDA_ERROR_INVALID_HANDLE;
    std::erase_if(driver().captures, [&](const auto& capture) { return capture->streams.front() == *handle; });
    --handle->context->owner->streams;
    driver().streams.remove(handle);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return enter_context([&](Context& context) {
    if (!handle) return CUDA_ERROR_INVALID_VALUE;
    return answer(handle, reinterpret_cast<CUevent>(driver().events.add({&context, flags})));
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return enter([&] { return driver().events.remove(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE; });
}

CUresult cuEventQuery(CUevent handle) {
  return observe_event(handle,
                       [](const Event& event) { return is_done(event.work) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; });
}

CUresult cuEventSynchronize(CUevent handle) {
  static const std::chrono::milliseconds lateness(setting("CUDA_SIM_WAKE_MS", 0));
  const CUresult result = observe_event(handle, [](const Event& event) {
    const Context* context = event.context;
    if (!is_done(event.work)) driver().engine.wait({event.work});
    return health(context);
  });
  std::this_thread::sleep_for(lateness);
  return result;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  return elapsed_time(milliseconds, start_handle, end_handle);
}

CUresult cuCtxRecordEvent(CUcontext handle, CUevent event) {
  return enter_whole_context(handle, [&](Context& context) {
    return record(event, {&context, Stream::whole_context});
  });
}

CUresult cuCtxWaitEvent(CUcontext handle, CUevent event) {
  return enter_whole_context(handle, [&](Context& context) { return follow({&context, Stream::barrier}, event); });
}

CUresult cuGreenCtxWaitEvent(CUgreenCtx handle, CUevent event) {
  return cuCtxWaitEvent(reinterpret_cast<CUcontext>(handle), event);
}

}  // extern "C"
}  // namespace sim
