// The options that the loaded PyTorch's allocator has been given.
#pragma once

#include <cstdlib>

#include "report/pytorch_options.hpp"
#include "shim/stacks/modules.hpp"

namespace corral {

// Every release reads the older variable, and ignores the newer while that is set. One that reads the newer names it.
inline report::PyTorchOptions pytorch_options() {
  constexpr const char* newer = "PYTORCH_ALLOC_CONF";
  report::PyTorchOptions options;
  const char* value = std::getenv(options.variable.c_str());
  if (value == nullptr && std::getenv(newer) != nullptr && module_has_text("libc10_cuda", newer))
    value = std::getenv((options.variable = newer).c_str());
  options.value = value != nullptr ? value : "";
  return options;
}

}  // namespace corral
