// JAX's adapter. jax_hooks.cpp has how it hears of the arrays.
#pragma once

#include "shim/frameworks/libraries.hpp"

namespace corral::jax {

inline std::string meet_guard(Owner owner, bool is_guarded) {
  const bool is_off = is_set_to("XLA_PYTHON_CLIENT_ALLOCATOR", "platform");
  return hidden_from_guard(owner, is_guarded, is_off ? "" : "Set XLA_PYTHON_CLIENT_ALLOCATOR=platform.",
                           ", even with XLA_PYTHON_CLIENT_ALLOCATOR=platform");
}

/// A function's first call takes another way through JAX than its later ones.
inline Intent read_stack(std::vector<report::Frame>& frames) {
  std::erase_if(frames, [](const report::Frame& frame) {
    constexpr std::array dispatch{"/jax/_src/interpreters/pxla.py", "/jax/_src/pjit.py", "/jax/_src/profiler.py",
                                  "/jax/_src/traceback_util.py",    "/jax/_src/core.py", "/jax/_src/dispatch.py"};
    return std::any_of(dispatch.begin(), dispatch.end(), [&](const char* file) { return frame.file.ends_with(file); });
  });
  return {};
}

inline report::PoolAdvice advise_on_pool() {
  const bool preallocates = !is_set_to("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
  return {preallocates ? "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, so that JAX takes only what it needs."
                       : "JAX's pool never shrinks. Set XLA_PYTHON_CLIENT_ALLOCATOR=platform to do without it.",
          "Keep less alive in it; or set XLA_PYTHON_CLIENT_MEM_FRACTION=.95, which is JAX's share of the GPU.",
          "Its pool cannot move arrays. Keep less alive in it, or set XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async."};
}

inline constexpr std::string_view plugin_files = "jax_plugins/xla_cuda*";

inline constexpr LibraryRow adapter{.name = "JAX",
                                    .files = {"jaxlib/*", plugin_files, "jax_cuda[0-9][0-9]_plugin/*"},
                                    .recognise = always_pools,
                                    .read_stack = read_stack,
                                    .is_collected = true,
                                    .tells_handles = true,
                                    .on_kept_arrays =
                                        "Something keeps the arrays made here, such as a list. Keep a number, with "
                                        "float(), or a copy on the host, with jax.device_get().",
                                    .advise_on_pool = advise_on_pool,
                                    .meet_guard = meet_guard};

}  // namespace corral::jax
