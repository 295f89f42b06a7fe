// What a hook is given: the process, the calling thread, and the driver's function that it stands for.
#pragma once

#include "shim/allocator/recovery.hpp"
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
  std::uint8_t steps_taken = 0;                 ///< Of recovery.
  std::optional<Need> need = std::nullopt;      ///< With this, a hook that runs out of memory asks to be run again.

  /// The stream as the legacy form of a call would name it.
  CUstream explicit_stream(CUstream stream) const {
    return stream == nullptr && variant.per_thread ? CU_STREAM_PER_THREAD : stream;
  }

  bool is_capturing(CUstream stream) const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (process.contexts.captures.any()) process.driver.is_capturing(explicit_stream(stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  /// Returns the outcome of a call that wanted `size` bytes, or 0 for unknown, on the thread's GPU or on `device`. If
  /// it ran out of memory, room is made for it, and failing that it is reported.
  CUresult finish(Bytes size = 0, Device* device = nullptr) {
    if (outcome == CUDA_ERROR_OUT_OF_MEMORY) note_need(Kind::device, size, device, true);
    return outcome;
  }
  [[gnu::noinline, gnu::cold]] void note_need(Kind kind, Bytes size, Device* device, bool is_reported) {
    need = {kind, size, device, is_reported};
  }

  /// Only a call that takes or maps memory can be a pool's growth.
  Asker asker() const {
    const bool may_grow_pool = variant.symbol.starts_with("cuMem");
    return {thread, process.records.stacks, report::runtime_name(variant.symbol),
            may_grow_pool ? Purpose::device_memory : Purpose::other};
  }

  /// For the door, after a hook has run out of memory. Returns whether to run it again.
  [[gnu::noinline, gnu::cold]] bool make_room() {
    if (!need) return false;
    const Context* context = need->device == nullptr ? process.contexts.find(process.driver.current()) : nullptr;
    if (context != nullptr) need->device = &context->device;
    if (recovery::make_room({process.allocator, *need, asker()}, steps_taken)) return true;
    if (need->heap != nullptr) need->heap->blocks.note_refusal();
    if (need->is_reported && need->device != nullptr)
      process.failures.note_failed_call(thread, *need->device, report::runtime_name(variant.symbol), need->size);
    return false;
  }

  /// The thread has been given device memory.
  void note_allocated(Bytes size) { process.failures.note_allocated(thread, size); }
};

template <class... Arguments>
struct Call : CallBase {
  CUresult (*function)(Arguments...);

  CUresult real(Arguments... arguments) { return outcome = function(arguments...); }

  /// The same, but if it runs out of memory, room is made for it.
  [[gnu::always_inline]] CUresult real_with_room(Arguments... arguments) {
    if (real(arguments...) == CUDA_ERROR_OUT_OF_MEMORY) note_need(Kind::device, 0, nullptr, false);
    return outcome;
  }

  /// The same where it may be the host that is short. Only corral's own memory then makes room.
  CUresult real_for_host(Arguments... arguments) {
    if (real_with_room(arguments...) == CUDA_ERROR_OUT_OF_MEMORY) need->may_be_hosts = true;
    return outcome;
  }
};

/// A hook has its entry point's arguments, after the call.
template <class... Arguments>
using Hook = CUresult(Call<Arguments...>&, Arguments...);

}  // namespace corral
