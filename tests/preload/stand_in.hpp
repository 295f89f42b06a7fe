// Python programs on a stand-in for PyTorch's allocator.
#pragma once

#include "tests/preload/launch.hpp"

namespace preload {

/// Skips the test, and returns true, where Python cannot run under corral.
bool lacks_python();

/// Runs `script` as train.py. It can import the installed module `stand_in`: tensors, and a model made of them.
Run run_python(const std::string& script, const Environment& environment = {});

}  // namespace preload
