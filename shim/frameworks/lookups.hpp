// The frameworks that have no function to stand in front of. Their adapters get in when a symbol is looked up.
#pragma once

namespace corral {

namespace cupy {
void* meet_module(void* handle, const char* name);
}
namespace jax {
void* meet_plugin(void* handle, const char* name);
}

struct Lookup {
  const char* prefix;
  void* (*meet)(void* handle, const char* name);  ///< Returns what to answer, or null for the usual answer.
};

inline constexpr Lookup lookups[] = {{"PyInit_", cupy::meet_module}, {"GetPjrtApi", jax::meet_plugin}};

}  // namespace corral
