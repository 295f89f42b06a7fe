// The rules of docs/out-of-memory.md: why an allocation failed, and what to do about it.
#pragma once

#include <map>
#include <span>

#include "report/report.hpp"

namespace corral::report {

/// What helps with the cache of the framework that holds the device's tensors.
struct CacheAdvice {
  std::string_view framework;
  std::string_view release;  ///< The call that gives back what is unused.
  std::string join;          ///< The setting that lets it join its pieces. Empty if that is in force.
};

/// What helps with any other pool that tells of its blocks.
struct PoolAdvice {
  std::string_view give_back = "Have it release that first, or let it take less.";
  std::string_view take_more = "Let that pool take more, or keep less alive in it.";
  std::string_view join = "Look at how that pool splits and joins its blocks.";
};

/// Something in the program's past that has taken room.
struct Blame {
  Bytes bytes = 0;
  std::string place;  ///< Of the largest part.
  std::string advice;
};

/// What a failure's own figures do not show.
struct Background {
  CacheAdvice cache;
  std::map<std::string, PoolAdvice> pools;  ///< Of those that have their own.
  Bytes small_holes = 0;                    ///< Between blocks of up to a MiB. The driver would have such holes too.
  Bytes could_spill = 0;                    ///< The most that CORRAL_OOM=spill would have made room for.
  Blame leak, garbage, failed_attempt, spike;
  Bytes spike_request = 0, largest_before_spike = 0;
};

/// Fills in the cause, the verdict, the message and the advice. Requires the event's ledger.
void assess(OutOfMemory& event, int device, const Background& background);

/// Indented lines for what held the device, each after a newline.
std::string describe_memory(const OutOfMemory& event);

/// The message, then indented lines for what held the device, the largest call sites, and the advice.
std::string describe(const OutOfMemory& event, std::span<const Stack> stacks);

}  // namespace corral::report
