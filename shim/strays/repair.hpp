// CORRAL_STRAY=fix: where a thread that has chosen no device should go instead of the default.
#pragma once

#include "shim/contexts/thread.hpp"

namespace corral {

// `intended` are the devices that the process is meant to use, if it has been told.

/// The device that the calling thread would be given; none where the default is right, or there is no telling.
std::optional<int> repair_device(const Contexts& contexts, const std::vector<int>& intended);

/// Binds the calling thread there, and returns the context; or null, having done nothing.
CUcontext repair_binding(Contexts& contexts, const std::vector<int>& intended, Thread& thread);

}  // namespace corral
