// CuPy's adapter. Its pool is known by the functions in the stack, since CuPy can also allocate without one.
// cupy_hooks.cpp has how it hears of the arrays.
#pragma once

#include "shim/frameworks/libraries.hpp"
#include "shim/stacks/capture.hpp"
#include "shim/stacks/modules.hpp"
#include "shim/stacks/python.hpp"

namespace corral::cupy {

inline Claim recognise(const Allocating& call) {
  const auto is_pool = [&](const report::Frame& place) {
    return report::is_module(place.module, "cupy/cuda/*") &&
           call.function_at(place).find("MemoryPool") != std::string::npos;
  };
  return call.is_caller && std::any_of(call.places.begin(), call.places.end(), is_pool) ? Claim::own_pool : Claim::none;
}

/// A plan takes its work area straight from the pool, where an array goes through CuPy's core.
inline Intent read_stack(std::vector<report::Frame>& frames) {
  for (const report::Frame& place : locate(capture_native_stack(deepest_stack, nullptr).addresses())) {
    if (report::is_module(place.module, "cupy/_core/*")) break;
    if (!report::is_module(place.module, "cupy/cuda/cufft*")) continue;
    frames.insert(frames.begin(), {report::fft_plan});
    return {report::Role::workspace};
  }
  return {};
}

inline report::PoolAdvice advise_on_pool() {
  return {.give_back = "Call cupy.get_default_memory_pool().free_all_blocks() first.",
          .join =
              "A small array keeps the whole chunk that it was cut from. Call "
              "cupy.get_default_memory_pool().free_all_blocks() as soon as a large array is gone, before one that "
              "lasts is made."};
}

/// Of the default pool, and of the one that the program has put in its place.
inline void free_all_blocks() {
  using python::api;
  using python::Object;
  const int state = api<int()>("PyGILState_Ensure")();
  const auto call = api<Object(Object, const char*, const char*, ...)>("PyObject_CallMethod");
  const auto release = api<void(Object)>("Py_DecRef");
  const auto empty = [&](Object pool) {
    if (pool != nullptr) release(call(pool, "free_all_blocks", nullptr));
    release(pool);
    api<void()>("PyErr_Clear")();
  };
  if (Object cupy = python::imported("cupy")) empty(call(cupy, "get_default_memory_pool", nullptr));
  if (Object memory = python::imported("cupy.cuda.memory")) {
    Object allocator = call(memory, "get_allocator", nullptr);
    empty(allocator != nullptr ? api<Object(Object, const char*)>("PyObject_GetAttrString")(allocator, "__self__")
                               : nullptr);
    release(allocator);
  }
  api<void(int)>("PyGILState_Release")(state);
}

// A caller that has the GIL cannot lend it: it might never get it back, from a thread that waits for one of its locks.
inline std::function<void()> find_release(const FunctionAt& /*function_at*/) {
  return python::has_ended() || python::holds_lock() ? nullptr : free_all_blocks;
}

inline std::string meet_guard(Owner owner, bool is_guarded) {
  return hidden_from_guard(owner, is_guarded, "Call cupy.cuda.set_allocator(None) first.");
}

inline constexpr LibraryRow adapter{.name = "CuPy",
                                    .files = {"cupy/*.cpython-*", "cupy_backends/*"},
                                    .recognise = recognise,
                                    .read_stack = read_stack,
                                    .is_collected = true,
                                    .tries_twice = true,
                                    .on_kept_arrays =
                                        "Something keeps the arrays made here, such as a list. A slice keeps the whole "
                                        "of its array: keep its .copy(), or its .get() on the host.",
                                    .advise_on_pool = advise_on_pool,
                                    .find_release = find_release,
                                    .meet_guard = meet_guard};

}  // namespace corral::cupy
