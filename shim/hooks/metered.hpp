// The calls in which the driver may take memory for itself: for code, local memory, streams and graphs.
#pragma once

#include "shim/hooks/hooks.hpp"

namespace corral::hooks {

/// Makes `driver_call`, and charges what it took to the calling line. A launch has no `kind` until it has been made.
CUresult metered(CallBase& call, std::optional<report::EntryKind> kind, bool rationed,
                 const std::function<CUresult()>& driver_call);

Hook<CUlimit, size_t> set_limit;
Hook<CUgraphExec> graph_exec_destroy;

/// What a call is about: a kernel, a graph, or a name in a module. A kernel's handle can be the same in all contexts.
std::uint64_t subject_of(const CallBase& call, auto... arguments) {
  const auto part = []<class Argument>(Argument argument) -> std::uint64_t {
    if constexpr (std::is_same_v<Argument, const char*>) {
      return std::hash<std::string_view>{}(argument != nullptr ? argument : "");
    } else if constexpr (std::is_same_v<Argument, CUfunction> || std::is_same_v<Argument, CUkernel> ||
                         std::is_same_v<Argument, CUmodule> || std::is_same_v<Argument, CUlibrary> ||
                         std::is_same_v<Argument, CUgraphExec>) {
      return key_of(argument);
    }
    return 0;
  };
  return (part(arguments) + ...) ^ key_of(call.thread.binder.latest_context()) << 16;
}

/// A first use that ran out of memory is still to come.
[[gnu::always_inline]] inline bool is_first_use(const CallBase& call, std::uint64_t subject) {
  return call.process.ledger.first_sight.is_first(subject) || call.steps_taken > 0;
}

template <class Handle>
inline constexpr Kind kind_of_code = std::is_same_v<Handle, CUmodule> ? Kind::module : Kind::library;

template <class Handle, class... Rest>
CUresult load_code(Call<Handle*, Rest...>& call, Handle* code, Rest... rest) {
  if (call.process.guard) call.process.guard->kernels.forget();
  if (metered(call, report::EntryKind::code, true, [&] { return call.real(code, rest...); }) != CUDA_SUCCESS)
    return call.outcome;
  if (kind_of_code<Handle> == Kind::module) return record_creation(call, {}, Kind::module, key_of(*code));
  return record_without_context(call, Kind::library, key_of(*code)), CUDA_SUCCESS;
}

/// The driver may give its handles, and those of its kernels, to other code.
template <class Handle>
CUresult unload_code(Call<Handle>& call, Handle code) {
  if (call.process.guard) call.process.guard->kernels.forget();
  if (!call.process.contexts.exiting) call.process.ledger.first_sight.doubt();
  return metered(call, report::EntryKind::code, true, [&] { return destroy(call, {}, kind_of_code<Handle>, code); });
}

/// Code is loaded by the first call that needs it, which may be any of these. Libraries ask again before each launch.
template <class... Arguments>
CUresult find_code(Call<Arguments...>& call, Arguments... arguments) {
  if (!is_first_use(call, subject_of(call, arguments...) ^ key_of(&call.variant) << 8))
    return call.real_with_room(arguments...);
  return metered(call, report::EntryKind::code, call.process.ledger.first_sight.repeats(),
                 [&] { return call.real(arguments...); });
}

template <class... Rest>
CUresult stream_create(Call<CUstream*, Rest...>& call, CUstream* stream, Rest... rest) {
  if (metered(call, report::EntryKind::stream, true, [&] { return call.real(stream, rest...); }) != CUDA_SUCCESS)
    return call.outcome;
  return record_creation(call, {}, Kind::stream, key_of(*stream));
}

template <class... Rest>
CUresult graph_instantiate(Call<CUgraphExec*, Rest...>& call, CUgraphExec* graph, Rest... rest) {
  if (metered(call, report::EntryKind::graph, true, [&] { return call.real(graph, rest...); }) != CUDA_SUCCESS)
    return call.outcome;
  return record_creation(call, {}, Kind::executable_graph, key_of(*graph));
}

template <class... Arguments>
CUresult graph_upload(Call<Arguments...>& call, Arguments... arguments) {
  return metered(call, report::EntryKind::graph, true, [&] { return call.real(arguments...); });
}

}  // namespace corral::hooks
