// A stand-in for libc10, whose profiler only counts.
#include "tests/programs/libraries/c10.hpp"

namespace {
int events = 0;
}

void c10::reportMemoryUsageToProfiler(void*, std::int64_t, std::size_t, std::size_t, Device) { ++events; }
void c10::reportOutOfMemoryToProfiler(std::int64_t, std::size_t, std::size_t, Device) { ++events; }

extern "C" int profiled() { return events; }
