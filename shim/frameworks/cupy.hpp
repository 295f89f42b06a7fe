// CuPy's adapter. Its pool is known by the functions in the stack, since CuPy can also allocate without one.
#pragma once

#include "shim/frameworks/libraries.hpp"

namespace corral::cupy {

inline Claim recognise(const Allocating& call) {
  const auto is_pool = [&](const report::Frame& place) {
    return report::is_module(place.module, "cupy/cuda/*") &&
           call.function_at(place).find("MemoryPool") != std::string::npos;
  };
  return call.is_caller && std::any_of(call.places.begin(), call.places.end(), is_pool) ? Claim::own_pool : Claim::none;
}

inline std::string meet_guard(Owner owner, bool is_guarded) {
  return hidden_from_guard(owner, is_guarded, "Call cupy.cuda.set_allocator(None) first.");
}

inline constexpr LibraryRow adapter{.name = "CuPy",
                                    .files = {"cupy/*.cpython-*", "cupy_backends/*"},
                                    .recognise = recognise,
                                    .is_collected = true,
                                    .meet_guard = meet_guard};

}  // namespace corral::cupy
