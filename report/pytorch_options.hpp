// The options of PyTorch's allocator, for advice that changes one and keeps the rest.
#pragma once

#include <string>

namespace corral::report {

struct PyTorchOptions {
  std::string variable = "PYTORCH_CUDA_ALLOC_CONF";  ///< The one that this PyTorch reads.
  std::string value;

  bool has(std::string_view name, std::string_view setting) const;

  /// The assignment, as it is typed in a shell, that gives one option this setting.
  std::string with(std::string_view name, std::string_view setting) const;
};

}  // namespace corral::report
