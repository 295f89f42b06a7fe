// What a hook is given: the process, the calling thread, and the driver's function that it stands for.
#pragma once

#include "report/runtime_frames.hpp"
#include "shim/process/process.hpp"

namespace corral {

/// Which form of an entry point was called, and by whom.
struct Variant {
  std::string_view symbol;
  bool per_thread = false;    ///< The null stream is the calling thread's own.
  bool first = false;         ///< The one without _v2.
  bool from_runtime = false;  ///< The runtime's own cuCtxGetCurrent or cuCtxGetDevice, which a repair may answer.
};

/// Whether a CUDA runtime has been told apart from other callers.
inline constinit std::atomic<bool> runtime_recognised{false};

struct CallBase {
  Process& process;
  Thread& thread;
  const Variant& variant;
  CUresult outcome = CUDA_ERROR_OUT_OF_MEMORY;  ///< The answer if the hook throws: the driver's, once it has given one.

  /// The stream as the legacy form of a call would name it.
  CUstream explicit_stream(CUstream stream) const {
    return stream == nullptr && variant.per_thread ? CU_STREAM_PER_THREAD : stream;
  }

  bool is_capturing(CUstream stream) const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (process.contexts.captures.any()) process.driver.is_capturing(explicit_stream(stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  /// Returns the outcome of a call that wanted `size` bytes, or 0 for unknown, on the thread's GPU or on `device`.
  [[gnu::noinline, gnu::cold]] CUresult failed(Bytes size = 0, Device* device = nullptr) {
    const Context* context =
        outcome == CUDA_ERROR_OUT_OF_MEMORY ? process.contexts.find(process.driver.current()) : nullptr;
    if (device == nullptr && context != nullptr) device = &context->device;
    if (outcome == CUDA_ERROR_OUT_OF_MEMORY && device != nullptr)
      process.reporter.ran_out_of_memory(thread, *device, report::runtime_name(variant.symbol), size);
    return outcome;
  }

  /// The thread has been given device memory.
  void note_allocated(Bytes size) { process.reporter.note_allocated(thread, size); }

  /// For a call that has run out of memory and changed nothing: it gets the idle chunks back, and another try. First
  /// those of the thread's own GPU, so as not to wait for others needlessly.
  [[gnu::noinline, gnu::cold]] CUresult retry_with_room(auto attempt) {
    if (!process.allocator.pooling && !process.guard) return CUDA_ERROR_OUT_OF_MEMORY;
    if (const Use* use = thread.binder.current_use()) {
      process.allocator.release_idle(Kind::device, &use->context.device);
      const CUresult result = attempt();
      if (result != CUDA_ERROR_OUT_OF_MEMORY || process.contexts.live().size() == 1) return result;
    }
    process.allocator.release_idle(Kind::device);
    return attempt();
  }
};

template <class... Arguments>
struct Call : CallBase {
  CUresult (*function)(Arguments...);

  CUresult real(Arguments... arguments) { return outcome = function(arguments...); }

  [[gnu::always_inline]] CUresult real_with_room(Arguments... arguments) {
    if (real(arguments...) != CUDA_ERROR_OUT_OF_MEMORY) return outcome;
    return retry_with_room([this, arguments...] { return real(arguments...); });
  }
};

/// A hook has its entry point's arguments, after the call.
template <class... Arguments>
using Hook = CUresult(Call<Arguments...>&, Arguments...);

}  // namespace corral
