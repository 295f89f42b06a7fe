// CORRAL_STRAY=fix: where a thread that has chosen no device should go instead of the default.
#pragma once

#include <cuda.h>

#include <optional>

namespace corral {

class Process;
class Thread;

/// The device that the calling thread would be given; none where the default is right, or there is no telling.
std::optional<int> repair_device(Process& process);

/// Binds the calling thread there, and returns the context; or null, having done nothing.
CUcontext repair_binding(Process& process, Thread& thread);

}  // namespace corral
