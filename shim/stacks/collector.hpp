// Whether Python's garbage collector is at work on the calling thread.
#pragma once

#include <cstdint>

namespace corral::python {

/// Has a function added to gc.callbacks, once. It needs no GIL.
void watch_collector();

/// The number of the collection that is under way, from 1; or 0, also for one that the program has asked for.
std::uint64_t collection();

}  // namespace corral::python
