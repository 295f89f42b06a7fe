// TensorFlow's adapter.
#pragma once

#include "shim/frameworks/libraries.hpp"

namespace corral::tensorflow {

inline std::string meet_guard(Owner owner, bool is_guarded) {
  const bool is_off = is_set_to("TF_GPU_ALLOCATOR", "cuda_malloc");
  return hidden_from_guard(owner, is_guarded, is_off ? "" : "Set TF_GPU_ALLOCATOR=cuda_malloc.");
}

inline constexpr LibraryRow adapter{
    .name = "TensorFlow",
    .files = {"libtensorflow", "libtensorflow_framework", "libtensorflow_cc", "_pywrap_tensorflow_*"},
    .recognise = always_pools,
    .meet_guard = meet_guard};

}  // namespace corral::tensorflow
