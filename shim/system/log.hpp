// Messages for a person: on stderr or in CORRAL_LOG_FILE, each in one write, with host, pid and rank.
#pragma once

#include <spdlog/logger.h>

#include "settings/settings.hpp"

namespace corral {

/// `critical` is for what the user asked for by name, such as a chunk map: it has no label, and is never off.
using Log = spdlog::logger;

/// `file` is empty for stderr.
Log make_log(settings::LogLevel level, std::string file, const host::Identity& process);

/// Where the first of corral's own faults is told.
inline constinit std::atomic<Log*> fault_log{nullptr};

/// Runs `action`, so that no exception of ours leaves it. A cancelled thread's unwinding still passes.
[[gnu::always_inline]] inline void guarded(auto action) {
  try {
    action();
  } catch (const std::exception& fault) {
    if (Log* log = fault_log.exchange(nullptr))
      log->warn("corral failed ({}); the report may have gaps.", fault.what());
  }
}

}  // namespace corral
