// What a hook is given: the process, the calling thread, and the driver's function that it stands for.
#pragma once

#include "shim/door/slots.hpp"
#include "shim/process.hpp"

namespace corral {

struct CallBase {
  Process& process;
  Thread& thread;
  const door::Slot& slot;
  bool from_runtime;
  CUresult outcome = CUDA_ERROR_OUT_OF_MEMORY;  ///< The answer if the hook throws: the driver's, once it has given one.

  /// The stream as the legacy form of a call would name it.
  CUstream explicit_stream(CUstream stream) const {
    return stream == nullptr && slot.per_thread() ? CU_STREAM_PER_THREAD : stream;
  }

  bool is_capturing(CUstream stream) const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (process.captures.any()) process.driver.is_capturing(explicit_stream(stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  /// For a call that has run out of memory and changed nothing: it gets the idle chunks back, and another try. First
  /// those of the thread's own GPU, so as not to wait for others needlessly.
  [[gnu::noinline, gnu::cold]] CUresult retry_with_room(auto attempt) {
    if (!process.pooling) return CUDA_ERROR_OUT_OF_MEMORY;
    if (const Use* use = thread.binder.current_use()) {
      process.contexts.release_idle(&use->context.device, false);
      const CUresult result = attempt();
      if (result != CUDA_ERROR_OUT_OF_MEMORY || process.contexts.live_count() == 1) return result;
    }
    process.contexts.release_idle(nullptr, false);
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

/// Enrols the calling thread if it is new, and tells its Binder of the call. Null if there is no memory for that.
Thread* prepare_thread(const door::Slot& slot);

/// Whether a signal handler has interrupted this thread inside a pool, as one that calls exit may. No hook can run.
bool interrupted_in_pool(const Process& process);

void note_failure(Thread& thread, CUresult result);

template <auto hook, class... Arguments>
[[gnu::always_inline]] inline CUresult run_hook(const door::Slot& slot, void* real, bool from_runtime,
                                                Arguments... arguments) {
  Thread* thread = Thread::current();
  if (thread == nullptr || corral_binding_in_progress) [[unlikely]] {
    if ((thread = prepare_thread(slot)) == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (thread->hook_depth > 0 && interrupted_in_pool(thread->process)) [[unlikely]] {
    return CUDA_ERROR_DEINITIALIZED;
  }
  Call<Arguments...> call{{thread->process, *thread, slot, from_runtime},
                          reinterpret_cast<CUresult (*)(Arguments...)>(real)};
  ++thread->hook_depth;
  guarded([&]() __attribute__((always_inline)) { call.outcome = hook(call, arguments...); });
  if (call.outcome != CUDA_SUCCESS && call.outcome != CUDA_ERROR_NOT_READY) [[unlikely]] {
    note_failure(*thread, call.outcome);
  }
  --thread->hook_depth;
  return call.outcome;
}

}  // namespace corral
