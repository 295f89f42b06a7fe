// JAX's adapter.
#pragma once

#include "shim/frameworks/libraries.hpp"

namespace corral::jax {

inline std::string meet_guard(Owner owner, bool is_guarded) {
  const bool is_off = is_set_to("XLA_PYTHON_CLIENT_ALLOCATOR", "platform");
  return hidden_from_guard(owner, is_guarded, is_off ? "" : "Set XLA_PYTHON_CLIENT_ALLOCATOR=platform.",
                           ", even with XLA_PYTHON_CLIENT_ALLOCATOR=platform");
}

inline constexpr LibraryRow adapter{.name = "JAX",
                                    .files = {"jaxlib/*", "jax_plugins/xla_cuda*", "jax_cuda[0-9][0-9]_plugin/*"},
                                    .recognise = always_pools,
                                    .meet_guard = meet_guard};

}  // namespace corral::jax
