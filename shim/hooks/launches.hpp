// Launches of kernels and graphs.
#pragma once

#include "shim/hooks/metered.hpp"

namespace corral::hooks {

/// What any of the launching calls asks for.
struct LaunchRequest {
  void take(CUfunction kernel) { function = kernel; }
  void take(CUgraphExec /*graph*/) { is_graph = true; }
  void take(CUstream on) { stream = on; }
  void take(const CUlaunchConfig* config) { stream = config != nullptr ? config->hStream : nullptr; }
  void take(void** list) { (lists++ == 0 ? parameters : extra) = list; }
  void take(auto /*other*/) {}

  CUfunction function = nullptr;
  bool is_graph = false;
  CUstream stream = nullptr;
  void** parameters = nullptr;
  void** extra = nullptr;
  int lists = 0;
};

/// Makes `driver_call`, having told the guard what it launches.
CUresult log_launch(CallBase& call, const LaunchRequest& request, const std::function<CUresult()>& driver_call);

template <class... Arguments>
[[gnu::noinline]] CUresult first_launch(Call<Arguments...>& call, Arguments... arguments) {
  constexpr bool of_graph = (std::is_same_v<Arguments, CUgraphExec> || ...);
  return metered(call, of_graph ? std::optional(report::EntryKind::graph) : std::nullopt,
                 of_graph || call.process.ledger.first_sight.repeats(), [&] { return call.real(arguments...); });
}

/// Inlined, since each frame on the way would copy its eleven arguments again.
template <class... Arguments>
[[gnu::always_inline]] inline CUresult launch(Call<Arguments...>& call, Arguments... arguments) {
  const bool is_first = is_first_use(call, subject_of(call, arguments...));
  if ((is_first ? first_launch(call, arguments...) : call.real(arguments...)) != CUDA_SUCCESS) return call.finish();
  call.thread.binder.note_activity(report::Activity::work);
  if (Context* context = call.thread.binder.latest_context()) context->device.course.progress.advance();
  return CUDA_SUCCESS;
}

template <class... Arguments>
[[gnu::noinline]] CUresult minded_launch(Call<Arguments...>& call, Arguments... arguments) {
  const auto pass = call.process.contexts.before_work();
  if (!call.process.guard) return launch(call, arguments...);
  LaunchRequest request;
  (request.take(arguments), ...);
  return log_launch(call, request, [&] { return launch(call, arguments...); });
}

template <class... Arguments>
[[gnu::always_inline]] inline CUresult work(Call<Arguments...>& call, Arguments... arguments) {
  if (call.process.contexts.minds_work()) [[unlikely]] {
    return minded_launch(call, arguments...);
  }
  return launch(call, arguments...);
}

}  // namespace corral::hooks
