// The rules of docs/out-of-memory.md: why an allocation failed, and what to do about it.
#pragma once

#include <span>

#include "report/report.hpp"

namespace corral::report {

/// What helps with the cache of the framework that holds the device's tensors.
struct CacheAdvice {
  std::string_view framework;
  std::string_view release;  ///< The call that gives back what is unused.
  std::string join;          ///< The setting that lets it join its pieces. Empty if that is in force.
};

/// Fills in the cause, the verdict, the message and the advice. Requires the event's ledger.
void assess(OutOfMemory& event, int device, const CacheAdvice& cache);

/// The message, then indented lines for what held the device, the largest call sites, and the advice.
std::string describe(const OutOfMemory& event, std::span<const Stack> stacks);

}  // namespace corral::report
