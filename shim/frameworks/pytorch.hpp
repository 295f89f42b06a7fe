// PyTorch's adapter. pytorch_hooks.cpp has the functions of PyTorch's that it stands in front of.
#pragma once

#include "shim/frameworks/libraries.hpp"

namespace corral::pytorch {

/// The options of its allocator, for advice that changes one and keeps the rest.
struct Options {
  static Options in_force();

  bool has(std::string_view name, std::string_view setting) const;

  /// The assignment, as it is typed in a shell, that gives one option this setting.
  std::string with(std::string_view name, std::string_view setting) const;

  std::string variable;  ///< The one that this PyTorch reads.
  std::string value;
};

Claim recognise(const Allocating& call);
bool note_is_on(bool is_on);
Intent read_stack(std::vector<report::Frame>& frames);
void fold_compiled_code(std::vector<report::Frame>& frames);
report::CacheAdvice advise();
std::function<void()> find_release(const FunctionAt& function_at);
void turn_pool_off();
std::string meet_guard(Owner owner, bool is_guarded);

inline constexpr LibraryRow adapter{.name = "PyTorch",
                                    .files = {"libc10", "libc10_cuda", "libtorch", "libtorch_cpu", "libtorch_cuda*",
                                              "libtorch_python", "libtorch_nvshmem"},
                                    .recognise = recognise,
                                    .note_is_on = note_is_on,
                                    .read_stack = read_stack,
                                    .fold_stack = fold_compiled_code,
                                    .has_tensors = true,
                                    .is_collected = true,
                                    .retries = true,
                                    .has_graph_pools = true,
                                    .without_python = "a thread without Python",
                                    .advise = advise,
                                    .find_release = find_release,
                                    .thread_prefix = "pt_",
                                    .turn_pool_off = turn_pool_off,
                                    .meet_guard = meet_guard,
                                    .passes_stale_pointers = true};

}  // namespace corral::pytorch
