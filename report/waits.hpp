// Findings about calls that wait for the GPU: frees that do so often, and any that does not return.
#pragma once

#include "report/finding.hpp"

namespace corral::report {

/// The calls that wait for the GPU.
enum class Waiting : std::uint8_t { free, free_host, for_device, for_stream, for_event };

constexpr bool is_free(Waiting call) { return call <= Waiting::free_host; }

constexpr const char* name_of(Waiting call) {
  constexpr std::array names{"cudaFree", "cudaFreeHost", "cudaDeviceSynchronize", "cudaStreamSynchronize",
                             "cudaEventSynchronize"};
  return names[static_cast<std::size_t>(call)];
}

/// What one call site's frees have waited.
struct FreeWaits {
  Waiting call = Waiting::free;
  Culprit culprit;
  int device = 0;
  std::uint64_t count = 0;
  Time time{};
};

/// `longest` is the site that waited longest, and `in_all` is for all of them. None unless that matters.
std::optional<Finding> judge_free_waits(const FreeWaits& longest, Time in_all, Time elapsed, bool could_fence);

/// A call that has been waiting since its culprit's time. None until that is too long: seconds for a free, which is
/// not there to wait, and `grace` for a call that is.
std::optional<Finding> judge_wait(Waiting call, const Culprit& waiting, int device, Time now, Time grace,
                                  bool could_fence);

}  // namespace corral::report
